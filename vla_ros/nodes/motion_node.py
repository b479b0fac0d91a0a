"""motion_node: action chunks in, controller commands out. It never imports torch."""

import threading
import time
from collections.abc import Callable
from functools import partial

from geometry_msgs.msg import WrenchStamped
from rclpy.qos import qos_profile_sensor_data
from std_msgs.msg import Bool, Float64MultiArray, String
from std_srvs.srv import Trigger
from trajectory_msgs.msg import JointTrajectory

from vla_ros import names
from vla_ros.errors import MessageError
from vla_ros.messages import standard
from vla_ros.messages.inputs import arm_inputs
from vla_ros.messages.trajectory import Trajectory
from vla_ros.motion.link import Heartbeat, MotionStatus
from vla_ros.motion.splicer import Command
from vla_ros.motion.supervisor import UPDATE_PERIOD_NS, RefusedError, Supervisor
from vla_ros.nodes import diagnostics
from vla_ros.nodes.parameters import read_config
from vla_ros.nodes.polling import PollingNode
from vla_ros.nodes.runtime import clock_of, latched, run_node, spin
from vla_ros.nodes.subscriptions import Subscriptions

_STATUS_REPEAT_NS = 200_000_000
_PARTING_UPDATES = 5


class MotionNode(PollingNode):
    def __init__(self) -> None:
        super().__init__("motion_node", automatically_declare_parameters_from_overrides=True)
        self.config = config = read_config(self)
        self._now_ns = clock_of(self)
        self._supervisor = supervisor = Supervisor(config)
        self._status: MotionStatus | None = None
        self._status_ns = 0

        self._arm = self._gripper = None
        if not config.dry_run:
            self._arm = self.create_publisher(JointTrajectory, config.arm.command_topic, 10)
        if not config.dry_run and config.gripper:
            self._gripper = self.create_publisher(
                Float64MultiArray, config.gripper.command_topic, 10
            )
        self._commanded = self.create_publisher(JointTrajectory, names.COMMANDED_TRAJECTORY, 10)
        self._states = self.create_publisher(String, names.STATE, latched())
        self._offsets = self.create_publisher(WrenchStamped, names.FORCE_OFFSET, latched())
        self._statuses = self.create_publisher(String, names.MOTION_STATUS, 10)
        self._diagnostics = diagnostics.Diagnostics(self)

        # Joints can wait for the next update. Force cannot.
        joints = config.joint_states.values()
        Subscriptions(self, arm_inputs(supervisor.sensors), joints, self._after_sample)
        self.create_subscription(JointTrajectory, names.ACTION_CHUNK, self._on_chunk, 10)
        self.create_subscription(String, names.HEARTBEAT, self._on_heartbeat, 1)
        self.create_subscription(String, names.INSTRUCTION, self._on_instruction, 10)
        # Reliable so that none is lost, and best-effort so that no publisher goes unheard.
        for qos in (10, qos_profile_sensor_data):
            self.create_subscription(Bool, names.HALT, self._on_halt, qos)
        requests = {
            names.START: supervisor.start,
            names.STOP: supervisor.stop,
            names.RESET: supervisor.reset,
            names.TARE: supervisor.tare,
        }
        for name, action in requests.items():
            self.create_service(Trigger, name, partial(self._serve, action))
        self.create_timer(UPDATE_PERIOD_NS / 1e9, self._update)
        self.create_timer(diagnostics.PERIOD_S, self._report)

    def brake_and_leave(self) -> None:
        self._supervisor.stop(self._now_ns())
        for _ in range(_PARTING_UPDATES):
            self._update()
            time.sleep(UPDATE_PERIOD_NS / 1e9)

    def _after_sample(self) -> None:
        if self._supervisor.sensors.overload and self._supervisor.active:
            self._update()

    def _on_chunk(self, message: JointTrajectory) -> None:
        try:
            self._supervisor.on_chunk(Trajectory.from_message(message), self._now_ns())
        except MessageError as error:
            self._supervisor.on_bad_chunk(error, self._now_ns())
        self._update()

    def _on_heartbeat(self, message: String) -> None:
        self._supervisor.on_heartbeat(Heartbeat.model_validate_json(message.data), self._now_ns())

    def _on_instruction(self, message: String) -> None:
        self._supervisor.on_instruction(message.data, self._now_ns())
        self._update()

    def _on_halt(self, message: Bool) -> None:
        if message.data:
            self._supervisor.fault(f"halted through {names.HALT}", self._now_ns())
            self._update()

    def _serve(
        self, action: Callable[[int], None], _: Trigger.Request, response: Trigger.Response
    ) -> Trigger.Response:
        try:
            action(self._now_ns())
        except RefusedError as error:
            response.message = str(error)
            return response
        self._update()
        response.success, response.message = True, str(self._status)
        return response

    def _update(self) -> None:
        self.poll()
        now_ns = self._now_ns()
        self._send(self._supervisor.update(now_ns))
        status = self._supervisor.status()
        if status.tare is not None and (self._status is None or status.tare != self._status.tare):
            self._offsets.publish(standard.wrench("", now_ns, "", status.tare).data)
        if str(status) != str(self._status):
            self._states.publish(String(data=str(status)))
            if status.state in ("holding", "fault"):
                self.get_logger().warning(str(status))
            else:
                self.get_logger().info(str(status))
        if status != self._status or abs(now_ns - self._status_ns) >= _STATUS_REPEAT_NS:
            self._statuses.publish(String(data=status.model_dump_json()))
            self._status, self._status_ns = status, now_ns

    def _send(self, command: Command) -> None:
        if command.trajectory is not None:
            if self._arm is not None:
                self._arm.publish(_serialised(self._supervisor.for_controller(command.trajectory)))
            self._commanded.publish(_serialised(command.trajectory))
        if command.gripper is not None and self._gripper is not None:
            self._gripper.publish(Float64MultiArray(data=[command.gripper]))

    def _report(self) -> None:
        streams = self._supervisor.sensors.reports(self._now_ns())
        status = self._supervisor.status()
        self._diagnostics.publish(str(status) if status.reason else "", {}, streams)


def _serialised(trajectory: Trajectory) -> bytes:
    return standard.joint_trajectory("", 0, trajectory).data


def main() -> None:
    def body(stop: threading.Event) -> None:
        standard.prepare()
        node = MotionNode()
        try:
            spin(node, node.config.executor, stop.is_set)
        finally:
            node.brake_and_leave()

    run_node("motion_node", body)


if __name__ == "__main__":
    main()
