"""Puts ros2_control's own trajectory controller between the commands and the simulated cell."""

import time
from collections import deque
from collections.abc import Callable, Generator, Iterator
from typing import Any

import numpy as np
from control_msgs.msg import JointTrajectoryControllerState
from controller_manager_msgs.srv import ConfigureController, LoadController, SwitchController
from rcl_interfaces.msg import Log
from rclpy.qos import QoSProfile, ReliabilityPolicy
from std_msgs.msg import String
from trajectory_msgs.msg import JointTrajectory

from vla_ros.config.arm import Arm
from vla_ros.errors import VlaRosError
from vla_ros.launching.ros2_control import (
    ADMITTANCE,
    CONTROLLER,
    FORCE_INPUT,
    HARDWARE_TOPIC,
    MANAGER,
    mock_hardware,
)
from vla_ros.messages import standard
from vla_ros.messages.standard import Message
from vla_ros.messages.trajectory import Trajectory
from vla_ros.names import absolute
from vla_ros.nodes.common.polling import PollingNode
from vla_ros.nodes.common.runtime import latched
from vla_ros.nodes.sim.admittance import SimAdmittance
from vla_ros.sim.cell import ARM_JOINTS, STEP_NS, URDF
from vla_ros.sim.controller_cycles import Cycle, CycleMeter
from vla_ros.sim.robot import ARM_COMMAND, Robot
from vla_ros.sim.scene import Scene, Vector

# A second of states, for when this process is held up.
_STATE_DEPTH = 500
# A controller that is silent for longer is not active, and the physics goes on without it.
_SILENT_NS = 50_000_000
# For the manager to appear, and the controller to become active.
_START_UP_S = 60.0
# A server that has not yet discovered a client cannot answer it.
_ASK_AGAIN_S = 3.0
# The peak velocity, acceleration and jerk of a quintic that goes 1 rad from rest to rest in 1 s.
_QUINTIC_PEAKS = {"max_velocity": 1.875, "max_acceleration": 5.78, "max_jerk": 60.0}
# Of each limit, on the way to a start pose. It keeps that move out of a run's peaks.
_PLACING_SHARE = 0.7
# After a move should have ended, before it is taken to have been lost and is sent again.
_LOST_AFTER_NS = 300_000_000
# The controller holds a pose that it is this near to.
_ARRIVED_RAD = 1e-9
# An admittance controller has sprung back from the last scene once its offset is this small.
_RELAXED_RAD = 1e-4
# Log.ERROR, which some distributions give as bytes.
_ERROR_LEVEL = 40


class SimController:
    """The manager runs on mock hardware, and the cell's servos chase what it puts out.

    Args:
        node: Its `poll` delivers the controller's state. The manager is in its namespace.
        robot: The cell.
        arm: Has the limits for the way to a start pose. If it yields, the admittance
            controller is chained behind the trajectory controller.
        now_ns: The clock that the manager goes by.
        on_rejection: Is told why the controller has rejected a command.

    Attributes:
        active: Whether the controller has been started, and heard.
    """

    def __init__(
        self,
        node: PollingNode,
        robot: Robot,
        arm: Arm,
        now_ns: Callable[[], int],
        on_rejection: Callable[[str], None],
    ) -> None:
        self.active = False
        self._node, self._robot, self._arm = node, robot, arm
        self._now_ns, self._on_rejection = now_ns, on_rejection
        self._logger_name = absolute(CONTROLLER, node.get_namespace())[1:].replace("/", ".")
        self._cycles: deque[Cycle] = deque()  # from the last that the physics has passed
        self._meter: CycleMeter | None = None
        self._placing = False
        self._target = robot.cell.positions[:6]
        self._hardware = node.create_publisher(String, HARDWARE_TOPIC, latched())
        self._commands = node.create_publisher(JointTrajectory, ARM_COMMAND.lstrip("/"), 10)
        self._clients = {
            kind: node.create_client(kind, f"{MANAGER}/{verb}_controller")
            for kind, verb in (
                (LoadController, "load"),
                (ConfigureController, "configure"),
                (SwitchController, "switch"),
            )
        }
        every_state = QoSProfile(depth=_STATE_DEPTH, reliability=ReliabilityPolicy.BEST_EFFORT)
        topic, kind = f"{CONTROLLER}/controller_state", JointTrajectoryControllerState
        node.polled += (node.create_subscription(kind, topic, self._on_state, every_state),)
        node.create_subscription(Log, "/rosout", self._on_log, 100)
        positions = dict(zip(ARM_JOINTS, self._target.tolist(), strict=True))
        self._admittance = SimAdmittance(node) if arm.yields else None
        urdf = URDF.read_text() if arm.yields else None
        self._hardware.publish(String(data=mock_hardware(positions, urdf)))
        self._deadline_s = time.monotonic() + _START_UP_S
        self._start_up = self._start()

    def go_on_starting(self) -> None:
        """Call until `active`, and only once it is known that no real robot is in the domain."""
        next(self._start_up, None)

    def known_until_ns(self, now_ns: int) -> int:
        """Return how far the physics may run: to the newest output, unless none is coming."""
        return min(max(self._cycles[-1].stamp_ns, now_ns - _SILENT_NS), now_ns)

    def tick(self) -> list[Message]:
        """As `Robot.tick`."""
        cycles, now_ns = self._cycles, self._robot.now_ns + STEP_NS
        while len(cycles) > 1 and cycles[1].stamp_ns <= now_ns:
            cycles.popleft()
        if not self._placing:
            before, after = cycles[0], cycles[min(1, len(cycles) - 1)]
            share = max(now_ns - before.stamp_ns, 0) / max(after.stamp_ns - before.stamp_ns, 1)
            self._target = before.output + share * (after.output - before.output)
        if self._admittance is None:
            return self._robot.follow(self._target)
        if self._placing:
            self._admittance.feel(np.zeros(6))
            return self._robot.follow(self._target)
        messages = self._robot.follow(self._target + self._admittance.offset)
        self._admittance.feel(self._robot.contact)
        return messages

    def reset(self, scene: Scene) -> Iterator[None]:
        """Lay out a scene, and bring the controller to its start pose. Motion must be idle."""
        robot = self._robot
        robot.reset(scene)
        self._placing, self._target = True, robot.cell.positions[:6]
        while not self._is_at_target(self._cycles[-1]):
            end_ns = self._now_ns() + self._send_to(self._target) + _LOST_AFTER_NS
            while robot.now_ns < end_ns and not self._is_at_target(self._cycles[0]):
                yield
        while self._admittance and np.abs(self._admittance.offset).max() > _RELAXED_RAD:
            yield
        self._placing = False
        robot.meter = self._meter = CycleMeter(self._cycles[-1])

    def _is_at_target(self, cycle: Cycle) -> bool:
        return bool(np.abs(cycle.output - self._target).max() < _ARRIVED_RAD)

    def _send_to(self, position: Vector) -> int:
        """Return how long the move takes."""
        distance = float(np.abs(position - self._cycles[-1].output).max())
        duration_s: float = max(
            (peak * distance / (_PLACING_SHARE * min(self._arm.limit(key)))) ** (1 / order)
            for order, (key, peak) in enumerate(_QUINTIC_PEAKS.items(), 1)
        )
        duration_ns, still = round(1e9 * duration_s), np.zeros((1, len(ARM_JOINTS)))
        move = Trajectory(0, ARM_JOINTS, np.array([duration_ns]), position[None], still, still)
        self._commands.publish(standard.joint_trajectory(ARM_COMMAND, 0, move).data)
        return duration_ns

    def _on_state(self, message: Any) -> None:
        cycle = Cycle.from_state(message)
        self._cycles.append(cycle)
        if self._meter is None:
            self._robot.meter = self._meter = CycleMeter(cycle)
        self._meter.add_cycle(cycle)

    def _on_log(self, message: Log) -> None:
        """The log is the only place where the controller says that it has rejected a command."""
        if message.name == self._logger_name and message.level >= _ERROR_LEVEL:
            self._robot.controller.rejections.append(message.msg)
            self._on_rejection(message.msg)

    def _start(self) -> Iterator[None]:
        # Only the manager that was launched with this node listens for its hardware.
        yield from self._wait(self._hardware.get_subscription_count)
        names = [FORCE_INPUT, ADMITTANCE, CONTROLLER] if self._admittance else [CONTROLLER]
        for name in names:
            yield from self._ask(LoadController, name=name)
            yield from self._ask(ConfigureController, name=name)
        strict = SwitchController.Request.STRICT
        yield from self._ask(SwitchController, activate_controllers=names, strictness=strict)
        yield from self._wait(lambda: self._cycles)
        self.active = True

    def _ask(self, kind: Any, **fields: Any) -> Iterator[None]:
        """A refusal may only mean that an unanswered request was met. What follows will tell."""
        client = self._clients[kind]
        yield from self._wait(client.service_is_ready)
        while True:
            future = client.call_async(kind.Request(**fields))
            if (yield from self._wait(future.done, _ASK_AGAIN_S)):
                return
            client.remove_pending_request(future)

    def _wait(
        self, condition: Callable[[], object], at_most_s: float = _START_UP_S
    ) -> Generator[None, None, bool]:
        end_s = time.monotonic() + at_most_s
        while not condition() and time.monotonic() < end_s:
            if time.monotonic() > self._deadline_s:
                raise VlaRosError(
                    f"{CONTROLLER} is not active after {_START_UP_S:g} s. See what {MANAGER} has "
                    "logged above. It is started by grasp.launch.py, `vla-ros run` and `demo`."
                )
            yield
        return bool(condition())
