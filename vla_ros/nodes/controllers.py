"""Sends one arm's commands to its controllers. In a dry run there is none of these."""

from collections.abc import Callable, Sequence

from rclpy.node import Node
from std_msgs.msg import Float64MultiArray
from trajectory_msgs.msg import JointTrajectory

from vla_ros.config import Config
from vla_ros.messages import standard
from vla_ros.messages.standard import Message
from vla_ros.motion.link import State
from vla_ros.motion.splicer import Command
from vla_ros.nodes.gripper import gripper_output
from vla_ros.nodes.runtime import every


class Controllers:
    """`config` is one of `Config.each_arm`. `stream` gives a forward controller's next position,
    and `on_sent` is told of each message to the arm or the gripper.
    """

    def __init__(
        self,
        node: Node,
        config: Config,
        now_ns: Callable[[], int],
        stream: Callable[[int], Sequence[float] | None],
        on_sent: Callable[[Message], None],
    ) -> None:
        self._arm, self._stream, self._on_sent = config.arm, stream, on_sent
        self._now_ns = now_ns
        self._forward = config.arm.controller == "forward"
        kind = Float64MultiArray if self._forward else JointTrajectory
        self._publisher = node.create_publisher(kind, config.arm.command_topic, 10)
        self._gripper = gripper_output(node, config.gripper) if config.gripper else None
        # An action's goals have no topic to be recorded under, so they are given one.
        grip = config.gripper
        self._grip_topic = (grip.command_topic or f"{grip.action}/target") if grip else ""
        if self._forward:
            every(node, 1 / config.arm.command_rate_hz, self.send_position)

    @property
    def gripper_problem(self) -> str:
        return self._gripper.problem() if self._gripper else ""

    @property
    def listener_problem(self) -> str:
        if self._publisher.get_subscription_count():
            return ""
        return f"no controller listens on {self._arm.command_topic}"

    def send(self, command: Command) -> None:
        trajectory = command.trajectory
        if trajectory is not None and not self._forward:
            topic, sent = self._arm.command_topic, command.for_controller()
            self._publish(standard.joint_trajectory(topic, trajectory.stamp_ns, sent))
        if command.gripper is not None and self._gripper is not None:
            self._gripper.send(command.gripper)
            self._on_sent(standard.float_array(self._grip_topic, self._now_ns(), [command.gripper]))

    def update_gripper(self, state: State) -> None:
        if self._gripper is not None:
            self._gripper.update(state)

    def send_position(self) -> None:
        now_ns = self._now_ns()
        if self._forward and (position := self._stream(now_ns)) is not None:
            self._publish(standard.float_array(self._arm.command_topic, now_ns, position))

    def _publish(self, message: Message) -> None:
        self._publisher.publish(message.data)
        self._on_sent(message)
