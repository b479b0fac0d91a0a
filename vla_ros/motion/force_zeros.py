"""What a force sensor would read if its tool touched nothing, wherever the arm takes it.

The kinematics run once an update, and move the zeros. Each sample is only compared with those.
"""

from collections import deque
from dataclasses import dataclass
from math import dist

import numpy as np

from vla_ros.arrays import Array
from vla_ros.config import ArmSetup
from vla_ros.kinematics.joint_motion import JointMotion, JointPredictor
from vla_ros.motion.problems import Kind, Problem, Severity
from vla_ros.motion.tool_weight import ToolState, ToolWeight, Weight
from vla_ros.motion.unknown_weight import PossibleZeros, WeightBound
from vla_ros.timeline.force import TARE_NS, ForceHistory, Wrench
from vla_ros.timeline.joints import JointHistory

# The zeros stand for one update of 20 ms, so they are predicted for its middle.
_AHEAD_NS = 10_000_000
# Updates that come sooner than this after the last leave the zeros as they are.
_LEAST_PERIOD_NS = 5_000_000
# Readings are averaged over this long before a weight is looked for in them.
_SMOOTHING_NS = 20_000_000
# A tool that has turned this far since the readings were last searched for its weight...
_TURNED_RAD = 0.01
# ...has them searched in so many updates, by when a late sensor has caught up.
_STUDIES = 5
# Of a limit: a smaller allowance for an unknown weight is not worth a word.
_MENTIONED_SHARE = 0.05
# In N or N m: a corrupt reading counts as no more than this, so that its square is finite.
_ABSURD = 1e6
_LOAD_AT_START = (
    ", with the load that was there at the start. If that was no contact, call vla/tare"
)
_UNKNOWN_WEIGHT = (
    ". The tool has turned, and its weight is not known: run vla-ros payload, "
    "or call vla/tare if it is free"
)


def loads(wrench: Wrench, zero: Wrench) -> tuple[float, float]:
    """Return the magnitudes of the force, in N, and of the torque, in N m, counted from `zero`."""
    return dist(wrench[:3], zero[:3]), dist(wrench[3:], zero[3:])


@dataclass(frozen=True)
class Zero:
    """A reading of the tool at rest, and the joints' positions then, if they are known."""

    wrench: Wrench
    position: tuple[float, ...] | None


@dataclass(frozen=True)
class LoadCheck:
    """One reading that a free tool may give now.

    Attributes:
        margins: The force and the torque by which an unknown weight may have moved it.
        remark: What to add to the reason for a stop.
    """

    zero: Wrench
    margins: tuple[float, ...] = (0.0, 0.0)
    remark: str = ""

    def worst_loads(self, wrench: Wrench) -> tuple[float, float]:
        force, torque = loads(wrench, self.zero)
        return force + self.margins[0], torque + self.margins[1]

    def surely_within(self, limits: tuple[float, ...]) -> float:
        """Return a distance from `zero`, over all six values, within which no limit is reached."""
        return min(limits[0] - self.margins[0], limits[1] - self.margins[1])

    def excess(self, wrench: Wrench, limits: tuple[float, ...]) -> Problem | None:
        """Say if the sample is over the force limit or the torque limit."""
        force, torque = self.worst_loads(wrench)
        if force > limits[0]:
            index, load, name, unit, key = 0, force, "force", "N", "max_force_n"
        elif torque > limits[1]:
            index, load, name, unit, key = 1, torque, "torque", "N m", "max_torque_nm"
        else:
            return None
        unsure = self.margins[index] > _MENTIONED_SHARE * limits[index]
        text = (
            f"a {name} of {'up to ' * unsure}{load:.1f} {unit} is over force.{key} "
            f"({limits[index]:g}){_UNKNOWN_WEIGHT if unsure else self.remark}"
        )
        return Problem(Kind.FORCE, text, Severity.URGENT)


class ForceZeros:
    """Carries a sensor's tare, and its last free reading, from their poses to the present one.

    Attributes:
        tare: The mean reading at the last tare, as the sensor gave it.
        free: When the tool was last known to touch nothing.
    """

    def __init__(self, setup: ArmSetup, joints: JointHistory, force: ForceHistory) -> None:
        assert setup.force is not None
        self.tool = ToolWeight(setup)
        self.tare: Wrench | None = None
        self.free: Zero | None = None
        self._force = force
        self._predictor = JointPredictor(joints, setup.arm)
        limits = np.array([setup.force.max_force_n, setup.force.max_torque_nm])
        self._bound, self._possible = WeightBound(limits), PossibleZeros(limits)
        self._tared: Zero | None = None
        self._earlier: tuple[Wrench | None, Zero | None] = (None, None)
        self._now: ToolState | None = None
        # When each of the last updates was, and what it predicted.
        self._predicted: deque[tuple[int, Array]] = deque(maxlen=TARE_NS // _LEAST_PERIOD_NS)
        self._at_rest: dict[Zero, ToolState] = {}
        self._revision = self.tool.revision
        self._other_zero: Array | None = None
        self._studied: ToolState | None = None
        self._studies_left = 0

    def follow(self, position: Array) -> bool:
        """Move on to the newest readings, and return whether `checks` may have changed.

        Args:
            position: The joints, for when their readings are too few or too rough to be fitted.
        """
        if not self._force.times:
            return False
        time_ns = self._force.times[-1]
        if self._predicted and time_ns - self._predicted[-1][0] < _LEAST_PERIOD_NS:
            return False
        self.tool.set_frame_id(self._force.frame_id or "")
        if self._tared is None and not self.tool.has_mass:
            self._now = None  # there is no zero to move, and no weight to move it by
            return False
        motion = self._predictor.at(time_ns + _AHEAD_NS) if self.tool.has_mass else None
        motion = motion or JointMotion.at_rest(position)
        changed = self._revision != self.tool.revision
        before, self._now = self._now, self.tool.state(motion)
        if before is not None and self._tared is not None and not changed:
            self._study(self._tared, before, self._now)
        if self._revision != self.tool.revision:
            self._start_over(motion)
        self._predicted.append((time_ns, self._now.wrench))
        return True

    def take_tare(self, position: tuple[float, ...] | None, free: bool) -> None:
        """Take the mean of the last 0.2 s as zero. `free` says that the tool touches nothing."""
        self.tool.set_frame_id(self._force.frame_id or "")
        if position is not None and (self._now is None or self._revision != self.tool.revision):
            self._start_over(JointMotion.at_rest(np.array(position)))
        tare = at_rest = self._force.tare_before(self._force.times[-1])
        if position is not None and self.tool.has_mass:
            # The arm may still have been braking.
            weight = self.tool.state(JointMotion.at_rest(np.array(position))).wrench
            at_rest = tuple((tare - self._mean_predicted() + weight).tolist())
        self._set_tare(tare, Zero(at_rest, position))
        if free or self.free is None:
            self.free = self._tared
            self._bound.forget()

    def adopt_tare(self, tare: Wrench, position: tuple[float, ...] | None) -> None:
        """Go back to the tare before this one, or take one that was made elsewhere just now."""
        earlier, zero = self._earlier
        self._set_tare(tare, zero if zero and tare == earlier else Zero(tare, position))

    def change_since_free(self) -> Wrench | None:
        """Return the mean load of the last 0.2 s, counted from when the tool was free."""
        if self.free is None or not self._force.times:
            return None
        change = np.subtract(self._force.tare_before(self._force.times[-1]), self.free.wrench)
        if self.tool.has_mass and self._now is not None:
            change -= self._mean_predicted() - self._state_at(self.free, self._now).wrench
        return tuple(change.tolist())

    def checks(self, since_free: bool) -> list[LoadCheck]:
        """Return what each sample is held against, with the tare first; none before a tare.

        Args:
            since_free: Whether the tare took a load for zero. It may be a contact, so it counts.
        """
        tared, free, now = self._tared, self.free or self._tared, self._now
        if tared is None or free is None:
            return []
        margins = (0.0, 0.0)
        if now is not None and self.tool.weight in (Weight.CLAIMED, Weight.UNKNOWN):
            chord = max(now.chord(self._state_at(zero, now)) for zero in (tared, free))
            margins = tuple(self._bound.margins(chord).tolist())
        checks = [LoadCheck(self._carried(tared), margins)]
        if since_free:
            checks.append(LoadCheck(self._carried(free), margins, _LOAD_AT_START))
        if self._other_zero is not None:
            zero = tuple((checks[0].zero + self._other_zero).tolist())
            checks.append(LoadCheck(zero, remark=_UNKNOWN_WEIGHT))
        return checks

    def on_clock_step(self) -> None:
        self._predicted.clear()

    def _study(self, tared: Zero, before: ToolState, now: ToolState) -> None:
        """Learn what the readings say of the weight. They only do when the tool has turned."""
        if self.tool.weight is Weight.KNOWN and not self.tool.is_in_doubt:
            self._other_zero = None
            return
        step_rad = now.turn_rad(self._studied or before)
        self._studies_left = _STUDIES if step_rad > _TURNED_RAD else self._studies_left - 1
        if self._studies_left > 0 or self._studied is None:
            self._studied = now
        if self._studies_left <= 0 and not self._possible.has_any:
            return
        at_tare, read = self._state_at(tared, now), self._read_since(tared)
        predicted = before.wrench - at_tare.wrench
        unexplained = read - predicted
        if self._studies_left > 0:
            if self.tool.is_in_doubt:
                at_rest = self.tool.state(JointMotion.at_rest(before.position))
                self.tool.compare(read[:3], predicted[:3], (at_rest.wrench - at_tare.wrench)[:3])
            self._bound.add(unexplained, now.chord(at_tare))
            self._possible.add(unexplained, step_rad, now.turn_rad(at_tare))
        is_known = self.tool.weight is Weight.KNOWN
        self._other_zero = None if is_known else self._possible.farthest_from(unexplained)

    def _start_over(self, motion: JointMotion) -> None:
        """The weight is another one than was thought, so nothing that rests on it stands."""
        self._revision, self._now = self.tool.revision, self.tool.state(motion)
        self._predicted.clear()
        self._at_rest.clear()
        self._studied = None
        self._bound.forget()
        self._possible.on_tare()
        self._other_zero = None
        if self._tared is not None and self._force.times:
            at_tare = self._state_at(self._tared, self._now)
            read = self._read_since(self._tared)
            for _ in range(2):  # a tilt counts once it has been seen twice
                self._bound.add(read - self._now.wrench + at_tare.wrench, self._now.chord(at_tare))

    def _read_since(self, zero: Zero) -> Array:
        """Return (6,): the newest readings' mean, less the zero."""
        window = self._force.window(self._force.times[-1], _SMOOTHING_NS)
        mean = [sum(axis) / len(window) for axis in zip(*window, strict=True)]
        return np.asarray(np.subtract(mean, zero.wrench).clip(-_ABSURD, _ABSURD))

    def _set_tare(self, tare: Wrench, zero: Zero) -> None:
        self._earlier, self.tare, self._tared = (self.tare, self._tared), tare, zero
        self._at_rest = {key: state for key, state in self._at_rest.items() if key == self.free}
        self._bound.on_tare()
        self._possible.on_tare()
        self._other_zero = None

    def _carried(self, zero: Zero) -> Wrench:
        """Return what the sensor reads now, if the load is the same as at `zero`."""
        if self._now is None or not self.tool.has_mass:
            return zero.wrench
        change = self._now.wrench - self._state_at(zero, self._now).wrench
        return tuple((zero.wrench + change).tolist())

    def _state_at(self, zero: Zero, now: ToolState) -> ToolState:
        """A zero of unknown pose counts as taken where the arm is first seen after it."""
        if zero not in self._at_rest:
            position = now.position if zero.position is None else np.array(zero.position)
            self._at_rest[zero] = self.tool.state(JointMotion.at_rest(position))
        return self._at_rest[zero]

    def _mean_predicted(self) -> Array:
        """Return (6,): what was predicted over the span of a tare."""
        assert self._now is not None
        since_ns = self._force.times[-1] - TARE_NS
        recent = [wrench for time_ns, wrench in self._predicted if time_ns > since_ns]
        return np.asarray(np.mean(recent, axis=0)) if recent else self._now.wrench
