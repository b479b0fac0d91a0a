"""Runs one bag through the nodes' timeline, policy and motion code, on the bag's own clock."""

import random
from array import array
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from vla_ros.actions.action_space import ActionSpace
from vla_ros.config import Config
from vla_ros.errors import RecordingError
from vla_ros.evaluation.chunk_scorer import ChunkScorer
from vla_ros.evaluation.control_loop import ControlLoop
from vla_ros.evaluation.decision_log import DecisionLog
from vla_ros.evaluation.grippers import scored_grippers
from vla_ros.evaluation.operator import Operator
from vla_ros.evaluation.results import SKIPPED, BagResult
from vla_ros.evaluation.tracer import Tracer
from vla_ros.inference.chunker import ensemble_coefficient
from vla_ros.inference.policy_loop import Inference, PolicyLoop, Request
from vla_ros.messages.standard import STRING, Message
from vla_ros.messages.status import MotionStatus
from vla_ros.policies import Policy
from vla_ros.recordings.bags import Bag
from vla_ros.recordings.outcomes import USUAL_OUTCOMES, outcome_of
from vla_ros.recordings.playback import Playback
from vla_ros.recordings.recorded_robot import open_recorded_robot
from vla_ros.timeline import Timeline

# Of a longer silence only the end is stepped through. Every timeout has run out by then.
_MAX_SILENCE_NS = 120_000_000_000
# Progress is told once for this much of the bag's time.
_PROGRESS_PERIOD_NS = 200_000_000
# A timeout that no recording reaches.
_NEVER_S = 1e12
# Larger than the images of one decision; see `evaluate_bag`.
_HEAP_HINT_BYTES = 24 << 20


@dataclass(frozen=True)
class Conditions:
    """How an evaluation differs from the recording.

    Attributes:
        instruction: Replaces the bag's, unless it is empty.
        delay_ns: How long each inference counts as taking.
        frame_loss: The share of each camera's frames to drop, from 0 to 1.
        seed: For that loss, and for a policy that samples.
        action_offset: A frame's action was recorded this many frames later, as in training.
    """

    instruction: str = ""
    delay_ns: int = 0
    frame_loss: float = 0.0
    seed: int = 0
    action_offset: int = 0


def evaluate_bag(
    path: Path,
    policy: Policy,
    config: Config,
    conditions: Conditions,
    on_progress: Callable[[float], None] = lambda share: None,
) -> BagResult:
    """Replay a bag through the policy and motion, and score each decision against the recording.

    Args:
        path: The bag.
        policy: With its contract bound to `config`.
        config: The robot that was recorded.
        conditions: What to change about the recording.
        on_progress: Is told the share of the bag that has been read, from 0 to 1.

    Raises:
        RecordingError: The bag lacks an input, or holds no decision that can be scored.
    """
    # glibc keeps as much freed memory as twice the largest block that it has seen freed. Without
    # this it hands images' memory back to the kernel, and faults it in again for the next ones.
    bytes(_HEAP_HINT_BYTES)
    with open_recorded_robot(path, config) as (bag, config):
        recorded = {topic.name for topic in bag.topics if topic.count}
        read = {sensor.name for sensor in policy.contract.all_sensors}
        for key, force in config.force_sensors.items():
            if key not in read and force.topic not in recorded:
                bag.warnings.append(f"no message on {force.topic}, so {key} is not checked")
                config = config.model_copy(update={key: None})
        return _Run(bag, policy, config, conditions).run(on_progress)


def _offline(config: Config) -> Config:
    """An episode lasts as long as it was recorded for, so a timeout says nothing of a policy."""
    motion = config.motion.model_copy(update={"max_episode_s": _NEVER_S})
    return config.model_copy(update={"dry_run": True, "motion": motion})


class _BagLoop(ControlLoop):
    """The control loop over a recording. Each request goes through `infer`, which scores it."""

    def __init__(
        self,
        policy_loop: PolicyLoop,
        config: Config,
        delay_ns: int,
        infer: Callable[[Request, int], Inference],
    ) -> None:
        super().__init__(policy_loop, _offline(config), delay_ns)
        self._scored_inference = infer

    def _infer(self, request: Request, done_ns: int) -> Inference:
        return self._scored_inference(request, done_ns)

    def _report(self, status: MotionStatus) -> None:
        # Live, motion tares and the timeline follows. Here the bag says what the tare was.
        for arm in self.supervisor.arms:
            arm.sensors.tare = self.timeline.tares.get(arm.setup.force_name, arm.sensors.tare)
        super()._report(status.model_copy(update={"tares": {}}))


class _Run:
    def __init__(self, bag: Bag, policy: Policy, config: Config, conditions: Conditions) -> None:
        self._bag, self._config, self._conditions = bag, config, conditions
        self._timeline = timeline = Timeline(policy.contract, config)
        self._space = space = ActionSpace(policy.contract, config)
        policy_loop = PolicyLoop(policy, timeline, config, arm_follows=False)
        self._loop = _BagLoop(policy_loop, config, conditions.delay_ns, self._infer)
        joints = [name for name in config.joints if name in space.joints]
        self._playback = Playback(bag, timeline, config, joints, conditions.instruction)
        self._playback.listen(self._loop.supervisor.inputs())
        self._arm = [joints.index(name) for arm in config.arms for name in arm.joints]
        self._log = DecisionLog(policy, space, joints, self._arm, conditions.seed)
        offset_ns = conditions.action_offset * policy.contract.frame_period_ns
        ahead_ns = space.times_ns + offset_ns
        self._scorer = ChunkScorer(policy_loop, self._log, self._playback, ahead_ns)
        self._operator = Operator(self._loop.supervisor, self._playback)
        self._tracer = Tracer(
            self._loop.supervisor, config, self._playback, bag.start_ns, offset_ns
        )
        self._cameras = timeline.cameras
        self._frames_ns = {topic: array("q") for topic in self._cameras}
        self._injected: Counter[str] = Counter()
        self._lost: Counter[str] = Counter()
        self._skipped = 0
        self._problem = ""

    def run(self, on_progress: Callable[[float], None]) -> BagResult:
        bag, loop, progress_ns = self._bag, self._loop, 0
        for message in self._playback.messages():
            now_ns = message.time_ns
            while (due_ns := loop.next_timer_ns) < now_ns:
                self._tick(max(due_ns, now_ns - _MAX_SILENCE_NS, bag.start_ns))
            if message.topic in self._cameras:
                self._feed_frame(message)
            else:
                self._playback.feed(message)
            self._tick(now_ns)
            if message.type == STRING:
                self._operator.act(self._timeline.instruction, now_ns)
            if now_ns >= progress_ns:
                on_progress((now_ns - bag.start_ns) / max(bag.end_ns - bag.start_ns, 1))
                progress_ns = now_ns + _PROGRESS_PERIOD_NS
        self._scorer.score(None)
        self._tracer.score(None)
        return self._result()

    def _feed_frame(self, message: Message) -> None:
        loss, topic = self._conditions.frame_loss, message.topic
        seed = f"{self._conditions.seed}{topic}{message.time_ns}"
        if loss and random.Random(seed).random() < loss:
            self._injected[topic] += 1
            return
        self._playback.feed(message)
        self._frames_ns[topic].extend(self._cameras[topic].times[-1:])

    def _tick(self, now_ns: int) -> None:
        commands = self._loop.tick(now_ns)
        if (skipped := self._loop.policy_loop.scheduler.skipped) > self._skipped:
            if self._playback.episode_at(now_ns) is not None:  # no other would have been scored
                self._lost[SKIPPED] += skipped - self._skipped
            self._skipped = skipped
        if commands is not None:
            self._tracer.note(commands, now_ns)
            self._scorer.score(now_ns)
            self._tracer.score(now_ns)
            self._operator.act(self._timeline.instruction, now_ns)

    def _infer(self, request: Request, done_ns: int) -> Inference:
        inference = self._scorer.infer(request, done_ns)
        if inference.failure:
            self._problem = inference.failure
            self._lost[f"decisions with no chunk: {inference.failure}"] += 1
        return inference

    def _result(self) -> BagResult:
        bag, decisions, targets = self._bag, self._log.decisions(), self._playback.targets
        if not self._timeline.instruction.strip() and not len(decisions.stamp_ns):
            raise RecordingError("it holds no instruction. Give one with --instruction.")
        if not np.isfinite(decisions.recorded).any():
            why = self._problem or self._operator.refusal or self._timeline.problem(bag.end_ns)
            why = why or "it is too short"
            raise RecordingError(f"no decision can be scored: {why}.")
        return BagResult(
            path=str(bag.path),
            start_ns=bag.start_ns,
            duration_s=(bag.end_ns - bag.start_ns) / 1e9,
            instruction=self._timeline.instruction,
            truth=self._truth(),
            label_notes=self._playback.label_notes(),
            joints=targets.names,
            arm=self._arm,
            continuous=self._scorer.continuous,
            grippers=scored_grippers(self._config, targets.names),
            steps_ns=self._space.times_ns,
            decisions=decisions,
            trace=self._tracer.trace(),
            states=self._tracer.states,
            lost=self._losses(),
            moments=self._log.moments(),
            warnings=[
                *bag.warnings,
                *self._playback.label_warnings(),
                *self._operator.warnings(),
                *self._unchecked(),
                *self._poor_examples(),
            ],
            temporal_ensemble=ensemble_coefficient(self._timeline.contract, self._config),
            motion_ran=True,
        )

    def _truth(self) -> str:
        targets = self._playback.targets
        arm = [targets.names[column] for column in self._arm]
        lacking = [name for name in targets.names if not targets.commanded(name)]
        measured = [name for name in lacking if name in arm]
        truth = "joint states" if measured == arm else "commands"
        if measured and measured != arm:
            truth += f", and joint states for {', '.join(measured)}"
        if recovered := [name for name in lacking if name not in arm]:
            truth += f", with the commands of {', '.join(recovered)} inferred"
        return truth

    def _unchecked(self) -> Iterator[str]:
        """Say what would have acted on a robot, and is not in the figures."""
        yield from filter(None, (arm.sensors.payload_problem for arm in self._loop.supervisor.arms))
        guard = self._loop.supervisor.collisions
        if any(arm.needs_urdf for arm in self._loop.supervisor.arms):
            yield "the workspace is not checked: name the URDF's file in the config"
        if guard.checker is not None or self._config.collisions.needs_shapes:
            yield from (f"collisions: {text}" for text in guard.warnings)
        ensembled = ensemble_coefficient(self._timeline.contract, self._config) is not None
        if ensembled and self._operator.warnings():
            yield "chunks are ensembled only while motion runs, so the others are scored alone"
        limit_s = self._config.motion.max_episode_s
        longest_s = max(end - start for start, end in self._playback.episodes) / 1e9
        if self._playback.marked and longest_s > limit_s:
            yield (
                f"an episode lasts {longest_s:.1f} s, and on a robot motion.max_episode_s "
                f"({limit_s:g}) would end it"
            )

    def _poor_examples(self) -> Iterator[str]:
        """Name the failed episodes. A fault's bag is given on purpose, to see what happened."""
        outcomes = {outcome_of(text) for text in self._playback.outcomes}
        for outcome in sorted(outcomes - {*USUAL_OUTCOMES.names, "faulted"}):
            yield f"an episode's outcome is {outcome}: it is scored, though `train` leaves it out"

    def _losses(self) -> dict[str, int]:
        lost = self._lost.copy()
        for topic, series in self._cameras.items():
            missing = _missing(np.unique(self._frames_ns[topic])) - self._injected[topic]
            lost[f"frames of {topic} missing from the bag"] = missing
            lost[f"frames of {topic} dropped on request"] = self._injected[topic]
            for why, count in series.drops.items():
                lost[f"frames of {topic} unusable: {why}"] = count
        lost.update({f"decisions refused: {why}": n for why, n in self._timeline.refusals.items()})
        return dict(+lost)


def _missing(times_ns: NDArray[np.int64]) -> int:
    """Count the frames that would fill a stream's gaps at its usual rate."""
    intervals = np.diff(times_ns)
    if not len(intervals):
        return 0
    return int(np.maximum(np.floor(intervals / np.median(intervals) + 0.25) - 1, 0).sum())
