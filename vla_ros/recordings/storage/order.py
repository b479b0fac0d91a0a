"""Merges the blocks of a bag's files into recorded order, in bounded memory."""

import heapq
from bisect import bisect_left
from collections.abc import Iterator, Sequence, Set
from operator import itemgetter

import numpy as np

from vla_ros.recordings.storage.base import Record, Storage

MAX_HELD_BYTES = 64 << 20
"""Memory for blocks that overlap in time. Beyond it, some are dropped and loaded again later."""

# Roughly what a message's Python objects take, beside its payload.
_RECORD_OVERHEAD_BYTES = 150
# This many stay loaded however large they are, or they would be reloaded for every few messages.
_MIN_HELD_BLOCKS = 4
_TIME = itemgetter(0)

# A position in a block: its next message's time in ns, the file's number, the block's number, and
# how many of its messages were yielded (-1 before it is opened). These sort in recorded order.
_Cursor = tuple[int, int, int, int]


def in_order(
    files: Sequence[Storage], skipped: Sequence[Set[int]]
) -> Iterator[tuple[int, list[Record]]]:
    """Yield a bag's messages by log time, and those of equal time by their place in the files.

    Args:
        files: The bag's files, in the order in which they were written.
        skipped: For each file, the channels to leave out.

    Yields:
        A file's index, and a run of consecutive messages from it.
    """
    unopened = [_first_cursors(number, file, skipped[number]) for number, file in enumerate(files)]
    cursors = [cursor for blocks in unopened if (cursor := next(blocks, None))]
    heapq.heapify(cursors)
    held: dict[tuple[int, int], tuple[list[Record], int]] = {}
    while cursors:
        _, number, block, yielded = heapq.heappop(cursors)
        if yielded < 0:
            yielded = 0
            if cursor := next(unopened[number], None):
                heapq.heappush(cursors, cursor)
        if (number, block) in held:
            records, size = held.pop((number, block))
        else:
            records, size = _load(files[number], block, skipped[number])
        end = len(records)
        if cursors:
            wins_ties = (number, block) < cursors[0][1:3]
            end = bisect_left(records, cursors[0][0] + wins_ties, lo=yielded, key=_TIME)
        if end > yielded:
            yield number, records[yielded:end]
        if end < len(records):
            heapq.heappush(cursors, (records[end][0], number, block, end))
            held[number, block] = (records, size)
            while len(held) > _MIN_HELD_BLOCKS and _bytes(held) > MAX_HELD_BYTES:
                del held[max(cursor for cursor in cursors if cursor[1:3] in held)[1:3]]


def _first_cursors(number: int, file: Storage, skipped: Set[int]) -> Iterator[_Cursor]:
    blocks = file.blocks
    for block in map(int, np.argsort(blocks.starts_ns, kind="stable")):
        if not blocks.channels[block] or not blocks.channels[block] <= skipped:
            yield blocks.starts_ns[block], number, block, -1


def _load(file: Storage, block: int, skipped: Set[int]) -> tuple[list[Record], int]:
    records = file.load(file.blocks.begins[block], file.blocks.ends[block], skipped)
    records.sort(key=_TIME)
    return records, sum(map(len, map(itemgetter(2), records))) + _RECORD_OVERHEAD_BYTES * len(
        records
    )


def _bytes(held: dict[tuple[int, int], tuple[list[Record], int]]) -> int:
    return sum(size for _, size in held.values())
