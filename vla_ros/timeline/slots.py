"""Which instants make the history of an observation. Every source of samples chooses by these."""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from typing import TypeVar

from vla_ros.contract import Contract
from vla_ros.errors import InputError

S = TypeVar("S")
W = TypeVar("W")


def nearest(times_ns: Sequence[int], time_ns: int, tolerance_ns: int) -> int | None:
    """Return the index of the sorted time nearest to `time_ns`, the earlier on a tie."""
    index = bisect_left(times_ns, time_ns)
    if index == len(times_ns) or (
        index and time_ns - times_ns[index - 1] <= times_ns[index] - time_ns
    ):
        index -= 1
    return index if index >= 0 and abs(times_ns[index] - time_ns) <= tolerance_ns else None


def history_aims(contract: Contract, time_ns: int) -> list[int]:
    """Return the time that each slot aims at, oldest first."""
    step_ns = contract.history_skip * contract.frame_period_ns
    return [time_ns - age * step_ns for age in reversed(range(contract.history))]


def choose_slots(
    aims_ns: Sequence[int],
    slot_at: Callable[[int], S],
    window_at: Callable[[int], W] | None = None,
) -> tuple[list[S], list[W], list[bool]]:
    """Return the slots, their force windows and the mask, each oldest first.

    `slot_at` and `window_at` take an aim, and raise InputError where they have nothing for it.
    The newest slot must exist. An older one that does not repeats its successor, and is masked.
    """
    slots, mask = _or_successor(aims_ns, slot_at)
    if window_at is None:
        return slots, [], mask
    windows, found = _or_successor(aims_ns, window_at)
    return slots, windows, [a and b for a, b in zip(mask, found, strict=True)]


def _or_successor(aims_ns: Sequence[int], read: Callable[[int], S]) -> tuple[list[S], list[bool]]:
    values, found = [read(aims_ns[-1])], [True]
    for aim_ns in aims_ns[-2::-1]:
        try:
            values.append(read(aim_ns))
            found.append(True)
        except InputError:
            values.append(values[-1])
            found.append(False)
    return values[::-1], found[::-1]
