"""Follows move_group's planning scene, where moveit_msgs is installed."""

from typing import Any

from rclpy.node import Node

from vla_ros.config import Config
from vla_ros.motion.collisions import CollisionGuard
from vla_ros.nodes.common.runtime import every

try:
    import moveit_msgs.msg as moveit_messages
    import moveit_msgs.srv as moveit_services
except ImportError:  # MoveIt is optional
    moveit_messages = moveit_services = None

# move_group keeps as many, and a diff that is lost would leave the scene wrong.
_DEPTH = 100
_LOOK_PERIOD_S = 0.5
# A request that has no answer after so many looks is made again.
_PATIENCE_LOOKS = 6


class PlanningSceneWatch:
    """move_group publishes its whole scene once, and then only changes. So we ask for it."""

    def __init__(self, node: Node, config: Config, guard: CollisionGuard) -> None:
        self._node, self._guard = node, guard
        settings = config.collisions
        if not (settings.enabled and settings.planning_scene):
            return
        self._topic = config.full_name(settings.planning_scene)
        if moveit_messages is None:
            return
        self._service = f"{self._topic.rpartition('/')[0]}/get_planning_scene"
        self._client = node.create_client(moveit_services.GetPlanningScene, self._service)
        node.create_subscription(moveit_messages.PlanningScene, self._topic, self._on_scene, _DEPTH)
        self._request: Any = None
        self._looks = self._publishers = 0
        self._is_whole = self._is_readable = self._changed = False
        every(node, _LOOK_PERIOD_S, self._look)

    def _on_scene(self, message: Any) -> None:
        if message.is_diff and not self._is_whole:
            self._changed |= bool(
                message.world.collision_objects or message.robot_state.attached_collision_objects
            )
            # The arms may be moving in the last scene, and the answer may never come.
            self._is_readable = self._is_readable and self._guard.on_planning_scene(message)
            return
        self._is_whole = self._is_readable = self._guard.on_planning_scene(message)

    def _look(self) -> None:
        before, self._publishers = self._publishers, self._node.count_publishers(self._topic)
        # A publisher that has only just been found may have sent changes that we missed.
        self._is_whole = self._is_whole and self._publishers <= before
        if self._is_whole or not self._publishers:
            self._guard.scene_awaited = None
            return
        self._guard.scene_awaited = (
            f"{self._service} has not given MoveIt's planning scene yet. To do without, set "
            "collisions.planning_scene to ''"
        )
        self._looks += 1
        if self._request is not None and self._looks < _PATIENCE_LOOKS:
            return
        if self._request is not None:
            self._client.remove_pending_request(self._request)
        # A request that names no components gets them all.
        self._request = self._client.call_async(moveit_services.GetPlanningScene.Request())
        self._looks, self._changed = 0, False
        self._request.add_done_callback(self._on_answer)

    def _on_answer(self, request: Any) -> None:
        if request is not self._request or request.result() is None:
            return
        self._request = None
        # The answer may be from before a change that came meanwhile. Then we ask again.
        if not self._changed and not self._is_whole:
            scene = request.result().scene
            scene.is_diff = False
            self._on_scene(scene)
