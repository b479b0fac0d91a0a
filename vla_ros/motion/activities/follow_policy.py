"""The arms follow the policy's chunks, and hold while something is wrong."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from vla_ros.config import Config, to_ns
from vla_ros.errors import MessageError
from vla_ros.messages.trajectory import Trajectory
from vla_ros.motion import arm_checks
from vla_ros.motion.activities.activity import Activity, Outcome, Result
from vla_ros.motion.arm_commander import ArmCommander
from vla_ros.motion.chunks import malformed, steps_of
from vla_ros.motion.collisions import collision
from vla_ros.motion.problems import Kind, Problem, Severity, first
from vla_ros.motion.situation import Situation
from vla_ros.motion.splicer import Steps

# How long a stop may wait before it is sent: for the next update, and then for the plan before it
# to be confirmed. That is four updates.
_STOP_WAITS_NS = 80_000_000
# An arm that is asked to go this far may get out of the other's way.
_MAKES_ROOM_RAD = 0.02


@dataclass(frozen=True)
class ChunkVerdict:
    """Whether the arms follow a chunk, or the fault that it has caused. Often it is neither."""

    followed: bool = False
    fault: Problem | None = None


class FollowPolicy(Activity):
    """running ⇄ holding. A hold resumes by itself, and becomes a fault if it lasts."""

    moves_gripper = True

    def __init__(self, situation: Situation, config: Config, now_ns: int) -> None:
        super().__init__(now_ns)
        self._situation = situation
        self._arms = situation.arms
        self._config = config
        self._max_age_ns = to_ns(config.motion.max_observation_age_s)
        self._elapsed_ns = 0
        self._speed = situation.planner.speed
        # It stands until a good chunk comes.
        self._chunk_problem: Problem | None = None
        self._arms.take_tare()
        self._arms.begin_activity()

    @property
    def name(self) -> str:
        return self.state

    def advance(self, elapsed_ns: int) -> None:
        self._elapsed_ns += elapsed_ns

    def on_chunk(self, chunk: Trajectory, now_ns: int) -> ChunkVerdict:
        """Check a chunk and, if it is fresh and safe, splice it onto the motion under way.

        Args:
            chunk: Absolute joint targets, stamped with the time of their observation.
            now_ns: The time on ROS's clock.
        """
        try:
            steps_by_arm = steps_of(chunk, self._config)
        except MessageError as error:
            return ChunkVerdict(fault=malformed(error))
        if self.busy or chunk.stamp_ns < self.fresh_after_ns:
            return ChunkVerdict()
        age_ns = now_ns - chunk.stamp_ns
        if abs(age_ns) > self._max_age_ns:
            self._chunk_problem = Problem(
                Kind.CHUNK,
                f"a chunk came {age_ns / 1e9:.1f} s after its observation; "
                f"motion.max_observation_age_s is {self._max_age_ns / 1e9:g}",
            )
            return ChunkVerdict()
        pairs = [
            (arm, arm.in_own_turns(steps))
            for arm, steps in zip(self._arms, steps_by_arm, strict=True)
        ]
        if far := first(arm_checks.first_step_problem(arm, steps, age_ns) for arm, steps in pairs):
            return ChunkVerdict(fault=far)
        # If nothing has moved since the observation, no step has been missed.
        missed_ns = None if self._arms.at_rest(max(age_ns, 0)) else age_ns
        self._chunk_problem = first(
            arm_checks.chunk_problem(arm, steps, missed_ns or 0) for arm, steps in pairs
        ) or self._still_blocked(pairs)
        all_overdue = chunk.times_ns[-1] <= (missed_ns or 0)
        if self._chunk_problem or self.state == "holding" or all_overdue:
            return ChunkVerdict()
        self.fresh_after_ns = chunk.stamp_ns + 1
        self.busy = self._situation.policy.mode == "synchronous"
        for arm, steps in pairs:
            arm.follow(steps, missed_ns, self._situation.policy.offsets)
        return ChunkVerdict(followed=True)

    def look_again(self, now_ns: int) -> None:
        """Brake, and wait for a chunk that is observed from now on."""
        self.fresh_after_ns = now_ns
        for arm in self._arms:
            arm.sender.brake()

    def update(self, interruption: Problem | None, now_ns: int) -> Outcome | None:
        limit_s = self._config.motion.max_episode_s
        if interruption:
            if interruption.kind is Kind.COLLISION:
                self._chunk_problem = interruption
            self.interrupt(interruption, now_ns)
        elif self._elapsed_ns > to_ns(limit_s):
            text = f"the episode is over motion.max_episode_s ({limit_s:g})"
            return Outcome(Result.TIMED_OUT, Problem(Kind.TIMEOUT, text, Severity.FAULT))
        elif self.state == "running":
            if problem := self._situation.why_not_follow(now_ns) or self._chunk_problem:
                self.interrupt(problem, now_ns)
        elif outcome := self._resume_if_well(now_ns):
            return outcome
        self._brake_for_silence(now_ns)
        self._follow_speed(now_ns)
        return None

    def interrupt(self, problem: Problem, now_ns: int) -> None:
        """Hold the arms. The policy goes on by itself once `problem` has passed."""
        self.state, self.reason = "holding", problem.text
        self._note_change(now_ns)
        self._arms.hold()

    def after_commands(self, now_ns: int) -> None:
        if self.busy and self._arms.at_rest():  # a synchronous chunk is over
            self.busy, self.fresh_after_ns = False, now_ns

    def _still_blocked(self, pairs: Sequence[tuple[ArmCommander, Steps]]) -> Problem | None:
        """After a hold for a collision, say if these steps cannot be begun either."""
        if self._chunk_problem is None or self._chunk_problem.kind is not Kind.COLLISION:
            return None
        found = [arm.sender.obstacle_to(steps) for arm, steps in pairs]
        makes_room = any(
            approach is None and np.abs(steps.arm - arm.commanded).max() > _MAKES_ROOM_RAD
            for approach, (arm, steps) in zip(found, pairs, strict=True)
        )
        for approach in filter(None, found):
            if not (approach.between_arms and makes_room):
                return collision("the policy", approach)
        return None

    def _resume_if_well(self, now_ns: int) -> Outcome | None:
        problem = (
            self._situation.why_not_follow(now_ns)
            or first(map(arm_checks.why_not_ready, self._arms))
            or self._chunk_problem
        )
        limit_s = self._config.motion.max_hold_s
        if problem is None:
            self._arms.resume()
            self.state, self.reason = "running", ""
            self._note_change(now_ns)
        elif now_ns - self.since_ns > to_ns(limit_s):
            return Outcome(Result.FAULTED, problem.as_fault(f"held for over {limit_s:g} s: "))
        else:
            self.reason = problem.text
        return None

    def _note_change(self, now_ns: int) -> None:
        self.since_ns = self.fresh_after_ns = now_ns
        self.busy = False

    def _brake_for_silence(self, now_ns: int) -> None:
        """Be at rest one horizon after policy_node's death. A fast arm cannot await the timeout.

        That is no hold yet: if the heartbeat was only late, the next chunk is followed.
        """
        left_ns = self._situation.policy.time_to_rest_ns(now_ns)
        if left_ns is None:
            return
        if self.state == "holding" or not all(
            arm.sender.could_rest(_STOP_WAITS_NS, left_ns) for arm in self._arms
        ):
            for arm in self._arms:
                arm.sender.brake_within(left_ns)

    def _follow_speed(self, now_ns: int) -> None:
        """A synchronous chunk would run to its end at the old pace, so the policy looks again."""
        before, self._speed = self._speed, self._situation.planner.speed
        if self._speed < before and self._situation.policy.mode == "synchronous":
            self.look_again(now_ns)
