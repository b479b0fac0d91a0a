"""Splices each chunk onto the commanded motion, and turns the result into controller commands."""

from bisect import bisect_right
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from vla_ros.config import Config, to_ns
from vla_ros.messages.trajectory import Trajectory
from vla_ros.motion.rows import interpolated, within
from vla_ros.motion.spline import Plan, SplinePlanner
from vla_ros.motion.waypoint import Array

# The controller's subscription is best-effort and acknowledges nothing, so a stop is repeated.
STOP_REPEATS = 5
_FADE_PER_DELAY = 3
_HYSTERESIS = 0.1
_ARRIVED = 0.005
_ECHO_NS = 10_000_000
_PLANS_KEPT = 64
_LINGER_NS = 100_000_000
_SHORTEST_PLAN_NS = 130_000_000
_PROGRESS = ("_steps", "_stops_left", "_next_plan_ns", "_echo_due", "_sent_gripper")


@dataclass(frozen=True, eq=False)
class Steps:
    """A checked chunk: when each step is due, and its targets in the config's joint order."""

    due_ns: NDArray[np.int64]
    arm: Array
    gripper: Array | None


@dataclass(frozen=True, eq=False)
class Command:
    """What to send now. The trajectory is stamped with the time at which it starts.

    Unless `stamped`, the controller is to get it with a stamp of zero.
    """

    trajectory: Trajectory | None = None
    gripper: float | None = None
    stamped: bool = False

    def for_controller(self) -> Trajectory:
        assert self.trajectory is not None
        return self.trajectory if self.stamped else replace(self.trajectory, stamp_ns=0)


def _faded_in(steps: Steps, commanded: Array, now_ns: int) -> Steps:
    """Move a late chunk onto the commanded position, and let the offset die away.

    While the model ran, the arm followed the chunk before, so the two disagree about where it is
    now. Closing that gap at once makes the next observation disagree the other way, and the arm
    swings. The later the chunk, the longer the fade; its last step is always kept.
    """
    ahead_ns = steps.due_ns - now_ns
    offset = commanded - interpolated([0], ahead_ns.tolist(), steps.arm)[0]
    fade_ns = min(_FADE_PER_DELAY * -ahead_ns[0], ahead_ns[-1])
    share = np.clip(1 - ahead_ns / fade_ns, 0, 1)
    return replace(steps, arm=steps.arm + share[:, None] * offset)


class Splicer:
    """Keeps the plan that the controller is following. Every new plan starts on the old one.

    Attributes:
        guard: Given a plan and whether it brakes, says why it may not be used, if it may not. The
            plan before it, which ends at rest, then stands.
        commands_until_ns: Until when a forward controller is to be sent positions.
    """

    def __init__(self, config: Config) -> None:
        self.guard: Callable[[Plan, bool], str] = lambda plan, braking: ""
        self.commands_until_ns = -1
        self._refusal = ""
        self._horizon_ns = to_ns(config.motion.horizon_s)
        self.planner = SplinePlanner(config.arm, self._horizon_ns)
        self._arm, self._joints = config.arm, config.arm.joints
        self._rest_by_ns: int | None = None
        self._gripper, self._arm_latency_s = config.gripper, config.arm.latency_s
        self._overtime_ns = to_ns(config.motion.max_observation_age_s)
        self._plans: deque[Plan] = deque(maxlen=_PLANS_KEPT)
        self._steps: Steps | None = None
        self._stops_left = 0
        self._abandoned = self._cancelled = False
        self._next_plan_ns = 0
        self._echo_due = False
        self._sent_gripper: float | None = None
        self._before_update: dict[str, object] = {}
        self._adopted = False

    def stand_at(self, position: Array, now_ns: int) -> None:
        """Take `position` as the commanded one, unless the last command is still running."""
        if self.finished(now_ns):
            self._restart_from(position, now_ns)

    def finished(self, now_ns: int) -> bool:
        """Whether the last command has run to its end."""
        return not self._plans or now_ns >= self._plans[-1].times_ns[-1]

    def at_rest(self, since_ns: int) -> bool:
        """Whether no chunk is in progress, and the command has stood still since `since_ns`."""
        return self._steps is None and (not self._plans or since_ns >= self._plans[-1].rest_ns)

    def position_at(self, time_ns: int) -> Array:
        """Return what was commanded for a recent time."""
        begun = (plan for plan in reversed(self._plans) if plan.times_ns[0] <= time_ns)
        return np.asarray(next(begun, self._plans[0]).state_at(time_ns)[0])

    def follow(self, steps: Steps, now_ns: int) -> None:
        here = self.position_at(now_ns)  # outside the limits, it may come in at the steps' pace
        low, high = np.minimum(self.planner.low, here), np.maximum(self.planner.high, here)
        steps = Steps(steps.due_ns, within(steps.arm, low, high), steps.gripper)
        if steps.due_ns[0] < now_ns < steps.due_ns[-1]:
            steps = _faded_in(steps, here, now_ns)
        self._steps, self._stops_left, self._abandoned = steps, 0, False
        self._next_plan_ns, self._echo_due, self._rest_by_ns = now_ns, False, None

    def brake(self, now_ns: int) -> None:
        if not self.at_rest(now_ns):
            self._stops_left = STOP_REPEATS
        self._steps = self._rest_by_ns = None

    def renew(self, now_ns: int) -> None:
        """Have the next `update` replace the command that is running, if one is."""
        if self._steps is not None:
            self._next_plan_ns = now_ns
        elif not self.finished(now_ns):
            self._stops_left = STOP_REPEATS

    def hurry(self, now_ns: int, rest_by_ns: int) -> None:
        """Brake so as to be at rest by a deadline, if the limits allow it."""
        if self._rest_by_ns is None:
            self.brake(now_ns)
            self._rest_by_ns = rest_by_ns

    def could_rest(self, brake_ns: int, rest_by_ns: int) -> bool:
        """Whether braking from `brake_ns` on would meet a deadline."""
        return self.at_rest(brake_ns) or self._hurried(brake_ns, rest_by_ns) is not None

    @property
    def following(self) -> bool:
        return self._steps is not None

    def abandon(self, measured: Array, now_ns: int) -> None:
        """Stop an arm that is not on the plan. Braking along the plan would make it jump there."""
        self._restart_from(measured, now_ns)
        self._steps, self._stops_left, self._abandoned = None, STOP_REPEATS, True
        self.commands_until_ns, self._cancelled = now_ns + _LINGER_NS, False

    def cancel(self, measured: Array, now_ns: int) -> None:
        """Take back what a paused controller has yet to play."""
        if self.finished(now_ns):
            self._restart_from(measured, now_ns)
        else:
            self.abandon(measured, now_ns)
            self._cancelled = True

    def withdraw(self) -> None:
        """Undo the last `update`, so that the next one makes its command anew."""
        vars(self).update(self._before_update)
        if self._adopted:
            self._plans.pop()

    def take_refusal(self) -> str:
        """Return what the guard has said against following the steps, once."""
        refusal, self._refusal = self._refusal, ""
        return refusal

    def update(self, now_ns: int) -> Command:
        """Return what is to be sent at `now_ns`, which is often nothing."""
        self._before_update = {name: getattr(self, name) for name in _PROGRESS}
        self._adopted = False
        if self._stops_left:
            return Command(self._stop(now_ns))
        steps = self._steps
        if steps is None:
            return Command()

        trajectory = None
        if now_ns >= self._next_plan_ns and (plan := self._plan_along(steps, now_ns)):
            if refusal := self.guard(plan, False):
                self._refusal = refusal
                self.brake(now_ns)
                return Command(self._stop(now_ns))
            trajectory = self._adopt(plan)
            # A second plan soon after each new one, so that the loss of either does little.
            self._echo_due = not self._echo_due
            self._next_plan_ns = now_ns + (_ECHO_NS if self._echo_due else self._horizon_ns // 4)
        gripper = self._gripper_target(steps, now_ns, repeat=trajectory is not None)
        if now_ns >= steps.due_ns[-1] and not self._echo_due:
            arriving = np.abs(self._plans[-1].states[-1, 0] - steps.arm[-1]).max() < _ARRIVED
            if arriving or now_ns >= steps.due_ns[-1] + self._overtime_ns:
                self._steps = None
        return Command(trajectory, gripper)

    def _restart_from(self, position: Array, now_ns: int) -> None:
        self._plans.clear()
        self._plans.append(Plan.standing(position, now_ns))

    def _stop(self, now_ns: int) -> Trajectory | None:
        state = self._plans[-1].state_at(now_ns)
        if self._abandoned:
            self._stops_left -= 1
            # Given a velocity, a paused controller would blend from the one at which it paused.
            point = state[: 1 if self._cancelled else 3, None]
            return Trajectory(now_ns, self._joints, self.planner.offsets_ns[-1:], *point)
        by_ns = self._rest_by_ns
        stop = None if by_ns is None else self._hurried(now_ns, by_ns)
        if stop is None and (by_ns is None or self._plans[-1].rest_ns > by_ns):
            stop = self.planner.brake(state, now_ns)
        if stop is not None and self.guard(stop, True):
            stop = None
        if stop is not None or self.at_rest(now_ns):
            self._stops_left -= 1
        return self._adopt(stop) if stop else None

    def _hurried(self, now_ns: int, rest_by_ns: int) -> Plan | None:
        if rest_by_ns - now_ns < _SHORTEST_PLAN_NS:
            return None
        planner = SplinePlanner(self._arm, rest_by_ns - now_ns)
        return planner.brake(self._plans[-1].state_at(now_ns), now_ns)

    def _plan_along(self, steps: Steps, now_ns: int) -> Plan | None:
        start = self._plans[-1].state_at(now_ns)
        due_ns = steps.due_ns.tolist()
        if (first := bisect_right(due_ns, now_ns)) < len(due_ns):
            times_ns = [now_ns, *due_ns[first:]]
            path = np.concatenate([start[:1], steps.arm[first:]])
        else:
            times_ns, path = [now_ns], steps.arm[-1:]
        points_ns = [now_ns + offset_ns for offset_ns in self.planner.offsets_ns.tolist()]
        targets = interpolated(points_ns, times_ns, path)
        return self.planner.follow(start, now_ns, targets, due_ns[-1])

    def _adopt(self, plan: Plan) -> Trajectory:
        self._plans.append(plan)
        self._adopted = True
        self.commands_until_ns = int(plan.times_ns[-1]) + _LINGER_NS
        derivatives = plan.states[1:].transpose(1, 0, 2)
        start_ns = int(plan.times_ns[0])
        return Trajectory(start_ns, self._joints, plan.times_ns[1:] - start_ns, *derivatives)

    def _gripper_target(self, steps: Steps, now_ns: int, repeat: bool) -> float | None:
        """Return the target of the step in progress, if it changed or is to be repeated."""
        if steps.gripper is None or self._gripper is None:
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
        if abs(share - 0.5) < _HYSTERESIS and self._sent_gripper is not None:
            return self._sent_gripper
        return high if share > 0.5 else low
