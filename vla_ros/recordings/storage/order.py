"""Merges the blocks of a bag's files into recorded order, in bounded memory."""

import heapq
from bisect import bisect_left
from collections.abc import Iterator, Sequence, Set
from operator import itemgetter

import numpy as np

from vla_ros.recordings.storage.base import Record, Storage

MAX_HELD_BYTES = 64 << 20
"""Beyond this, blocks that overlap in time are let go, and loaded again when their turn comes."""

_RECORD_BYTES = 150
_MIN_HELD_BLOCKS = 4
_TIME = itemgetter(0)

# The time of a block's next message, the numbers of its file and of itself, and how many of its
# messages have been given out. The order of these tuples is the recorded order.
_Turn = tuple[int, int, int, int]


def in_order(
    files: Sequence[Storage], skipped: Sequence[Set[int]]
) -> Iterator[tuple[int, list[Record]]]:
    """Yield runs of messages by log time and then by place, each with the number of its file.

    `skipped` has, for each file, the channels to leave out.
    """
    unopened = [_first_turns(number, file, skipped[number]) for number, file in enumerate(files)]
    turns = [turn for blocks in unopened if (turn := next(blocks, None))]
    heapq.heapify(turns)
    held: dict[tuple[int, int], tuple[list[Record], int]] = {}
    while turns:
        _, number, block, given = heapq.heappop(turns)
        if given < 0:
            given = 0
            if turn := next(unopened[number], None):
                heapq.heappush(turns, turn)
        if (number, block) in held:
            records, size = held.pop((number, block))
        else:
            records, size = _load(files[number], block, skipped[number])
        end = len(records)
        if turns:
            wins_ties = (number, block) < turns[0][1:3]
            end = bisect_left(records, turns[0][0] + wins_ties, lo=given, key=_TIME)
        if end > given:
            yield number, records[given:end]
        if end < len(records):
            heapq.heappush(turns, (records[end][0], number, block, end))
            held[number, block] = (records, size)
            while len(held) > _MIN_HELD_BLOCKS and _bytes(held) > MAX_HELD_BYTES:
                del held[max(turn for turn in turns if turn[1:3] in held)[1:3]]


def _first_turns(number: int, file: Storage, skipped: Set[int]) -> Iterator[_Turn]:
    blocks = file.blocks
    for block in map(int, np.argsort(blocks.starts_ns, kind="stable")):
        if not blocks.channels[block] or not blocks.channels[block] <= skipped:
            yield blocks.starts_ns[block], number, block, -1


def _load(file: Storage, block: int, skipped: Set[int]) -> tuple[list[Record], int]:
    records = file.load(file.blocks.begins[block], file.blocks.ends[block], skipped)
    records.sort(key=_TIME)
    return records, sum(map(len, map(itemgetter(2), records))) + _RECORD_BYTES * len(records)


def _bytes(held: dict[tuple[int, int], tuple[list[Record], int]]) -> int:
    return sum(size for _, size in held.values())
