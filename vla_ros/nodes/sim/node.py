"""sim_node: the simulated cell behind a UR driver's topics, on real or simulated time."""

import time
from collections.abc import Iterator
from typing import TYPE_CHECKING

from rclpy.qos import QoSProfile, ReliabilityPolicy
from std_msgs.msg import Float64MultiArray
from trajectory_msgs.msg import JointTrajectory

from vla_ros.errors import ConfigError, VlaRosError
from vla_ros.launching.ros2_control import controller_packages, why_unavailable
from vla_ros.messages.inputs import JOINT_STATE
from vla_ros.nodes.common import diagnostics
from vla_ros.nodes.common.parameters import read_config
from vla_ros.nodes.common.polling import PollingNode
from vla_ros.nodes.common.runtime import every_real
from vla_ros.nodes.common.subscriptions import message_class
from vla_ros.nodes.sim.clock import CellClock
from vla_ros.nodes.sim.episode_manager import EpisodeManager
from vla_ros.nodes.sim.neighbours import Neighbours
from vla_ros.sim.cell import STEP_NS
from vla_ros.sim.robot import (
    ADMITTANCE_STATUS,
    ARM_COMMAND,
    GRIPPER_COMMAND,
    JOINT_STATES,
    SENSOR_TYPES,
    Robot,
)
from vla_ros.sim.scene import Scene
from vla_ros.sim.tasks import stage

if TYPE_CHECKING:
    from vla_ros.nodes.sim.controller import SimController

# Further behind than this, time is skipped: catching up would only starve the other nodes.
_MAX_LAG_NS = 1_000_000_000
# After this process was held up for longer, DDS's threads need time to deliver what came meanwhile.
_HELD_UP_NS = 100_000_000
_DELIVERY_S = 0.01
# Time to discover a robot in a domain that the user chose, before anything is published there.
_LISTEN_S = 3.5
_LOOK_PERIOD_S = 0.1


class SimNode(PollingNode):
    """With `use_sim_time` the cell is the clock. Otherwise it keeps up with the system's.

    The cell names its topics as they are in the root namespace. Here they are made relative.

    Attributes:
        finished: Whether the last episode is over.
    """

    def __init__(self) -> None:
        super().__init__("sim_node", automatically_declare_parameters_from_overrides=True)
        self.config = read_config(self)
        self.finished = False
        settings = self.config.simulation
        self._cell_clock = self._own_clock()
        self.polled = self.clock_subscriptions  # waking for each of its own ticks would be a waste
        scene, _ = stage(self.config, 0)
        imitates_yield = self.config.arm.yields and settings.controller == "imitation"
        self._robot = Robot(
            scene, self._now_ns(), settings.interpolate_from_desired_state, imitates_yield
        )
        self._rejected = 0
        self._real = self._real_controller() if settings.controller == "ros2_control" else None
        self._script = None
        if settings.episodes != 0:
            lay_out = self._real.reset if self._real else self._lay_out
            self._script = EpisodeManager(self, self._robot, self.config, lay_out).play()

        types = SENSOR_TYPES | ({ADMITTANCE_STATUS: JOINT_STATE} if imitates_yield else {})
        self._sensors = {
            topic: self.create_publisher(message_class(type_name), topic.lstrip("/"), 100)
            for topic, type_name in types.items()
        }
        as_a_controller = QoSProfile(depth=50, reliability=ReliabilityPolicy.BEST_EFFORT)
        if self._real is None:
            self._arm_commands = self.create_subscription(
                JointTrajectory, ARM_COMMAND.lstrip("/"), lambda _: None, as_a_controller
            )
            self.polled += (self._arm_commands,)
        self.create_subscription(
            Float64MultiArray, GRIPPER_COMMAND.lstrip("/"), self._on_grip, as_a_controller
        )
        self._diagnostics = diagnostics.Diagnostics(self)
        joint_states = self._sensors[JOINT_STATES].topic_name
        self._neighbours = Neighbours(self, joint_states, has_manager=self._real is not None)
        self._listening, self._listen_until_s = True, time.monotonic() + _LISTEN_S
        every_real(self, _LOOK_PERIOD_S, self._look_around)
        step_s = self._cell_clock.step_s if self._cell_clock else STEP_NS / 1e9
        every_real(self, step_s, self._advance)
        every_real(self, diagnostics.PERIOD_S, self._report)

    def _own_clock(self) -> CellClock | None:
        factor = self.config.simulation.real_time_factor
        if self.config.use_sim_time:
            return CellClock(self, factor)
        if factor != 1:
            raise ConfigError(
                f"simulation.real_time_factor is {factor:g}, but the nodes go by real time. Set "
                "use_sim_time to true as well."
            )
        return None

    def _now_ns(self) -> int:
        return self._cell_clock.now_ns if self._cell_clock else time.time_ns()

    def _real_controller(self) -> "SimController":
        if problem := why_unavailable(*controller_packages(self.config.arm.yields)):
            raise VlaRosError(f"{problem}.")
        from vla_ros.nodes.sim.controller import SimController  # the wheels lack its messages

        return SimController(self, self._robot, self.config.arm, self._now_ns, self._count)

    def _lay_out(self, scene: Scene) -> Iterator[None]:
        self._robot.reset(scene)
        yield from ()

    def _look_around(self) -> None:
        self._neighbours.refuse_robots()
        if self._cell_clock:
            self._neighbours.refuse_other_clocks(own_publishers=int(self._cell_clock.started))
        if self._neighbours.all_named and time.monotonic() > self._listen_until_s:
            self._listening = False

    def _advance(self) -> None:
        if self._listening:
            return
        if self._cell_clock is None:
            self._catch_up(time.time_ns())
            return
        for now_ns in self._cell_clock.steps_due():
            self._catch_up(now_ns)

    def _catch_up(self, now_ns: int) -> None:
        """Take the commands that wait, and run the physics as near to `now_ns` as it may go."""
        robot = self._robot
        if self._real and not self._real.active:
            self.poll()
            self._real.go_on_starting()
            robot.skip_to(now_ns)
            return
        if abs(now_ns - robot.now_ns) > _MAX_LAG_NS:
            robot.skip_to(now_ns)
        elif now_ns - robot.now_ns > _HELD_UP_NS:
            time.sleep(_DELIVERY_S)
        if self._real:
            self.poll()
            self._run_until(self._real.known_until_ns(now_ns))
            return
        for command, info in self.waiting_in(self._arm_commands):
            # A real controller is never late. So when this process is, a command still takes effect
            # at the time it was sent. The cell's own clock waits for the process instead.
            if self._cell_clock is None:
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
        self.poll_clock()  # for the report's stamp
        figures = {"rejected": self._rejected, **self._robot.meter.figures()}
        self._diagnostics.publish("", figures, [])
