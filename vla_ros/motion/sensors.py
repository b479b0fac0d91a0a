"""What motion knows of the arm: joints, force against its limits, and the driver's clock."""

from collections.abc import Sequence
from math import dist
from statistics import median
from typing import Any

import numpy as np

from vla_ros.arrays import Array
from vla_ros.config import ArmSetup, Config
from vla_ros.motion.driver_clock import DriverClock
from vla_ros.motion.force_zeros import ForceZeros, LoadCheck, Zero, loads
from vla_ros.motion.gripper_watch import GripperWatch
from vla_ros.motion.problems import Kind, Problem, problem_of
from vla_ros.motion.turn_counter import TurnCounter
from vla_ros.timeline.force import TARE_NS, ForceHistory, Wrench
from vla_ros.timeline.joints import JointHistory
from vla_ros.timeline.series import Series, StreamReport

# Above encoder noise: a joint whose readings stay within this range stands still...
_STILL_RAD = 0.005
# ...once they have done so for this long.
_STILL_NS = 100_000_000
# A limit under this multiple of the noise (the RMS of the vector's deviation) would soon trip.
_LIMIT_PER_NOISE = 3
# Of a limit: by how much the load may grow while the arm backs off.
_LOAD_GROWTH_SHARE = 0.25
# Of a limit: more than a sensor's drift, or an unknown weight at another tilt, is likely to be.
_LOADED_SHARE = 0.5
# Of a force or torque limit: enough of a load to hold a servo back.
_TOUCH_SHARE = 0.08
# The fewest readings whose median stands when one of them is wrong.
_VOTING_READINGS = 3


class ArmSensors:
    """Motion reads these itself, so that it can stop the arm whatever the policy side does.

    Attributes:
        clock: The driver's, as the joint states' stamps show it.
        turns: Of the continuous joints. `joints` has them without their jumps.
        gripper: Set where a gripper is commanded, and a stream has its joint.
        overload: The first excess of force or torque since it was last cleared.
    """

    def __init__(self, config: Config, setup: ArmSetup) -> None:
        self.joints = JointHistory(config, setup.arm.joints, TARE_NS)
        self.force = None
        self._zeros: ForceZeros | None = None
        self._streams: list[Series[Any]] = [*self.joints.series.values()]
        if setup.force:
            self.force = ForceHistory(setup.force.topic, setup.force, 4 * TARE_NS)
            self._streams.append(self.force)
            self._zeros = ForceZeros(setup, self.joints, self.force)
        self.overload: Problem | None = None
        self._seen_overload: Problem | None = None
        # Each with its zero, and the distance from that within which no limit is reached.
        self._checks: list[tuple[Wrench, float, LoadCheck]] = []
        self._dry_run = config.dry_run
        self._tared_under_load = False
        self._stream = setup.force
        self._limits: tuple[float, ...] = ()
        self.restore_limits()
        self._first_joint = setup.arm.joints[0]
        self.clock = DriverClock()
        self.turns = TurnCounter(setup.arm)
        self.gripper: GripperWatch | None = None
        if setup.gripper and not config.dry_run and config.streams_of(setup.gripper.joint):
            self.gripper = GripperWatch(config, setup)

    def add_joints(
        self,
        topic: str,
        stamp_ns: int,
        names: Sequence[str],
        positions: Sequence[float],
        arrival_ns: int,
    ) -> None:
        """Take one joint state. `stamp_ns` is by the driver's clock, and `arrival_ns` by ours."""
        self.joints.add(topic, stamp_ns, names, self.turns.counted(names, positions), arrival_ns)
        if self.gripper is not None:
            self.gripper.add_joints(topic, stamp_ns, names, positions, arrival_ns)
        if self._first_joint in names:
            self.clock.add(stamp_ns, arrival_ns)

    def add_wrench(self, stamp_ns: int, wrench: Wrench, arrival_ns: int) -> None:
        """Take one force sample, in N and Nm, and latch `overload` if it is over a limit."""
        if self.force is None:
            return
        self.force.add_reading(stamp_ns, wrench, arrival_ns)
        # Checked whatever its stamp: a late or repeated sample of a collision is still one.
        if not self.overload:
            for zero, within, check in self._checks:
                if dist(wrench, zero) <= within:
                    continue  # as for most samples, at a third of the cost
                if overload := self._excess(wrench, check):
                    self.overload = overload
                    return

    def _excess(self, wrench: Wrench, check: LoadCheck) -> Problem | None:
        """Say if the sample is over a limit, as the limits stand now."""
        return check.excess(wrench, self._limits)

    def load_urdf(self, urdf: str) -> None:
        """Take in a published description. One that is not this arm's is passed over."""
        if self._zeros is not None:
            self._zeros.tool.add_published_urdf(urdf)

    def follow_tool(self) -> None:
        """Work out what a free tool reads until the next update. Needs usable joint states."""
        is_new, self._seen_overload = self.overload is not self._seen_overload, self.overload
        if self._zeros is None or (self.overload and is_new):  # a force stop must not wait
            return
        if self._zeros.follow(self.position):
            self._set_checks()

    @property
    def tare(self) -> Wrench | None:
        """The reading at the last start, with the tool's weight in it, as a policy gets it."""
        return self._zeros.tare if self._zeros else None

    @tare.setter
    def tare(self, wrench: Wrench | None) -> None:
        if self._zeros and wrench is not None and wrench != self._zeros.tare:
            self._zeros.adopt_tare(wrench, self._known_position())
            self._set_checks()

    @property
    def zero(self) -> Wrench | None:
        """What the sensor would read now if nothing had touched the tool since the tare."""
        return self._checks[0][0] if self._checks else None

    @property
    def free(self) -> Zero | None:
        """When the tool was last known to be free: at the first tare, or the operator's last."""
        return self._zeros.free if self._zeros else None

    @free.setter
    def free(self, zero: Zero | None) -> None:
        if self._zeros:
            self._zeros.free = zero

    def loaded(self) -> bool:
        """Whether over half of a limit acts, since the tool was last known to be free.

        Counted from the last start's tare, a load could grow with each restart.
        """
        return self._load_over(_LOADED_SHARE) is True

    def unloaded(self) -> bool:
        """Whether the sensor reads what it did when the tool was last known to be free."""
        return self._load_over(_TOUCH_SHARE) is False

    def _load_over(self, share: float) -> bool | None:
        change = self._zeros.change_since_free() if self._zeros else None
        return None if change is None else self._is_over(change, (0.0,) * 6, share)

    def _is_over(self, wrench: Wrench, zero: Wrench, share: float) -> bool:
        force, torque = loads(wrench, zero)
        return force > share * self._limits[0] or torque > share * self._limits[1]

    def _set_checks(self) -> None:
        checks = self._zeros.checks(self._tared_under_load) if self._zeros else []
        self._checks = [(each.zero, each.surely_within(self._limits), each) for each in checks]

    def _known_position(self) -> tuple[float, ...] | None:
        """Where the arm was at the last force sample, if the joint states say."""
        if self.force is None or not self.force.times:
            return None
        if self.joints.problem(self.force.newest_arrived_ns):
            return None
        return tuple(self.position.tolist())

    def too_noisy(self) -> Problem | None:
        """Say if noise alone would soon trip a limit. Needs `problem` to be None."""
        if self.force is None or self._stream is None:
            return None
        spread = np.var(self.force.window(self.force.times[-1], TARE_NS), axis=0)
        limits = {"max_force_n": spread[:3], "max_torque_nm": spread[3:]}
        for key, variances in limits.items():
            if _LIMIT_PER_NOISE * variances.sum() ** 0.5 > getattr(self._stream, key):
                return Problem(
                    Kind.SENSOR,
                    f"{self.force.name} varies at rest by over a third of force.{key}. "
                    "Leave the tool alone, filter the sensor, or raise the limit",
                )
        return None

    def take_tare(self, free: bool = False) -> None:
        """Take the mean of the last 0.2 s of samples as zero. Needs `problem` to be None.

        Args:
            free: Whether the operator has said that the tool touches nothing; see `loaded`.
        """
        if self._zeros is not None:
            self._zeros.take_tare(self._known_position(), free)
            self._tared_under_load = self._load_over(_TOUCH_SHARE) is True
            self._set_checks()

    def allow_present_load(self) -> None:
        """Until `restore_limits`, stop only for a load that clearly grows."""
        if self.force is not None and self._checks:
            each = (check.worst_loads(self.force.values[-1]) for _, _, check in self._checks)
            pairs = zip(self._limits, map(max, zip(*each, strict=True)), strict=True)
            self._limits = tuple(
                max(limit, load + _LOAD_GROWTH_SHARE * limit) for limit, load in pairs
            )
            self._set_checks()

    def restore_limits(self) -> None:
        stream = self._stream
        limits = (stream.max_force_n, stream.max_torque_nm) if stream else ()
        if limits != self._limits:
            self._limits = limits
            self._set_checks()

    @property
    def moving(self) -> bool:
        """Whether a joint may have moved in the last 0.1 s. Needs `problem` to be None."""
        for series in self.joints.series.values():
            first = series.between(series.times[-1] - _STILL_NS, series.times[-1]).start
            recent = series.values[max(first - 1, 0) :]
            if not first or max(recent) - min(recent) > _STILL_RAD:
                return True
        return False

    @property
    def touching(self) -> bool:
        """Whether the force sensor shows that something may be holding the arm back."""
        if self.force is None or (zero := self.zero) is None or not self.force.values:
            return False
        return self._is_over(self.force.values[-1], zero, _TOUCH_SHARE)

    @property
    def position(self) -> Array:
        """Each joint's median of its last three readings, so that no single message decides it.

        Needs `problem` to be None.
        """
        each = self.joints.series.values()
        return np.array([median(series.values[-_VOTING_READINGS:]) for series in each])

    @property
    def position_ns(self) -> int:
        """When `position` was measured: at the middle one of those readings."""
        return min(series.times[-2:][0] for series in self.joints.series.values())

    @property
    def position_arrived_ns(self) -> int:
        """When that would be, going by arrival and not by stamps."""
        return min(
            each.newest_arrived_ns - each.latency_ns - (each.times[-1] - each.times[-2:][0])
            for each in self.joints.series.values()
        )

    def problem(self, now_ns: int) -> Problem | None:
        """Say which stream is missing, stale or unusable, if one is."""
        text = self.joints.problem(now_ns) or (self.force.problem(now_ns) if self.force else None)
        return problem_of(Kind.SENSOR, text or (None if self._dry_run else self.payload_problem))

    @property
    def payload_problem(self) -> str | None:
        """Why `force.payload` cannot be applied. A dry run goes on as if it were unknown."""
        return self._zeros.tool.problem if self._zeros else None

    def reports(self, now_ns: int) -> list[StreamReport]:
        return [series.report(now_ns) for series in self._streams]

    def clear(self) -> None:
        self.clock.forget_offset()
        self.turns.forget_wraps()
        if self.gripper is not None:
            self.gripper.on_clock_step()
        if self._zeros is not None:
            self._zeros.on_clock_step()
        for series in self._streams:
            series.clear()
