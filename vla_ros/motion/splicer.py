"""Splices each chunk onto the commanded motion, and turns the result into controller commands."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from vla_ros.config import Config, to_ns
from vla_ros.messages.trajectory import Trajectory
from vla_ros.motion.spline import Array, Plan, SplinePlanner

# The controller's subscription is best-effort and acknowledges nothing, so a stop is repeated.
_STOP_REPEATS = 5
_FADE_PER_DELAY = 3
_ARRIVED = 0.005
_GRIPPER_CHANGE = 0.05  # share of its range


@dataclass(frozen=True, eq=False)
class Steps:
    """A checked chunk: when each step is due, and its targets in the config's joint order."""

    due_ns: NDArray[np.int64]
    arm: Array
    gripper: Array | None


@dataclass(frozen=True, eq=False)
class Command:
    """What to send now. The trajectory is stamped with the time at which it starts."""

    trajectory: Trajectory | None = None
    gripper: float | None = None


def _faded_in(steps: Steps, commanded: Array, now_ns: int) -> Steps:
    """Move a late chunk onto the commanded position, and let the offset die away.

    While the model ran, the arm followed the chunk before, so the two disagree about where it is
    now. Closing that gap at once makes the next observation disagree the other way, and the arm
    swings. The later the chunk, the longer the fade; its last step is always kept.
    """
    ahead_ns = steps.due_ns - now_ns
    offset = commanded - [np.interp(0, ahead_ns, joint) for joint in steps.arm.T]
    fade_ns = min(_FADE_PER_DELAY * -ahead_ns[0], ahead_ns[-1])
    share = np.clip(1 - ahead_ns / fade_ns, 0, 1)
    return replace(steps, arm=steps.arm + share[:, None] * offset)


class Splicer:
    """Keeps the plan that the controller is following. Every new plan starts on the old one."""

    def __init__(self, config: Config) -> None:
        horizon_ns = to_ns(config.motion.horizon_s)
        self.planner = SplinePlanner(config.arm, horizon_ns)
        self._joints = config.arm.joints
        self._gripper = config.gripper
        self._replan_ns = int(0.3 * horizon_ns)
        self._overtime_ns = to_ns(config.motion.max_observation_age_s)
        self._plan: Plan | None = None
        self._steps: Steps | None = None
        self._stops_left = 0
        self._next_plan_ns = 0
        self._sent_gripper: float | None = None

    def stand_at(self, position: Array, now_ns: int) -> None:
        """Take `position` as the commanded one, unless the last command is still running."""
        if self._plan is None or not self._plan.times_ns[0] <= now_ns < self._plan.times_ns[-1]:
            self._plan = Plan.standing(position, now_ns)

    def forget(self) -> None:
        """Drop everything that is tied to the clock. The command in progress ends at rest."""
        self._plan = self._steps = None
        self._stops_left = 0

    def at_rest(self, now_ns: int) -> bool:
        return self._steps is None and (self._plan is None or now_ns >= self._plan.rest_ns)

    def follow(self, steps: Steps, now_ns: int) -> None:
        steps = replace(steps, arm=np.clip(steps.arm, self.planner.low, self.planner.high))
        if self._plan is not None and steps.due_ns[0] < now_ns < steps.due_ns[-1]:
            steps = _faded_in(steps, self._plan.state_at(now_ns)[0], now_ns)
        self._steps, self._stops_left, self._next_plan_ns = steps, 0, now_ns

    def brake(self, now_ns: int) -> None:
        if self._plan is not None and not self.at_rest(now_ns):
            self._stops_left = _STOP_REPEATS
        self._steps = None

    def update(self, now_ns: int) -> Command:
        """Return what is to be sent at `now_ns`, which is often nothing."""
        if self._plan is None:
            return Command()
        if self._stops_left:
            stop = self.planner.brake(self._plan.state_at(now_ns), now_ns)
            if stop is not None or now_ns >= self._plan.rest_ns:
                self._stops_left -= 1
            return Command(self._adopt(stop))
        steps = self._steps
        if steps is None:
            return Command()

        trajectory = None
        if now_ns >= self._next_plan_ns:
            trajectory = self._adopt(self._plan_along(steps, self._plan.state_at(now_ns), now_ns))
        gripper = self._gripper_target(steps, now_ns, repeat=trajectory is not None)
        if now_ns >= steps.due_ns[-1]:
            arriving = np.abs(self._plan.states[-1, 0] - steps.arm[-1]).max() < _ARRIVED
            if arriving or now_ns >= steps.due_ns[-1] + self._overtime_ns:
                self._steps = None
        return Command(trajectory, gripper)

    def _plan_along(self, steps: Steps, start: Array, now_ns: int) -> Plan | None:
        ahead = steps.due_ns > now_ns
        if ahead.any():
            times = np.concatenate([[0], steps.due_ns[ahead] - now_ns])
            path = np.vstack([start[0], steps.arm[ahead]])
        else:
            times, path = np.zeros(1, np.int64), steps.arm[-1:]
        targets = [np.interp(self.planner.offsets_ns, times, joint) for joint in path.T]
        return self.planner.follow(start, now_ns, np.transpose(targets))

    def _adopt(self, plan: Plan | None) -> Trajectory | None:
        if plan is None:
            return None
        self._plan = plan
        start_ns = int(plan.times_ns[0])
        self._next_plan_ns = start_ns + self._replan_ns
        derivatives = plan.states[1:].transpose(1, 0, 2)
        return Trajectory(start_ns, self._joints, self.planner.offsets_ns, *derivatives)

    def _gripper_target(self, steps: Steps, now_ns: int, repeat: bool) -> float | None:
        """Return the target of the step in progress, if it changed or is to be repeated."""
        if steps.gripper is None or self._gripper is None:
            return None
        low, high = sorted((self._gripper.open, self._gripper.closed))
        step = min(int(np.searchsorted(steps.due_ns, now_ns, side="right")), len(steps.due_ns) - 1)
        target = float(np.clip(steps.gripper[step], low, high))
        sent = self._sent_gripper
        if sent is None or abs(target - sent) > _GRIPPER_CHANGE * (high - low):
            self._sent_gripper = target
        elif not repeat:
            return None
        return self._sent_gripper
