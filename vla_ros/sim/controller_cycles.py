"""The output of a real joint_trajectory_controller, as its `controller_state` tells it."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from vla_ros.messages.inputs import nanoseconds
from vla_ros.sim.output_meter import OutputMeter
from vla_ros.sim.scene import Vector


@dataclass(frozen=True, eq=False)
class Cycle:
    """One control cycle. The controller does not publish every one.

    Attributes:
        stamp_ns: The time that the controller was told.
        start_ns: When the trajectory that it plays began.
        trajectory_ns: The time at which it sampled that trajectory.
        speed_factor: The pace of that time.
        output: The positions that it gave the hardware, in its own order of joints.
    """

    stamp_ns: int
    start_ns: int
    trajectory_ns: int
    speed_factor: float
    output: Vector

    @classmethod
    def from_state(cls, state: Any) -> "Cycle":
        """Read a JointTrajectoryControllerState."""
        stamp_ns = nanoseconds(state.header.stamp)
        start_ns = stamp_ns - nanoseconds(state.feedback.time_from_start)
        trajectory_ns = start_ns + nanoseconds(state.reference.time_from_start)
        output = np.array(state.output.positions or state.reference.positions)
        factor = getattr(state, "speed_scaling_factor", 1.0)
        return cls(stamp_ns, start_ns, trajectory_ns, factor, output)


class CycleMeter(OutputMeter):
    """Measures in the controller's trajectory time, and beside that by its stamps.

    The manager reads the clock once for a cycle's stamp and once for its period, and trajectory
    time is the sum of the periods. Whatever holds it up between the two readings looks, by the
    stamps, like a jolt: 10 µs at 1 rad/s and 500 Hz is 5 rad/s².

    Attributes:
        by_stamps: The same figures with that jitter left in.
        peak_slip_ns: The most by which, while the arm moved, trajectory time went further or less
            far in one cycle than the stamps and the speed factor say. It is all that separates the
            two sets of figures, and would also show a slowed controller leaping along its plan.
    """

    def __init__(self, first: Cycle) -> None:
        super().__init__(first.output)
        self.by_stamps = OutputMeter(first.output)
        self.peak_slip_ns = 0
        self._last, self._moving = first, False

    def add_cycle(self, cycle: Cycle) -> None:
        last = self._last
        stamps_ns = cycle.stamp_ns - last.stamp_ns
        if stamps_ns <= 0:
            return
        self._last, took_up = cycle, cycle.start_ns != last.start_ns
        played_ns = cycle.trajectory_ns - last.trajectory_ns
        # While the controller is paused its trajectory time stands still, so use the stamps.
        self.add(cycle.output, played_ns if played_ns > 0 else stamps_ns, took_up)
        self.by_stamps.add(cycle.output, stamps_ns, took_up)
        was_moving, self._moving = self._moving, bool((cycle.output != last.output).any())
        if was_moving and self._moving:
            slow, fast = sorted((last.speed_factor, cycle.speed_factor))
            slip_ns = max(slow * stamps_ns - played_ns, played_ns - fast * stamps_ns)
            self.peak_slip_ns = max(self.peak_slip_ns, round(slip_ns))

    def figures(self) -> dict[str, float]:
        return super().figures() | {
            "stamped_peak_velocity": self.by_stamps.peak_velocity,
            "stamped_peak_acceleration": self.by_stamps.peak_acceleration,
        }
