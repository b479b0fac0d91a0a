"""Shows RViz or Foxglove what the model saw, and where it would take the tool."""

import threading
from collections import deque
from typing import TYPE_CHECKING, Any

from geometry_msgs.msg import Point, Pose, PoseArray, Quaternion
from rclpy.node import Node
from rclpy.time import Time
from sensor_msgs.msg import Image
from std_msgs.msg import Header, String

from vla_ros import names
from vla_ros.actions.action_space import with_flips
from vla_ros.config import Config
from vla_ros.doctor.pictures import side_by_side
from vla_ros.kinematics.descriptions import urdf_of
from vla_ros.messages import standard
from vla_ros.messages.trajectory import Trajectory
from vla_ros.nodes.common.runtime import latched
from vla_ros.policies import Policy
from vla_ros.timeline import Observation

if TYPE_CHECKING:
    from vla_ros.kinematics.tool_path import ToolPath

# A drawing that hangs must not keep the node from deactivating.
_JOIN_S = 2.0


class Preview:
    """Works on a thread of its own, and only for subscribers. The newest offer wins."""

    def __init__(self, node: Node, config: Config, policy: Policy) -> None:
        self._node, self._policy, self._arms = node, policy, config.arms
        self._images = node.create_publisher(Image, names.PREVIEW, 1)
        topics = (names.PREDICTED_PATH, names.SECOND_PREDICTED_PATH)[: len(self._arms)]
        self._paths = [node.create_publisher(PoseArray, topic, 1) for topic in topics]
        self._tools: dict[int, ToolPath] = {}
        self._urdfs: deque[str] = deque(maxlen=10)
        self._description = None
        if any(arm.tool_link for arm in self._arms):
            # Loading Pinocchio holds up every thread, so it cannot wait for a subscriber.
            import vla_ros.kinematics.tool_path  # noqa: F401
        if any(arm.tool_link and not arm.urdf for arm in self._arms):
            topic, qos = names.ROBOT_DESCRIPTION, latched(10)
            self._description = node.create_subscription(String, topic, self._on_urdf, qos)
        self._offered: tuple[Observation, Trajectory | None] | None = None
        self._wake, self._closed, self._complaint = threading.Condition(), False, ""
        self._thread = threading.Thread(target=self._work, name="preview", daemon=True)
        self._thread.start()

    def offer(self, observation: Observation, chunk: Trajectory | None) -> None:
        """Returns at once. There is no chunk if the model failed."""
        with self._wake:
            self._offered = (observation, chunk)
            self._wake.notify()

    def close(self) -> None:
        with self._wake:
            self._closed = True
            self._wake.notify()
        self._thread.join(_JOIN_S)
        for publisher in (self._images, *self._paths):
            self._node.destroy_publisher(publisher)
        if self._description is not None:
            self._node.destroy_subscription(self._description)

    def _on_urdf(self, message: String) -> None:
        self._urdfs.append(message.data)

    def _work(self) -> None:
        while True:
            with self._wake:
                self._wake.wait_for(lambda: self._offered or self._closed)
                offered, self._offered = self._offered, None
            if offered is None or self._closed:
                return
            try:
                self._show(*offered)
            except Exception as error:  # a preview is never worth stopping for
                if str(error) != self._complaint:
                    self._node.get_logger().warning(f"The preview is incomplete: {error}")
                self._complaint = str(error)

    def _show(self, observation: Observation, chunk: Trajectory | None) -> None:
        if self._images.get_subscription_count():
            seen = self._policy.images_seen(with_flips(observation, self._policy.contract))
            pixels = side_by_side(slots[-1] for slots in seen.values())
            self._images.publish(standard.rgb_image("", observation.stamp_ns, "", pixels).data)
        for index, publisher in enumerate(self._paths):
            if chunk is not None and publisher.get_subscription_count():
                publisher.publish(_pose_array(self._tool(index), chunk))

    def _tool(self, index: int) -> "ToolPath":
        if index not in self._tools:
            arm = self._arms[index]
            if not arm.tool_link or not (urdf := urdf_of(arm, list(self._urdfs))):
                raise ValueError("the tool's path needs the arm's tool_link, and its URDF.")
            from vla_ros.kinematics.tool_path import ToolPath

            self._tools[index] = ToolPath(arm, urdf)
        return self._tools[index]


def _pose_array(tool: "ToolPath", chunk: Trajectory) -> Any:
    poses = [
        Pose(position=Point(x=x, y=y, z=z), orientation=Quaternion(x=i, y=j, z=k, w=w))
        for (x, y, z), (i, j, k, w) in tool.poses(chunk)
    ]
    header = Header(stamp=Time(nanoseconds=chunk.stamp_ns).to_msg(), frame_id=tool.frame)
    return PoseArray(header=header, poses=poses)
