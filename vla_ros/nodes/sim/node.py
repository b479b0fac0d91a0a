"""sim_node: the simulated cell in real time, behind a UR driver's topics."""

import time
from collections.abc import Iterator
from typing import TYPE_CHECKING

from rclpy.qos import QoSProfile, ReliabilityPolicy
from std_msgs.msg import Float64MultiArray
from trajectory_msgs.msg import JointTrajectory

from vla_ros.errors import VlaRosError
from vla_ros.launching.ros2_control import CONTROLLER, MANAGER, why_unavailable
from vla_ros.nodes.common import diagnostics
from vla_ros.nodes.common.parameters import read_config
from vla_ros.nodes.common.polling import PollingNode
from vla_ros.nodes.common.subscriptions import message_class
from vla_ros.nodes.sim.episode_manager import EpisodeManager
from vla_ros.sim.cell import STEP_NS
from vla_ros.sim.robot import ARM_COMMAND, GRIPPER_COMMAND, JOINT_STATES, SENSOR_TYPES, Robot
from vla_ros.sim.scene import Scene
from vla_ros.sim.tasks import stage

if TYPE_CHECKING:
    from vla_ros.nodes.sim.controller import SimController

# Further behind than this, time is skipped: catching up would only starve the other nodes.
_MAX_LAG_NS = 1_000_000_000
_HELD_UP_NS, _DELIVERY_S = 100_000_000, 0.01
# Time to discover a robot in a domain that the user chose, before anything is published there.
_LISTEN_NS, _LOOK_PERIOD_S = 3_500_000_000, 0.1


class SimNode(PollingNode):
    def __init__(self) -> None:
        super().__init__("sim_node", automatically_declare_parameters_from_overrides=True)
        self.config = read_config(self)
        self.finished = False
        settings = self.config.simulation
        scene, _ = stage(self.config, 0)
        self._robot = Robot(scene, time.time_ns(), settings.interpolate_from_desired_state)
        self._rejected = 0
        self._real = self._real_controller() if settings.controller == "ros2_control" else None
        self._script = None
        if settings.episodes != 0:
            lay_out = self._real.reset if self._real else self._lay_out
            self._script = EpisodeManager(self, self._robot, self.config, lay_out).play()

        self._sensors = {
            topic: self.create_publisher(message_class(type_name), topic, 100)
            for topic, type_name in SENSOR_TYPES.items()
        }
        as_the_real_one = QoSProfile(depth=50, reliability=ReliabilityPolicy.BEST_EFFORT)
        if self._real is None:
            self._arm = self.create_subscription(
                JointTrajectory, ARM_COMMAND, lambda _: None, as_the_real_one
            )
            self.polled = (self._arm,)
        self.create_subscription(Float64MultiArray, GRIPPER_COMMAND, self._on_grip, as_the_real_one)
        self._diagnostics = diagnostics.Diagnostics(self)
        self._silent_until_ns = time.time_ns() + _LISTEN_NS
        self.create_timer(_LOOK_PERIOD_S, self._refuse_company)
        self.create_timer(STEP_NS / 1e9, self._catch_up)
        self.create_timer(diagnostics.PERIOD_S, self._report)

    def _real_controller(self) -> "SimController":
        if problem := why_unavailable(CONTROLLER):
            raise VlaRosError(f"{problem}.")
        from vla_ros.nodes.sim.controller import SimController  # the wheels lack its messages

        return SimController(self, self._robot, self.config.arm, self._count)

    def _lay_out(self, scene: Scene) -> Iterator[None]:
        self._robot.reset(scene)
        yield from ()

    def _refuse_company(self) -> None:
        if self._real and self.get_node_names_and_namespaces().count((MANAGER, "/")) > 1:
            raise VlaRosError(
                f"there is another /{MANAGER} in this ROS domain, and it may be a real robot's. "
                "Leave out the domain, and a free one is picked."
            )
        if self.count_publishers(JOINT_STATES) > 1:
            raise VlaRosError(
                f"something else publishes {JOINT_STATES} in this ROS domain, and it may be a "
                "real robot. Leave out the domain, and a free one is picked."
            )

    def _catch_up(self) -> None:
        robot, now_ns = self._robot, time.time_ns()
        if now_ns < self._silent_until_ns:
            return
        if self._real and not self._real.active:
            self.poll()
            self._real.go_on_starting()
            robot.skip_to(now_ns)
            return
        if abs(now_ns - robot.now_ns) > _MAX_LAG_NS:
            robot.skip_to(now_ns)
        elif now_ns - robot.now_ns > _HELD_UP_NS:
            time.sleep(_DELIVERY_S)  # DDS's threads were held up too, and have yet to deliver
        if self._real:
            self.poll()
            self._run_until(self._real.known_until_ns(now_ns))
            return
        # A real controller is never late. So when this process is, a command still takes effect
        # at the time it was sent.
        for command, info in self.waiting_in(self._arm):
            self._run_until(info["source_timestamp"])
            self._count(robot.command_arm(command))
        self._run_until(now_ns)

    def _run_until(self, time_ns: int) -> None:
        robot = self._robot
        while robot.now_ns + STEP_NS <= time_ns:
            for message in (self._real or robot).tick():
                self._sensors[message.topic].publish(message.data)
            if self._script is not None and next(self._script, "ended") == "ended":
                self.finished = True

    def _on_grip(self, message: Float64MultiArray) -> None:
        self._count(self._robot.command_gripper(message.data))

    def _count(self, rejection: str | None) -> None:
        if rejection:
            self._rejected += 1
            self.get_logger().error(f"The controller rejected a command: {rejection}")

    def _report(self) -> None:
        figures = {"rejected": self._rejected, **self._robot.meter.figures()}
        self._diagnostics.publish("", figures, [])
