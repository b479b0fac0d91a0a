"""planner_node: cameras in, a slow decision out."""

import time
from concurrent.futures import Future, ThreadPoolExecutor

from std_msgs.msg import String

from vla_ros import names
from vla_ros.config import to_ns
from vla_ros.config.planner import INSTRUCTION, PlannerSettings
from vla_ros.errors import ConfigError, InputError, VlaRosError
from vla_ros.messages.status import Heartbeat, MotionStatus, PlanDetails
from vla_ros.motion.guidance import doubt
from vla_ros.motion.interlocks import RIVAL_PLANNER
from vla_ros.nodes.common import diagnostics
from vla_ros.nodes.common.heartbeats import Heartbeats
from vla_ros.nodes.common.parameters import read_platform
from vla_ros.nodes.common.polling import PollingNode
from vla_ros.nodes.common.runtime import clock_of, every, every_real
from vla_ros.nodes.common.synchronizer import Synchronizer
from vla_ros.nodes.planner.values import Value
from vla_ros.planner.planner import load_planner
from vla_ros.planner.tuned import find_vlm, read_tuned
from vla_ros.planner.views import views_timeline
from vla_ros.timeline import Snapshot

# How often a finished decision is looked for, and the next one begun.
_STEP_S = 0.02
_HEARTBEAT_S = 0.1
# Another planner_node counts as running for this long after its last heartbeat.
_RIVAL_LASTS_S = 1.0
# Of the process, so that the control loop gets the CPU first.
NICENESS = 10


class PlannerNode(PollingNode):
    """The model runs on a worker, which shares nothing with the callbacks but its future."""

    def __init__(self) -> None:
        super().__init__("planner_node", automatically_declare_parameters_from_overrides=True)
        self.config = config = read_platform(self)
        self._settings = settings = _runnable(config.planner_settings())
        self._now_ns = clock_of(self)
        self._task = config.instruction
        self._task_from_motion: str | None = None
        self._newest: Snapshot | None = None
        self._inference: Future[PlanDetails] | None = None
        self._last: PlanDetails | None = None
        self._started_ns = self._decisions = self._latency_ns = 0
        self._published_plan = self._missing_input = self._failure = ""

        self._plans = self.create_publisher(String, names.PLAN, 10)
        self._details = self.create_publisher(String, names.PLAN_DETAILS, 10)
        self._heartbeats = Heartbeats(self, names.PLANNER_HEARTBEAT)
        self._rival_until_s = 0.0
        self.create_subscription(String, names.PLANNER_HEARTBEAT, self._on_any_heartbeat, 10)
        self._diagnostics = diagnostics.Diagnostics(self)
        self._values = {name: Value(self, stream) for name, stream in settings.values.items()}
        if INSTRUCTION in settings.blanks:
            self.create_subscription(String, names.INSTRUCTION, self._on_instruction, 10)
            self.create_subscription(String, names.MOTION_STATUS, self._on_status, 1)

        self.get_logger().info(f"Loading the {settings.kind} planner")
        with self._diagnostics.warming("loading the model"):
            _check_calibration(settings)
            self._planner = load_planner(settings)
        self.get_logger().info("The planner is loaded")
        self._worker = ThreadPoolExecutor(1, "planner")
        self._views = Synchronizer(self, views_timeline(config, settings), config, self._offer)
        every_real(self, _HEARTBEAT_S, lambda: self._heartbeats.send(Heartbeat()))
        every(self, _STEP_S, self._step)
        every(self, diagnostics.PERIOD_S, self._report)

    def withdraw(self) -> None:
        self._plans.publish(String())

    def _offer(self, snapshot: Snapshot) -> None:
        self._newest = snapshot

    def _on_any_heartbeat(self, message: String) -> None:
        """A vehicle has no motion_node to notice two planners, so each withholds its decisions."""
        if self._heartbeats.sender not in message.data:
            self._rival_until_s = time.monotonic() + _RIVAL_LASTS_S

    @property
    def _rival(self) -> str:
        return RIVAL_PLANNER.text if time.monotonic() < self._rival_until_s else ""

    def _on_instruction(self, message: String) -> None:
        self._task = message.data

    def _on_status(self, message: String) -> None:
        """motion_node knows of an instruction that this node came too late for, or missed."""
        instruction = MotionStatus.model_validate_json(message.data).instruction
        if instruction is not None and instruction != self._task_from_motion:
            self._task = self._task_from_motion = instruction

    def _step(self) -> None:
        self._views.advance()
        now_ns = self._now_ns()
        if self._inference is not None and self._inference.done():
            finished, self._inference = self._inference, None
            self._finish(finished, now_ns)
        if self._published_plan and self._doubt(now_ns):
            self._announce("")
        if self._inference is None and abs(now_ns - self._started_ns) >= to_ns(
            self._settings.period_s
        ):
            self._start(now_ns)

    def _start(self, now_ns: int) -> None:
        snapshot, self._newest = self._newest, None
        self._missing_input = self._rival or self._views.timeline.problem(now_ns) or ""
        if self._missing_input:
            return
        try:
            values = self._read_values()
        except InputError as error:
            self._missing_input = str(error)
            return
        if snapshot is not None:
            self._started_ns = now_ns
            self._inference = self._worker.submit(self._decide, snapshot, values)

    def _read_values(self) -> dict[str, str]:
        values = {name: value.read() for name, value in self._values.items()}
        if INSTRUCTION in self._settings.blanks:
            values[INSTRUCTION] = self._task
            if not values[INSTRUCTION].strip():
                topic = self.resolve_topic_name(names.INSTRUCTION)
                raise InputError(f"no instruction yet; publish one on {topic}")
        return values

    def _decide(self, snapshot: Snapshot, values: dict[str, str]) -> PlanDetails:
        images = [history[-1] for history in snapshot.observation().images.values()]
        answer = self._planner.decide(images, values)
        return PlanDetails(
            stamp_ns=snapshot.stamp_ns,
            text=", ".join(answer.decision.values()) or answer.text,
            decision=answer.decision,
            probability=answer.probability,
            values=values,
        )

    def _finish(self, finished: "Future[PlanDetails]", now_ns: int) -> None:
        if (error := finished.exception()) is not None:
            known = isinstance(error, VlaRosError)
            failure = str(error) if known else f"the model failed: {error!r}"
            if failure != self._failure:
                self.get_logger().error(failure)
            self._failure = failure
            return
        if self._rival:
            return
        self._last = details = finished.result()
        self._failure, self._latency_ns = "", now_ns - details.stamp_ns
        self._decisions += 1
        self._details.publish(String(data=details.model_dump_json()))
        self._announce("" if self._doubt(now_ns) else details.text)

    def _doubt(self, now_ns: int) -> str:
        return self._rival or doubt(self._last, self._settings, now_ns, self._task)

    def _announce(self, text: str) -> None:
        self._plans.publish(String(data=text))
        if text != self._published_plan:
            self.get_logger().info(text or self._doubt(self._now_ns()))
        self._published_plan = text

    def _report(self) -> None:
        now_ns = self._now_ns()
        figures: dict[str, float] = {"decisions": self._decisions}
        if self._last is not None:
            figures |= {"latency_ms": self._latency_ns / 1e6, "probability": self._last.probability}
        problem = self._failure or self._missing_input or self._doubt(now_ns)
        streams = self._views.timeline.reports(now_ns)
        self._diagnostics.publish(problem, figures, streams, bool(self._failure))
        if not self._published_plan:
            self._announce("")
        if self._missing_input:
            self.get_logger().warning(
                f"Not deciding: {self._missing_input}", throttle_duration_sec=30
            )


def _check_calibration(settings: PlannerSettings) -> None:
    """Refuse to ask a fine-tuned checkpoint anything but what it was calibrated for."""
    if settings.kind != "vlm" or not settings.checkpoint:
        return
    tuned = read_tuned(find_vlm(settings.checkpoint)[0])
    if tuned and (differences := list(tuned.differences(tuned.completed(settings)))):
        raise ConfigError(
            " ".join(f"planner.{each}" for each in differences)
            + " So planner.min_probability would mean nothing. Use the checkpoint's settings, or "
            "run `vla-ros tune` with these."
        )


def _runnable(settings: PlannerSettings) -> PlannerSettings:
    if settings.kind == "vlm" and not settings.question:
        raise ConfigError("planner.question is not set.")
    for name in sorted(settings.blanks - {INSTRUCTION, *settings.values}):
        raise ConfigError(f"The question needs '{name}'. Set planner.values.{name}.topic.")
    return settings
