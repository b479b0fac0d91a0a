"""Splices each chunk onto the commanded motion, a horizon at a time."""

from bisect import bisect_right
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from vla_ros.arrays import Array, interpolated, within
from vla_ros.config import ArmSetup, Config, to_ns
from vla_ros.motion.plan import Plan
from vla_ros.motion.spline import SplinePlanner

# A late chunk fades in over this multiple of its lateness; see `_faded_in`.
_FADE_PER_DELAY = 3
# Any quicker, and the command turns back to meet an arm that lags.
_LEAST_FADE_STEPS = 3
# Of a binary gripper's range: a target this near to the middle keeps the last command.
_HYSTERESIS_SHARE = 0.1
# A plan that ends this near to the last step has done the chunk.
_ARRIVED_RAD = 0.005
# A plan is renewed before its braking begins, but no sooner than this share of its length...
_EARLIEST_RENEWAL_SHARE = 0.15
# ...and no later than this one, while it still follows its targets closely.
_LATEST_RENEWAL_SHARE = 0.32


@dataclass(frozen=True, eq=False)
class Steps:
    """One arm's part of a checked chunk.

    Attributes:
        due_ns: When each step is due, (steps,).
        arm: Targets in radians or metres, (steps, joints), in the config's joint order.
        gripper: Targets in the driver's units, (steps,). None leaves the gripper alone.
    """

    due_ns: NDArray[np.int64]
    arm: Array
    gripper: Array | None


def _faded_in(steps: Steps, commanded: Array, now_ns: int) -> Steps:
    """Move a late chunk onto the commanded position, and let the offset die away.

    While the model ran, the arm followed the chunk before, so the two disagree about where it is
    now. Closing that gap at once makes the next observation disagree the other way, and the arm
    swings. The later the chunk, the longer the fade; its last step is always kept.
    """
    ahead_ns = steps.due_ns - now_ns
    offset = commanded - interpolated([0], ahead_ns.tolist(), steps.arm)[0]
    least_ns = _LEAST_FADE_STEPS * (ahead_ns[1] - ahead_ns[0])
    fade_ns = min(max(_FADE_PER_DELAY * -ahead_ns[0], least_ns), ahead_ns[-1])
    share = np.clip(1 - ahead_ns / fade_ns, 0, 1)
    return replace(steps, arm=steps.arm + share[:, None] * offset)


def _stretched(steps: Steps, from_ns: int, factor: float) -> Steps:
    """Return the steps with the time after `from_ns` made `factor` times as long."""
    later_ns = np.maximum(steps.due_ns - from_ns, 0)
    return replace(steps, due_ns=steps.due_ns + np.ceil((factor - 1) * later_ns).astype(np.int64))


def _within_speeds(steps: Steps, position: Array, from_ns: int, speeds: Array) -> Steps:
    """Delay the steps to come, so that from `position` no joint needs more than its speed."""
    first = min(bisect_right(steps.due_ns.tolist(), from_ns), len(steps.due_ns) - 1)
    moves = np.abs(np.diff(steps.arm[first:], axis=0, prepend=position[None]))
    least_ns = 1 + (1e9 * (moves / speeds).max(axis=1)).astype(np.int64)
    due_ns = steps.due_ns.copy()
    due_ns[first:] = (
        from_ns + np.maximum(np.diff(due_ns[first:], prepend=from_ns), least_ns).cumsum()
    )
    return replace(steps, due_ns=due_ns)


class Splicer:
    """Holds the steps that the arm is to follow, and proposes plans along them."""

    def __init__(self, config: Config, setup: ArmSetup) -> None:
        self._gripper, self._arm_latency_s = setup.gripper, setup.arm.latency_s
        self._overtime_ns = to_ns(config.motion.max_observation_age_s)
        self._steps: Steps | None = None
        self._share = 1.0  # of their own pace, at which the steps are timed now
        self._delayed = False
        self._renew_ns: int | None = None
        self._sent_gripper: float | None = None

    @property
    def following(self) -> bool:
        return self._steps is not None

    @property
    def delayed_steps(self) -> Steps | None:
        """The steps as they are timed now, if slowing has changed that."""
        return self._steps if self._delayed else None

    def follow(self, steps: Steps, planner: SplinePlanner, plan: Plan, from_ns: int) -> None:
        """Take `steps` for the way on from where `plan` is at `from_ns`."""
        here = plan.state_at(from_ns)[0]  # outside the limits, it may come in at the steps' pace
        low, high = np.minimum(planner.low, here), np.maximum(planner.high, here)
        steps = Steps(steps.due_ns, within(steps.arm, low, high), steps.gripper)
        if steps.due_ns[0] < from_ns < steps.due_ns[-1]:
            steps = _faded_in(steps, here, from_ns)
        self._steps, self._share, self._renew_ns = steps, 1.0, None
        self._delayed = False

    def drop(self) -> None:
        self._steps = None

    def plan_due(self, now_ns: int) -> bool:
        """Whether it is time to plan the next stretch of the chunk that is being followed."""
        return self.following and (self._renew_ns is None or now_ns >= self._renew_ns)

    def propose(
        self, planner: SplinePlanner, start: Array, start_ns: int, share: float = 1.0
    ) -> Plan | None:
        """Return a plan along the steps.

        Args:
            planner: The arm's.
            start: The state that it starts from, (3, joints).
            start_ns: When it starts.
            share: Of the steps' own pace. Less delays all that are to come, the gripper's too.
        """
        steps = self._steps
        assert steps is not None
        if self._share < 1:
            steps = _stretched(steps, start_ns, self._share)
        if share < 1:
            steps = _within_speeds(steps, start[0], start_ns, planner.limits[0])
            steps = _stretched(steps, start_ns, 1 / share)
        self._steps, self._share = steps, share
        self._delayed |= share < 1
        due_ns = steps.due_ns.tolist()
        if (first := bisect_right(due_ns, start_ns)) < len(due_ns):
            times_ns = [start_ns, *due_ns[first:]]
            path = np.concatenate([start[:1], steps.arm[first:]])
        else:
            times_ns, path = [start_ns], steps.arm[-1:]
        points_ns = [start_ns + offset_ns for offset_ns in planner.offsets_ns.tolist()]
        targets = interpolated(points_ns, times_ns, path)
        return planner.follow(start, start_ns, targets, due_ns[-1])

    def on_sent(self, plan: Plan, planner: SplinePlanner, now_ns: int) -> None:
        """Set when `plan`, which has just been delivered, is to be renewed."""
        _, acceleration, jerk = planner.limits
        speeds = np.abs(plan.states[:, 1]).max(axis=0)
        braking_ns = 1e9 * float((speeds / acceleration + acceleration / jerk).max())
        length_ns = int(planner.offsets_ns[-1])
        cruise_ns = max(length_ns - braking_ns, _EARLIEST_RENEWAL_SHARE * length_ns)
        self._renew_ns = now_ns + round(min(cruise_ns, _LATEST_RENEWAL_SHARE * length_ns))

    def drop_if_done(self, plan: Plan, now_ns: int, gripper_behind: bool = False) -> None:
        """The steps are done once they are all due, and `plan` ends at the last of them.

        With `gripper_behind`, a gripper that moves with the plans has yet to reach its target.
        """
        steps = self._steps
        if steps is not None and now_ns >= steps.due_ns[-1]:
            arriving = np.abs(plan.end_position - steps.arm[-1]).max() < _ARRIVED_RAD
            if (arriving and not gripper_behind) or now_ns >= steps.due_ns[-1] + self._overtime_ns:
                self._steps = None

    def gripper_target(self, now_ns: int, repeat: bool) -> float | None:
        """Return the target of the step in progress, if it changed or is to be repeated."""
        steps = self._steps
        if steps is None or steps.gripper is None or self._gripper is None:
            return None
        low, high = sorted((self._gripper.open, self._gripper.closed))
        # The steps are already early by the arm's latency.
        time_ns = now_ns + to_ns(self._gripper.latency_s - self._arm_latency_s)
        step = min(bisect_right(steps.due_ns.tolist(), time_ns), len(steps.due_ns) - 1)
        target = min(max(float(steps.gripper[step]), low), high)
        if self._gripper.binary:
            target = self._nearer_end(target, low, high)
        if target == self._sent_gripper and not repeat:
            return None
        self._sent_gripper = target
        return target

    def _nearer_end(self, target: float, low: float, high: float) -> float:
        """A target that wavers about the middle does not make the gripper flap."""
        share = (target - low) / (high - low)
        if abs(share - 0.5) < _HYSTERESIS_SHARE and self._sent_gripper is not None:
            return self._sent_gripper
        return high if share > 0.5 else low
