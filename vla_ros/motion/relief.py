"""Takes the strain off an arm that was blocked, by leading its command back to it."""

import numpy as np

from vla_ros.arrays import Array
from vla_ros.motion.plan import Plan, straight_duration_ns

_LOOK_BACK_NS = 3_000_000_000
_SPACING_NS = 5_000_000
_LIMIT_SHARE = 0.5


def way_to_relieve(
    plan: Plan, measured: Array, sag: Array, limits: Array, start_ns: int
) -> Plan | None:
    """Return a move to the point of `plan`'s own past at which the arm stands, if there is one.

    So a reading only ever chooses among positions that were commanded before, and a wrong reading
    chooses none.

    Args:
        plan: What the controller has played out.
        measured: Where the arm is said to be.
        sag: For each joint, how far from its command a free arm may rest.
        limits: (3, joints): velocity, acceleration and jerk.
        start_ns: When the move is to start.
    """
    past = plan.positions_at(np.arange(plan.end_ns, plan.end_ns - _LOOK_BACK_NS, -_SPACING_NS))
    misses = (np.abs(past - measured) / sag).max(axis=1)
    if misses[0] <= 1 or misses.min() > 1:
        return None
    start, end = plan.end_position, past[misses.argmin()]
    duration_ns = straight_duration_ns(np.abs(end - start), _LIMIT_SHARE * limits)
    return Plan.straight(start, end, start_ns, duration_ns)
