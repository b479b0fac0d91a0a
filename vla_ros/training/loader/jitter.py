"""Time jitter: an augmentation that moves a sample's older history slots a little in time."""

from collections.abc import Sequence

import numpy as np

from vla_ros.contract import Contract
from vla_ros.errors import InputError
from vla_ros.timeline.slots import choose_slots, history_aims, nearest


def reach_ns(contract: Contract) -> int:
    """Return how far before its step a slot can lie, if jitter is a whole history skip."""
    if contract.history == 1:
        return 0
    skip_ns = contract.history_skip * contract.frame_period_ns
    return contract.history_span_ns + skip_ns + contract.frame_tolerance_ns


def jittered_rows(
    stamps_ns: Sequence[int], contract: Contract, jitter: float, rng: np.random.Generator
) -> tuple[list[int], list[bool]]:
    """Choose a step's history rows, with every slot but the newest moved at random.

    Args:
        stamps_ns: The stamps of the rows that the slots may use. The last is the step's own.
        contract: Gives the slots' times before they are moved.
        jitter: The largest move either way, in frames.
        rng: Draws the moves.

    Returns:
        Each slot's index into `stamps_ns`, oldest first, and the history's mask.
    """
    *aims_ns, time_ns = history_aims(contract, stamps_ns[-1])
    shifts_ns = rng.uniform(-jitter, jitter, len(aims_ns)) * contract.frame_period_ns
    moved_ns = sorted(aim + round(shift) for aim, shift in zip(aims_ns, shifts_ns, strict=True))

    def row_at(aim_ns: int) -> int:
        row = nearest(stamps_ns, aim_ns, contract.frame_tolerance_ns)
        if row is None:
            raise InputError("no frame is near the aim")
        return row

    rows, _, mask = choose_slots([*moved_ns, time_ns], row_at)
    return rows, mask
