"""What motion knows of the arm: joints, force against its limits, and the driver's clock."""

from collections import deque
from collections.abc import Sequence
from math import dist
from typing import Any

import numpy as np

from vla_ros.config import Config
from vla_ros.motion.spline import FIRST_POINT_NS, Array
from vla_ros.timeline.force import TARE_NS, ForceHistory, Wrench
from vla_ros.timeline.joints import JointHistory
from vla_ros.timeline.series import Series, StreamReport


class ArmSensors:
    """Motion reads these itself, so that it can stop the arm whatever the policy side does.

    Attributes:
        overload: The first excess of force or torque since it was last cleared.
    """

    def __init__(self, config: Config) -> None:
        self.joints = JointHistory(config, config.arm.joints, TARE_NS)
        self.force = None
        self._streams: list[Series[Any]] = [*self.joints.series.values()]
        if config.force:
            self.force = ForceHistory(config.force.topic, config.force, 4 * TARE_NS)
            self._streams.append(self.force)
        self.tare: Wrench | None = None
        self.overload = ""
        self._limits = config.force
        self._first_joint = config.arm.joints[0]
        self._stamp_delays_ns: deque[int] = deque(maxlen=50)

    def add_joints(
        self,
        topic: str,
        stamp_ns: int,
        names: Sequence[str],
        positions: Sequence[float],
        arrival_ns: int,
    ) -> None:
        self.joints.add(topic, stamp_ns, names, positions, arrival_ns)
        if self._first_joint in names:
            self._stamp_delays_ns.append(arrival_ns - stamp_ns)

    def add_wrench(self, stamp_ns: int, wrench: Wrench, arrival_ns: int) -> None:
        if self.force is None:
            return
        self.force.add_wrench(stamp_ns, wrench, arrival_ns)
        # Checked whatever its stamp: a late or repeated sample of a collision is still one.
        if not self.overload:
            self.overload = self._excess(wrench, 1.0)

    def still_loaded(self) -> bool:
        """Whether over half of the force or torque limit is acting now."""
        return self.force is not None and bool(self._excess(self.force.values[-1], 0.5))

    def _excess(self, wrench: Wrench, share: float) -> str:
        limits = self._limits
        if self.tare is None or limits is None:
            return ""
        if (force := dist(wrench[:3], self.tare[:3])) > share * limits.max_force_n:
            return f"a force of {force:.1f} N is over force.max_force_n ({limits.max_force_n:g})"
        if (torque := dist(wrench[3:], self.tare[3:])) > share * limits.max_torque_nm:
            limit = limits.max_torque_nm
            return f"a torque of {torque:.1f} N m is over force.max_torque_nm ({limit:g})"
        return ""

    def take_tare(self) -> None:
        """Take the mean of the last 0.2 s of samples as zero. Needs `problem` to be None."""
        if self.force is not None:
            self.tare = self.force.tare_before(self.force.times[-1])
        self.overload = ""

    @property
    def position(self) -> Array:
        """The newest position of each arm joint. Needs `problem` to be None."""
        return np.array([series.values[-1] for series in self.joints.series.values()])

    @property
    def position_ns(self) -> int:
        """When the oldest value in `position` was measured."""
        return min(series.times[-1] for series in self.joints.series.values())

    @property
    def shares_clock(self) -> bool:
        """Whether the joint stamps show that the controller's clock agrees with ours."""
        delays = self._stamp_delays_ns
        return bool(delays) and abs(min(delays)) < FIRST_POINT_NS // 4

    def problem(self, now_ns: int) -> str | None:
        return self.joints.problem(now_ns) or (self.force.problem(now_ns) if self.force else None)

    def reports(self, now_ns: int) -> list[StreamReport]:
        return [series.report(now_ns) for series in self._streams]

    def clear(self) -> None:
        self._stamp_delays_ns.clear()
        for series in self._streams:
            series.clear()
