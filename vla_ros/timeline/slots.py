"""Which instants make the history of an observation. Every source of samples chooses by these."""

from bisect import bisect_left
from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar

from vla_ros.contract import Contract
from vla_ros.errors import InputError

S = TypeVar("S")
W = TypeVar("W")


def nearest(times_ns: Sequence[int], time_ns: int, tolerance_ns: int) -> int | None:
    """Return the index of the sorted time nearest to `time_ns`, the earlier on a tie.

    Returns None if that time is further away than `tolerance_ns`.
    """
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
    window_readers: Iterable[Callable[[int], W]] = (),
) -> tuple[list[S], list[list[W]], list[bool]]:
    """Fill a history. An older slot that has nothing repeats its successor, and is masked.

    Args:
        aims_ns: The time that each of the H slots aims at, oldest first.
        slot_at: Gives the frames and state for an aim, or raises InputError.
        window_readers: For each sensor, what gives its window for an aim, or raises InputError.

    Returns:
        The H slots; for each sensor its H windows; and the mask, (H,), which is true where the
        slot and every window are the aim's own.

    Raises:
        InputError: The newest slot, or one of its windows, does not exist.
    """
    slots, mask = _or_successor(aims_ns, slot_at)
    windows = []
    for window_at in window_readers:
        own, found = _or_successor(aims_ns, window_at)
        windows.append(own)
        mask = [a and b for a, b in zip(mask, found, strict=True)]
    return slots, windows, mask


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
