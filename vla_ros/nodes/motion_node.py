"""motion_node: action chunks in, controller commands out. It never imports torch."""

import gc
import sys
import time
from collections.abc import Callable
from functools import partial
from typing import Any
from uuid import uuid4

from geometry_msgs.msg import WrenchStamped
from pydantic import ValidationError
from rclpy.qos import QoSProfile, qos_profile_sensor_data
from rclpy.serialization import deserialize_message
from std_msgs.msg import Float64, String
from std_srvs.srv import Trigger
from trajectory_msgs.msg import JointTrajectory

from vla_ros import names
from vla_ros.config import to_ns
from vla_ros.doctor.seams import Seams
from vla_ros.errors import ConfigError, MessageError
from vla_ros.messages import standard
from vla_ros.messages.standard import Message
from vla_ros.messages.trajectory import Trajectory
from vla_ros.motion.link import Heartbeat, MotionStatus, PlanDetails
from vla_ros.motion.splicer import Command
from vla_ros.motion.supervisor import STOP_SENDING_NS, UPDATE_PERIOD_NS, RefusedError, Supervisor
from vla_ros.nodes import diagnostics, robot_description
from vla_ros.nodes.controllers import Controllers
from vla_ros.nodes.fault_recording import FaultRecorder
from vla_ros.nodes.halt import Halt
from vla_ros.nodes.parameters import read_config
from vla_ros.nodes.polling import PollingNode
from vla_ros.nodes.runtime import SteppedClock, Stopped, every, latched, run_node, spin
from vla_ros.nodes.subscriptions import Subscriptions
from vla_ros.schema import explain

_STATUS_REPEAT_NS = 200_000_000
# A trajectory that has aged this much before it is sent would be joined with a jerk.
_STALE_PLAN_NS, _REPLANS = 8_000_000, 3
_PARTING_S = STOP_SENDING_NS / 1e9
_DRY_RUN = "dry_run is true, so the arm is not commanded"
# How long the thread that writes a fault bag may keep this one waiting. Python's default is 5 ms.
_SWITCH_INTERVAL_S = 0.0001


class MotionNode(PollingNode):
    def __init__(self) -> None:
        super().__init__("motion_node", automatically_declare_parameters_from_overrides=True)
        self.config = config = read_config(self)
        self._supervisor = supervisor = Supervisor(config)
        self._now_ns = SteppedClock(self, supervisor.on_clock_step)
        self._status: MotionStatus | None = None
        self._status_ns = self._updated_ns = 0
        self._sender = uuid4().hex
        stale_ns = to_ns(min(stream.stale_s for stream in config.joint_states.values()))
        self._joints_last_ns = min(UPDATE_PERIOD_NS, stale_ns // 4)

        self._faults = faults = FaultRecorder(self, config)
        self._controllers = [
            Controllers(self, one, self._now_ns, partial(supervisor.stream, index), faults.keep)
            for index, one in enumerate(() if config.dry_run else config.each_arm())
        ]
        self._commanded = self.create_publisher(JointTrajectory, names.COMMANDED_TRAJECTORY, 10)
        self._states = self.create_publisher(String, names.STATE, latched())
        self._offsets = self.create_publisher(WrenchStamped, names.FORCE_OFFSET, latched())
        self._statuses = self.create_publisher(String, names.MOTION_STATUS, 10)
        self._diagnostics = diagnostics.Diagnostics(self)
        self._seams = Seams(config)

        self._listen()
        requests = {
            names.START: supervisor.start,
            names.STOP: supervisor.stop,
            names.RESET: supervisor.reset,
            names.TARE: supervisor.tare,
            names.HOME: supervisor.home,
            names.BACK_OFF: supervisor.back_off,
        }
        for name, action in requests.items():
            self.create_service(Trigger, name, partial(self._serve, action))
        every(self, UPDATE_PERIOD_NS / 1e9, self._on_timer)
        every(self, diagnostics.PERIOD_S, self._report)
        if config.dry_run:
            self.get_logger().warning(_DRY_RUN)

    def brake_and_leave(self) -> None:
        """A trajectory controller needs the stop repeated, and a forward one all of the braking."""
        self._supervisor.stop(self._now_ns())
        rates_hz = [arm.command_rate_hz for arm in self.config.arms if arm.controller == "forward"]
        end_s = time.monotonic() + _PARTING_S + self.config.motion.horizon_s * bool(rates_hz)
        update_s = 0.0
        while (now_s := time.monotonic()) < end_s:
            if now_s >= update_s:
                update_s = now_s + UPDATE_PERIOD_NS / 1e9
                self._update()
            for controllers in self._controllers:
                controllers.send_position()
            time.sleep(1 / max(rates_hz, default=200))
        self._faults.close()

    def _listen(self) -> None:
        config, supervisor = self.config, self._supervisor
        # Joints can wait for the next update. Force cannot.
        inputs = supervisor.inputs()
        inputs = self._faults.tap(inputs, inputs.keys())
        Subscriptions(self, inputs, config.joint_states.values(), self._after_sample)
        self._subscribe(JointTrajectory, names.ACTION_CHUNK, self._on_chunk, 10, raw=True)
        self._heartbeats = self._subscribe(String, names.HEARTBEAT, self._on_heartbeat, 1)
        self._subscribe(String, names.INSTRUCTION, self._on_instruction, 10)
        if config.planner:
            self._subscribe(String, names.PLAN_DETAILS, self._on_plan, 10)
        Halt(self, self._subscribe, self._on_halt)
        self.create_subscription(String, names.MOTION_STATUS, self._on_any_status, 10, raw=True)
        for index, arm in enumerate(config.arms):
            if topic := arm.speed_scaling_topic:
                on_scaling = partial(self._on_speed_scaling, index)
                self._subscribe(Float64, topic, on_scaling, qos_profile_sensor_data)
        if any(limb.needs_urdf for limb in supervisor.limbs):
            self.create_subscription(String, robot_description.TOPIC, self._on_urdf, latched(10))

    def _subscribe(
        self,
        kind: Any,
        topic: str,
        callback: Callable[[Any], None],
        qos: QoSProfile | int,
        raw: bool = False,
    ) -> Any:
        """Subscribe, and keep each message for a fault bag."""
        type_name = f"{kind.__module__.partition('.')[0]}/msg/{kind.__name__}"

        def on_data(data: bytes) -> None:
            self._faults.keep(Message(topic, type_name, self._now_ns(), data))
            callback(data if raw else deserialize_message(data, kind))

        return self.create_subscription(kind, topic, on_data, qos, raw=True)

    def _publish(self, publisher: Any, message: Message) -> None:
        publisher.publish(message.data)
        self._faults.keep(message)

    def _after_sample(self) -> None:
        if self._supervisor.overloaded:
            self._command()  # braking starts from the plan, so it need not wait for the joints

    def _on_chunk(self, data: bytes) -> None:
        # The plan starts from the one before, so joints from the last update will do.
        if not 0 <= self._now_ns() - self._updated_ns <= self._joints_last_ns:
            self.poll()
        followed = False
        try:
            chunk, now_ns = Trajectory.from_bytes(data), self._now_ns()
            followed = self._supervisor.on_chunk(chunk, now_ns)
        except MessageError as error:
            self._supervisor.on_bad_chunk(error, self._now_ns())
        self._command()
        if followed:
            self._seams.add(chunk, now_ns)

    def _on_heartbeat(self, message: String) -> None:
        self._supervisor.on_heartbeat(Heartbeat.model_validate_json(message.data), self._now_ns())

    def _on_instruction(self, message: String) -> None:
        self._supervisor.on_instruction(message.data, self._now_ns())
        self._update()

    def _on_plan(self, message: String) -> None:
        plan = None
        try:
            plan = PlanDetails.model_validate_json(message.data)
        except ValidationError as error:
            self.get_logger().warning(f"Bad message on {names.PLAN_DETAILS}: {explain(error)}")
        self._supervisor.on_plan(plan, self._now_ns())
        self._update()

    def _on_halt(self, halt: bool) -> None:
        self._supervisor.on_halt(halt, self._now_ns())
        if halt and self._status and self._status.state != "fault":
            self._update()

    def _on_any_status(self, data: bytes) -> None:
        # The ROS graph would not do: it lists a killed node for many seconds more.
        if self._sender.encode() not in data:
            self._supervisor.on_rival(self._now_ns())

    def _on_speed_scaling(self, arm: int, message: Float64) -> None:
        self._supervisor.on_speed_scaling(arm, message.data, self._now_ns())

    def _on_urdf(self, message: String) -> None:
        for limb in self._supervisor.limbs:
            if limb.needs_urdf:
                try:
                    limb.describe(message.data)
                except ConfigError as error:  # a gripper's driver may publish its own there too
                    limb.urdf_problem = str(error)
                    self.get_logger().warning(f"Ignoring a {robot_description.TOPIC}: {error}")

    def _serve(
        self, action: Callable[[int], None], _: Trigger.Request, response: Trigger.Response
    ) -> Trigger.Response:
        self.poll()
        try:
            action(self._now_ns())
        except RefusedError as error:
            response.message = str(error)
            return response
        self._update()
        response.success, response.message = True, str(self._status)
        if self.config.dry_run:
            response.message += f" ({_DRY_RUN})"
        return response

    def _on_timer(self) -> None:
        # If this process was held up, a heartbeat that waits for it was not late.
        for data, _ in self.waiting_in(self._heartbeats):
            self._heartbeats.callback(data)
        self._update()
        self._faults.advance()

    def _update(self) -> None:
        self._updated_ns = self._now_ns()
        self.poll()
        self._command()

    def _command(self) -> None:
        with self._faults.right_of_way:
            now_ns, commands = self._fresh_commands()
            for controllers, command in zip(self._controllers, commands, strict=False):
                controllers.send(command)
        for trajectory in filter(None, (command.trajectory for command in commands)):
            message = standard.joint_trajectory(names.COMMANDED_TRAJECTORY, now_ns, trajectory)
            self._publish(self._commanded, message)
        for controllers, limb in zip(self._controllers, self._supervisor.limbs, strict=False):
            controllers.update_gripper(self._supervisor.state)
            limb.gripper_problem = controllers.gripper_problem
        self._publish_status(now_ns)

    def _fresh_commands(self) -> tuple[int, list[Command]]:
        """Plan again if this process was held up while it planned."""
        for attempt in range(_REPLANS + 1):
            now_ns = self._now_ns()
            commands = self._supervisor.update(now_ns)
            if attempt == _REPLANS or self._now_ns() - now_ns < _STALE_PLAN_NS:
                break
            for limb in self._supervisor.limbs:
                limb.withdraw()
            self.poll()
        return now_ns, commands

    def _publish_status(self, now_ns: int) -> None:
        status = self._supervisor.status()
        if status.tare is not None and (self._status is None or status.tare != self._status.tare):
            self._publish(
                self._offsets, standard.wrench(names.FORCE_OFFSET, now_ns, "", status.tare)
            )
        if str(status) != str(self._status):
            self._publish(self._states, standard.string(names.STATE, now_ns, str(status)))
            if status.state == "fault":
                self._faults.on_fault()
            if status.state in ("holding", "fault"):
                self.get_logger().warning(str(status))
            else:
                self.get_logger().info(str(status))
        if status != self._status or abs(now_ns - self._status_ns) >= _STATUS_REPEAT_NS:
            signed = status.model_copy(update={"sender": self._sender})
            self._statuses.publish(String(data=signed.model_dump_json()))
            self._status, self._status_ns = status, now_ns

    def _report(self) -> None:
        now_ns, limbs, status = self._now_ns(), self._supervisor.limbs, self._supervisor.status()
        problems = [str(status)] if status.reason and status.state != "running" else []
        problems += filter(None, (each.listener_problem for each in self._controllers))
        if self.config.dry_run and any(limb.needs_urdf for limb in limbs):
            problems.append("there is no URDF, so the workspace is not checked")
        streams = [report for limb in limbs for report in limb.sensors.reports(now_ns)]
        figures = self._seams.take_figures()
        self._diagnostics.publish("; ".join(problems), figures, streams, status.state == "fault")


def main() -> None:
    def body(stopped: Stopped) -> None:
        standard.prepare()
        node = MotionNode()
        sys.setswitchinterval(_SWITCH_INTERVAL_S)
        gc.freeze()  # a full collection of all that was imported would hold up a stop
        try:
            spin(node, node.config.executor, stopped)
        finally:
            node.brake_and_leave()

    run_node("motion_node", body)


if __name__ == "__main__":
    main()
