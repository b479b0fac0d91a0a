"""Shows RViz the fence, the obstacles and the nearest pair."""

from collections import deque
from typing import TYPE_CHECKING, Any

import numpy as np
from geometry_msgs.msg import Point, Pose, Quaternion, Vector3
from rclpy.duration import Duration
from rclpy.node import Node
from std_msgs.msg import ColorRGBA, Header

from vla_ros import names
from vla_ros.config import Config
from vla_ros.motion.supervisor import Supervisor
from vla_ros.nodes.common.runtime import every

try:
    import visualization_msgs.msg as visualization
except ImportError:  # an older install of the rclpy wheels is without it
    visualization = None

if TYPE_CHECKING:
    from vla_ros.kinematics.collisions.body import Part
    from vla_ros.kinematics.collisions.drawing import Drawing

_PERIOD_S = 0.1
# A force sample may be waiting, so each message has no more of the still markers than this.
_PER_MESSAGE = 4
# The nearest pair goes from the screen if it is not renewed, as when the joints are stale.
_NEAREST_LIFETIME_S = 0.5


class Markers:
    """Works only while there is a subscriber. What stands still is sent once to each new one."""

    def __init__(self, node: Node, config: Config, supervisor: Supervisor) -> None:
        self._config, self._supervisor = config, supervisor
        self._subscribers = 0
        self._obstacles: list[Part] | None = None
        self._waiting: deque[tuple[int, Drawing]] = deque()
        if visualization is not None and (config.arm.base_link or config.collisions.enabled):
            self._publisher = node.create_publisher(visualization.MarkerArray, names.MARKERS, 10)
            every(node, _PERIOD_S, self._publish)

    def _publish(self) -> None:
        before, self._subscribers = self._subscribers, self._publisher.get_subscription_count()
        guard, arms = self._supervisor.collisions, self._supervisor.arms
        model = guard.checker.model if guard.checker else None
        frame = model.world_link if model else self._config.arm.base_link
        # Without a URDF nothing is checked, and Pinocchio is not loaded.
        if not self._subscribers or not frame or not (model or arms[0].fence.is_loaded):
            return
        from vla_ros.kinematics.collisions import drawing

        markers, obstacles = [], guard.checker.obstacles if guard.checker else []
        if self._subscribers > before or obstacles != self._obstacles:
            bases = model.bases if model else [np.eye(4), None]
            placed = zip(self._config.arms, bases, strict=False)
            still = [one for arm, at in placed if at is not None for one in drawing.fence(arm, at)]
            self._waiting = deque(enumerate([*still, *map(drawing.obstacle, obstacles)]))
            self._obstacles = obstacles
            markers.append(visualization.Marker(action=visualization.Marker.DELETEALL))
        for _ in range(min(len(self._waiting), _PER_MESSAGE)):
            if len(self._waiting[0][1].points) and self._supervisor.active:
                self._waiting.rotate(-1)  # a mesh takes too long while an arm moves
            else:
                markers.append(_marker(*self._waiting.popleft(), frame))
        known = not any(arm.joints_problem() for arm in arms)
        if known and (gap := guard.nearest([arm.sensors.position for arm in arms])):
            for number, each in enumerate(drawing.nearest_pair(gap)):
                markers.append(_marker(number, each, frame, _NEAREST_LIFETIME_S))
        if markers:
            self._publisher.publish(visualization.MarkerArray(markers=markers))


def _marker(number: int, drawing: "Drawing", frame: str, lifetime_s: float = 0.0) -> Any:
    from vla_ros.kinematics.pinocchio_import import pinocchio

    def fields(names: str, values: Any) -> dict[str, float]:
        return dict(zip(names, map(float, values), strict=True))

    turn = pinocchio.Quaternion(drawing.pose[:3, :3].copy()).coeffs()
    return visualization.Marker(
        header=Header(frame_id=frame),
        ns=drawing.namespace,
        id=number,
        type=getattr(visualization.Marker, drawing.kind),
        pose=Pose(
            position=Point(**fields("xyz", drawing.pose[:3, 3])),
            orientation=Quaternion(**fields("xyzw", turn)),
        ),
        scale=Vector3(**fields("xyz", drawing.scale)),
        color=ColorRGBA(**fields("rgba", drawing.color)),
        lifetime=Duration(seconds=lifetime_s).to_msg(),
        frame_locked=True,
        points=[Point(x=x, y=y, z=z) for x, y, z in drawing.points.tolist()],
        text=drawing.text,
    )
