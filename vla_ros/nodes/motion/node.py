"""motion_node: action chunks in, controller commands out. It never imports torch."""

import time
from collections.abc import Callable
from functools import partial
from typing import Any
from uuid import uuid4

from geometry_msgs.msg import WrenchStamped
from pydantic import ValidationError
from rclpy.qos import QoSProfile, ReliabilityPolicy
from rclpy.serialization import deserialize_message
from std_msgs.msg import Float64, String
from std_srvs.srv import Trigger
from trajectory_msgs.msg import JointTrajectory

from vla_ros import names
from vla_ros.diagnostics.seams import Seams
from vla_ros.errors import ConfigError, MessageError
from vla_ros.messages import standard
from vla_ros.messages.inputs import merged
from vla_ros.messages.standard import Message
from vla_ros.messages.status import Heartbeat, MotionStatus, PlanDetails, offset_topic
from vla_ros.messages.trajectory import Trajectory
from vla_ros.motion import interlocks
from vla_ros.motion.controller.output import Sending
from vla_ros.motion.controller.state import ControllerState
from vla_ros.motion.plan_sender import Command
from vla_ros.motion.supervisor import UPDATE_PERIOD_NS, RefusedError, Supervisor
from vla_ros.nodes.common import diagnostics
from vla_ros.nodes.common.fault_recording import FaultRecorder
from vla_ros.nodes.common.job_control import JobControl
from vla_ros.nodes.common.middleware import uses_shared_memory
from vla_ros.nodes.common.parameters import read_config
from vla_ros.nodes.common.polling import PollingNode
from vla_ros.nodes.common.runtime import SteppedClock, Stopped, every, latched
from vla_ros.nodes.common.subscriptions import Subscriptions
from vla_ros.nodes.motion import remembered_grasps
from vla_ros.nodes.motion.controller_managers import ControllerManagers
from vla_ros.nodes.motion.controller_watch import ControllerWatch
from vla_ros.nodes.motion.controllers import Controllers
from vla_ros.nodes.motion.halt import Halt
from vla_ros.nodes.motion.markers import Markers
from vla_ros.nodes.motion.planning_scene import PlanningSceneWatch
from vla_ros.nodes.motion.remembered_zeros import RememberedZeros
from vla_ros.nodes.motion.replies import Replies
from vla_ros.schema import explain

# An unchanged status is repeated, for a restarted policy_node and for a second motion_node.
_STATUS_REPEAT_NS = 200_000_000
# How often a command is planned again, when this process was too slow to send it in time.
_REPLANS = 3
# The speed scaling may come at 500 Hz, and a dip between two updates counts.
_SCALING_DEPTH = 50
# The time that DDS is given to deliver the last command, before the process ends.
_FLUSH_S = 0.05
# A freeze is a fault once it outlasts a hold, but no sooner than this.
_LEAST_FREEZE_S = 2.0
_SHARED_MEMORY = (
    "Your Fast DDS settings keep this node on shared memory, where a frozen subscriber can block "
    "it, and so a force stop. Start it without them, or with FASTDDS_BUILTIN_TRANSPORTS=UDPv4"
)
# How long the thread that writes a fault bag may keep this one waiting. Python's default is 5 ms.
SWITCH_INTERVAL_S = 0.0001


class MotionNode(PollingNode):
    """`stopped` says whether the process has been told to end."""

    def __init__(self, stopped: Stopped = lambda: False) -> None:
        super().__init__("motion_node", automatically_declare_parameters_from_overrides=True)
        self.config = config = read_config(self)
        self._supervisor = supervisor = Supervisor(config, self._deliver)
        self._now_ns = SteppedClock(self, supervisor.on_clock_step)
        self._status: MotionStatus | None = None
        self._status_ns = 0
        self._sender = uuid4().hex
        self._last_attempt = self._missed_deadline = False

        self._zeros = RememberedZeros(supervisor.arms, self.context.get_domain_id(), config.sim)
        self._grasps = remembered_grasps.RememberedGrasps(
            supervisor.arms, self.context.get_domain_id()
        )
        self._faults = FaultRecorder(self, config)
        self._controllers: list[Controllers] = []
        self._watches: list[ControllerWatch] = []
        if not config.dry_run:
            self._connect()
        self._commanded = self.create_publisher(JointTrajectory, names.COMMANDED_TRAJECTORY, 10)
        self._states = self.create_publisher(String, names.STATE, latched())
        self._offsets = {
            name: self.create_publisher(WrenchStamped, offset_topic(name), latched())
            for name in (setup.force_name for setup in config.robot)
        }
        self._statuses = self.create_publisher(String, names.MOTION_STATUS, 10)
        self._diagnostics = diagnostics.Diagnostics(self)
        self._seams = Seams(config)

        self._warned: set[str] = set()
        Markers(self, config, supervisor)
        PlanningSceneWatch(self, config, supervisor.collisions)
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
        self._replies, self._stopped = Replies(self), stopped
        self._job = JobControl(max(config.motion.max_hold_s, _LEAST_FREEZE_S))
        every(self, UPDATE_PERIOD_NS / 1e9, self._on_timer)
        every(self, diagnostics.PERIOD_S, self._report)
        every(self, diagnostics.PERIOD_S, self._forget_zeros)
        if any(setup.shares_controller for setup in config.robot):
            every(self, remembered_grasps.PERIOD_S, self._grasps.save)
        if config.dry_run:
            self.get_logger().warning(config.dry_run_notice)
        elif uses_shared_memory():
            self.get_logger().warning(_SHARED_MEMORY)

    def brake_and_leave(self) -> None:
        """A forward controller needs all of the braking, and a stop may have to be sent again."""
        self._supervisor.stop(self._now_ns())
        end_s = time.monotonic() + 2 * self.config.motion.horizon_s
        self._update()
        while self._supervisor.sending and time.monotonic() < end_s:
            time.sleep(UPDATE_PERIOD_NS / 1e9)
            self._update()
        time.sleep(_FLUSH_S)
        self._forget_zeros()
        for controllers in self._controllers:
            controllers.close()
        self._grasps.close()
        self._faults.close()

    def _connect(self) -> None:
        managers = ControllerManagers(self)
        for index, setup in enumerate(self.config.robot):
            if setup.arm.urdf:
                setup.arm.own_urdf()  # a config opens without this file, but no arm moves without
            output = self._supervisor.arms[index].output
            on_other = partial(self._on_other_command, index)
            self._controllers.append(Controllers(self, setup, output, self._faults.keep, on_other))
            on_state = partial(self._on_controller_state, index)
            connected = self._controllers[index].is_connected
            self._watches.append(
                ControllerWatch(self, setup, managers, on_state, connected, self._faults.keep)
            )

    def _listen(self) -> None:
        config, supervisor = self.config, self._supervisor
        # Joints can wait for the next update. Force cannot.
        inputs = supervisor.inputs()
        # policy_node adds a gripper's own topic to a fault bag.
        inputs = merged([self._faults.tap(inputs, inputs.keys()), supervisor.gripper_inputs()])
        Subscriptions(self, inputs, config.joint_states.values(), self._after_sample)
        self._subscribe(JointTrajectory, names.ACTION_CHUNK, self._on_chunk, 10, raw=True)
        self._heartbeats = self._subscribe(String, names.HEARTBEAT, self._on_heartbeat, 10)
        self._subscribe(String, names.INSTRUCTION, self._on_instruction, 10)
        if config.planner:
            self._subscribe(String, names.PLAN_DETAILS, self._on_plan, 10)
            self.create_subscription(String, names.PLANNER_HEARTBEAT, self._on_planner_beat, 10)
        Halt(self, self._subscribe, self._on_halt)
        self.create_subscription(String, names.MOTION_STATUS, self._on_any_status, 10, raw=True)
        for index, arm in enumerate(config.arms):
            if topic := arm.speed_scaling_topic:
                on_scaling = partial(self._on_speed_scaling, index)
                qos = QoSProfile(depth=_SCALING_DEPTH, reliability=ReliabilityPolicy.BEST_EFFORT)
                self.polled += (self._subscribe(Float64, topic, on_scaling, qos),)
        if not all(arm.urdf for arm in config.arms):
            self.create_subscription(String, names.ROBOT_DESCRIPTION, self._on_urdf, latched(10))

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
        self._catch_up()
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

    def _on_planner_beat(self, message: String) -> None:
        heartbeat = Heartbeat.model_validate_json(message.data)
        self._supervisor.on_planner_heartbeat(heartbeat, self._now_ns())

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

    def _on_controller_state(self, arm: int, state: ControllerState) -> None:
        self._supervisor.on_controller_state(arm, state, self._now_ns())

    def _on_other_command(self, arm: int, grip: float | None) -> None:
        self._supervisor.on_other_command(arm, self._now_ns(), grip)

    def _on_urdf(self, message: String) -> None:
        self._supervisor.on_urdf(message.data)
        for arm in self._supervisor.arms:
            arm.published_urdfs.add(message.data)
            if arm.needs_urdf:
                try:
                    arm.fence.load_urdf(message.data)
                except ConfigError as error:  # a gripper's driver may publish its own there too
                    arm.fence.urdf_error = str(error)
                    self.get_logger().warning(f"Ignoring a {names.ROBOT_DESCRIPTION}: {error}")

    def _serve(
        self, action: Callable[[int], None], _: Trigger.Request, response: Trigger.Response
    ) -> Trigger.Response:
        if not self._supervisor.active:
            for watch in self._watches:
                watch.look()
        self._catch_up()
        try:
            action(self._now_ns())
            self._remember_zeros()
            self._warn_of_unchecked()
        except RefusedError as error:
            response.message = str(error)
        else:
            self._update()
            response.success, response.message = True, str(self._status)
        if self.config.what_to_add or (self.config.dry_run and response.success):
            response.message += f" ({self.config.dry_run_notice})"
        return response

    def _warn_of_unchecked(self) -> None:
        """Say once, when the arms first move, what collision checking leaves out."""
        for text in self._supervisor.collisions.warnings if self._supervisor.active else ():
            if text not in self._warned:
                self._warned.add(text)
                self.get_logger().warning(f"Collisions: {text}")

    def _remember_zeros(self) -> None:
        """A request that moves the arm is undone, before any command, if they cannot be kept."""
        try:
            self._zeros.save()
        except RefusedError:
            if self._supervisor.active:
                self._supervisor.stop(self._now_ns())
                raise

    def _forget_zeros(self) -> None:
        if not (self._supervisor.active or self._supervisor.sending):
            self._zeros.forget_if_unloaded()

    def _on_timer(self) -> None:
        # If this process was held up, a heartbeat that waits for it was not late.
        for data, _ in self.waiting_in(self._heartbeats):
            self._heartbeats.callback(data)
        self._update()
        self._faults.advance()
        self._replies.retry()
        if not self._supervisor.active and not self._supervisor.sending:
            self._job.obey()

    def _update(self) -> None:
        self._catch_up()
        self._command()

    def _catch_up(self) -> None:
        """A plan may be sent only on the latest word of the controller and of other commanders."""
        for arm, watch in enumerate(self._watches):
            self._supervisor.on_controller_report(arm, watch.report(), self._now_ns())
        self.poll()
        if self._stopped():  # systemd and a closing terminal send SIGCONT too, which is no fault
            return
        if self._job.was_suspended():
            self._supervisor.fault(interlocks.SUSPENDED, self._now_ns())
        if self._job.parent_has_ended() and self._supervisor.active:
            self._supervisor.fault(interlocks.ORPHANED, self._now_ns())

    def _command(self) -> None:
        sent: list[Command] = []
        with self._faults.right_of_way:
            for attempt in range(_REPLANS + 1):
                now_ns = self._now_ns()
                self._last_attempt, self._missed_deadline = attempt == _REPLANS, False
                commands = self._supervisor.update(now_ns)
                for controllers, command in zip(self._controllers, commands, strict=False):
                    controllers.after_update(command)
                sent += commands
                if not self._missed_deadline:
                    break
                self._catch_up()
        for each in (command.arm for command in sent if command.arm and command.arm.is_new):
            message = standard.joint_trajectory(names.COMMANDED_TRAJECTORY, now_ns, each.trajectory)
            self._publish(self._commanded, message)
        for controllers, arm in zip(self._controllers, self._supervisor.arms, strict=False):
            controllers.update_gripper(self._supervisor.state)
            arm.gripper_problem = controllers.gripper_problem
        self._publish_status(now_ns)

    def _deliver(self, arm: int, sending: Sending) -> bool:
        """Publish a trajectory, unless this process was held up beyond its deadline."""
        late = sending.send_by_ns is not None and self._now_ns() > sending.send_by_ns
        # Even a late stop is better than none.
        if late and not (self._last_attempt and self._supervisor.state == "fault"):
            self._missed_deadline = True
            return False
        self._controllers[arm].send_trajectory(sending)
        return True

    def _publish_status(self, now_ns: int) -> None:
        status = self._supervisor.status()
        for name, tare in status.tares.items():
            if self._status is None or tare != self._status.tares.get(name):
                message = standard.wrench(offset_topic(name), now_ns, "", tare)
                self._publish(self._offsets[name], message)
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
        now_ns, arms, status = self._now_ns(), self._supervisor.arms, self._supervisor.status()
        problems = [str(status)] if status.reason and status.state != "running" else []
        if self.config.dry_run and any(arm.needs_urdf for arm in arms):
            problems.append("there is no URDF, so the workspace is not checked")
        if self._grasps.error:
            problems.append(self._grasps.error)
        streams = [report for arm in arms for report in arm.sensors.reports(now_ns)]
        figures = self._seams.take_figures()
        self._diagnostics.publish("; ".join(problems), figures, streams, status.state == "fault")
