"""A plan as a trajectory controller would play it, computed by SciPy."""

import numpy as np
from scipy.interpolate import BPoly


def positions_on(plan, times_ns):
    """Return (times, joints), on the quintics through the knots. Before and after them it rests."""
    if len(plan.times_ns) == 1:
        return np.tile(plan.states[0, 0], (len(times_ns), 1))
    knots_s = plan.times_ns / 1e9
    times_s = np.clip(np.array(times_ns) / 1e9, knots_s[0], knots_s[-1])
    return BPoly.from_derivatives(knots_s, plan.states)(times_s)
