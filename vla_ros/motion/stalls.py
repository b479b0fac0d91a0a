"""The stall rule: a joint that is pushed must move.

A policy whose actions are offsets from the measured state keeps its command near a blocked arm, or
near frozen joint states. So the tracking rule, which waits for the command to run away, never acts.

An error alone proves little: servos rest off their command under gravity and friction, and a
leader arm's recordings hold them against their stops. A joint has stalled if it is pushed, and the
chunks have asked it to go a whole tracking limit, of which it has made little. Chunks of one step
ask for no motion that can be seen, so a steady push counts too if the actions are offsets.
"""

from collections.abc import Sequence
from math import copysign

from vla_ros.config.arm import Arm
from vla_ros.motion.problems import Kind, Problem, Severity

# These are shares of a joint's max_tracking_error, with what they come to for its default.
# A joint that stays within 0.01 rad stands. That is several counts of a hobby servo's encoder.
_STANDING_SHARE = 1 / 15
# An error of 0.002 rad is a push, if the joint is a stiff one or the whole arm stands.
_LIGHT_PUSH_SHARE = 1 / 75
# Otherwise it takes 0.025 rad, since one servo often waits in its dead band while others move.
_FIRM_PUSH_SHARE = 1 / 6
# A joint is stiff once it has gone a whole tracking limit with an error under 0.005 rad.
_STIFF_ERROR_SHARE = 1 / 30
# A free joint may rest up to 0.05 rad from its command.
SAG_SHARE = 1 / 3
# In a standing arm, an error that has grown since the joint stopped is not sag either. From 0.015
# rad it counts in full, and from 0.005 rad in proportion, so that a lighter push takes longer.
_FULL_GROWTH_SHARE = 1 / 10
_LEAST_GROWTH_SHARE = 1 / 30

# A compliant arm slides along what blocks it. Less than this of what is asked is no progress,
_LEAST_PROGRESS = 1 / 3
# unless the joint would make up its error within this time, as one at its speed limit does.
_LONGEST_LAG_S = 0.5

# The whole arm stands once each of its joints has for this long.
_ALL_STANDING_S = 0.5
# How long a joint may fail to follow motion that is asked for.
_IGNORED_S = 1.0
# How long a steady push may last on an arm that stands, and feels no contact.
_STEADY_S = 2.0
# Longer if other joints move, or if the force sensor shows a contact: that may be the task.
_LONG_STEADY_S = 5.0
# A push slackens with each new chunk. It is over only after this long.
_PUSH_OVER_S = 0.5


class _Joint:
    """One joint's record since it last made progress. Distances are shares of its tracking limit.

    Attributes:
        standing_s: The time since that progress.
        steady_s: For how long its error has been more than a free joint's.
    """

    def __init__(self, position: float, error: float) -> None:
        self._closely_followed = 0.0  # how far it has gone with hardly any error
        self._heading = 0.0  # the sign of its last progress
        self._restart(position, error)

    def _restart(self, position: float, error: float) -> None:
        self._position, self._first_error = position, error
        self._ignored = 0.0  # the motion that was asked for while it was pushed
        self._ignored_s = 0.0
        self._unpushed_s = 0.0
        self.standing_s = 0.0
        self.steady_s = 0.0

    @property
    def ignores_chunks(self) -> bool:
        """Whether it has been asked to go a whole tracking limit, and for long enough."""
        return abs(self._ignored) > 1 and self._ignored_s >= _IGNORED_S

    def add_position(self, position: float, error: float, elapsed_s: float) -> None:
        """Start the record again if the joint has made progress."""
        self.standing_s += elapsed_s
        moved = abs(position - self._position)
        if moved <= _STANDING_SHARE:
            return
        keeps_up = moved * _LONGEST_LAG_S > abs(error) * self.standing_s
        if keeps_up or moved > _LEAST_PROGRESS * abs(self._ignored):
            if self._closely_followed < 1:
                closely = abs(error) < _STIFF_ERROR_SHARE
                self._closely_followed = self._closely_followed + moved if closely else 0.0
            self._heading = copysign(1, position - self._position)
            self._restart(position, error)

    def add_push(
        self, error: float, asked: float, elapsed_s: float, all_stand: bool, offsets: bool
    ) -> None:
        """Count the time since the last reading, if the joint was pushed."""
        stiff = self._closely_followed >= 1
        pushed = abs(error) > (_LIGHT_PUSH_SHARE if all_stand or stiff else _FIRM_PUSH_SHARE)
        if not offsets:
            # Absolute chunks may each lean ahead from one place, where the joint rightly waits with
            # its sag. Only an error that has grown, the way that the joint was going, is a push.
            grown = copysign(1, error) * (error - self._first_error)
            pushed = pushed and grown > _LIGHT_PUSH_SHARE and error * self._heading >= 0
        if pushed:
            self._ignored += asked  # with its sign, so that a policy's jitter cancels
            self._ignored_s += elapsed_s * (error * asked > 0)
        steady = self._steadiness(error, all_stand)
        self.steady_s += steady * elapsed_s
        self._unpushed_s = 0.0 if steady or (pushed and asked) else self._unpushed_s + elapsed_s
        if self._unpushed_s > _PUSH_OVER_S:
            self.steady_s = 0.0
            if not all_stand:  # a synchronous policy may push a blocked arm only every few seconds
                self._ignored = self._ignored_s = 0.0

    def _steadiness(self, error: float, all_stand: bool) -> float:
        """Return how much this error counts as a steady push, from 0 to 1."""
        if abs(error) > SAG_SHARE:
            return 1.0
        grown = abs(error) - abs(self._first_error)
        return (
            min(grown / _FULL_GROWTH_SHARE, 1) if all_stand and grown > _LEAST_GROWTH_SHARE else 0
        )


class StallWatch:
    def __init__(self, arm: Arm) -> None:
        self._names, self._limits = arm.joints, arm.limit("max_tracking_error")
        self._joints: list[_Joint] = []

    def reset(self) -> None:
        self._joints = []

    def problem(
        self,
        positions: Sequence[float],
        errors: Sequence[float],
        asked: Sequence[float],
        elapsed_s: float,
        *,
        offsets: bool,
        touching: bool,
    ) -> Problem | None:
        """Take in a new reading, and say which joint has stalled, if one has.

        Args:
            positions: Each joint's, as measured, in rad or m.
            errors: Its command less that.
            asked: How far the current chunk's own path has gone since the last reading.
            elapsed_s: The time since then.
            offsets: Whether the policy's actions count from the measured state.
            touching: Whether the force sensor shows a contact.
        """
        rows = zip(positions, errors, asked, self._limits, strict=True)
        shares = [(p / limit, e / limit, a / limit) for p, e, a, limit in rows]
        joints = self._joints = self._joints or [_Joint(p, e) for p, e, _ in shares]
        for joint, (position, error, _) in zip(joints, shares, strict=True):
            joint.add_position(position, error, elapsed_s)
        all_stand = min(joint.standing_s for joint in joints) >= _ALL_STANDING_S
        steady_s = _STEADY_S if all_stand and not touching else _LONG_STEADY_S
        for name, joint, (_, error, step) in zip(self._names, joints, shares, strict=True):
            joint.add_push(error, step, elapsed_s, all_stand, offsets)
            if joint.ignores_chunks or (offsets and joint.steady_s >= steady_s):
                return Problem(
                    Kind.TRACKING,
                    f"{name} has hardly moved for {joint.standing_s:.1f} s, though it is commanded "
                    "to. The arm is blocked, or its joint states are frozen",
                    Severity.URGENT,
                )
        return None
