"""What every kind of storage file offers: channels, counts, and messages in blocks."""

from abc import ABC, abstractmethod
from array import array
from collections import Counter
from collections.abc import Callable, Iterable, Set
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

BLOCK_BYTES = 1 << 20
"""How much of a file makes a block, where the format has no chunks of its own."""

MAX_BYTES = 1 << 30
"""The largest message or chunk. A greater length is taken for damage."""

Record = tuple[int, int, bytes]
"""A message as stored: its log time in nanoseconds, its channel's number and its payload."""

Warn = Callable[[str], None]


class DamageError(Exception):
    """Part of a file cannot be read. The text says why."""


class EndOfRecordsError(Exception):
    """No record can be found from here on."""


@dataclass(frozen=True)
class Channel:
    """A publisher's topic, type and serialisation format, as the file spells them."""

    topic: str
    type: str
    encoding: str


class Blocks:
    """A file's index: each block's position, earliest time and channels, in 32 bytes a block."""

    def __init__(self) -> None:
        self.begins, self.ends, self.starts_ns = array("Q"), array("Q"), array("q")
        self.channels: list[frozenset[int]] = []
        self._sets: dict[frozenset[int], frozenset[int]] = {}

    def add(self, begin: int, end: int, start_ns: int, channels: Iterable[int]) -> None:
        """Add the block from `begin` to `end`, in bytes or rows. No `channels` means any."""
        self.begins.append(begin)
        self.ends.append(end)
        self.starts_ns.append(start_ns)
        numbers = frozenset(channels)
        self.channels.append(self._sets.setdefault(numbers, numbers))


class Storage(ABC):
    """One of a bag's files, indexed as blocks of messages that can be loaded separately.

    It is opened anew for each block, so a bag of many files holds none open.

    Attributes:
        channels, counts: Each channel's description and number of messages, by its number.
        span_ns: The earliest and the latest log time, or None if it has no messages.
    """

    def __init__(self, path: Path, warn: Warn) -> None:
        self.path, self.warn = path, warn
        self.size = path.stat().st_size
        self.channels: dict[int, Channel] = {}
        self.definitions: dict[str, str] = {}  # of its ROS 2 types, where it holds them as .msg
        self.clear()

    def clear(self) -> None:
        self.counts: Counter[int] = Counter()
        self.blocks = Blocks()
        self.span_ns: tuple[int, int] | None = None

    def extend_span(self, start_ns: int, end_ns: int) -> None:
        first_ns, last_ns = self.span_ns or (start_ns, end_ns)
        self.span_ns = (min(first_ns, start_ns), max(last_ns, end_ns))

    def add_block(self, begin: int, end: int, records: list[Record]) -> None:
        if records:
            times, channels, _ = zip(*records, strict=True)
            self.counts.update(channels)
            self.blocks.add(begin, end, min(times), channels)
            self.extend_span(min(times), max(times))

    @abstractmethod
    def load(self, begin: int, end: int, skipped: Set[int]) -> list[Record]:
        """Return a block's messages in file order, but for those on the `skipped` channels."""


class RecordFile(Storage):
    """A file that can be read record by record from the front, whatever became of its index."""

    @abstractmethod
    def read_record(self, file: BinaryIO, skipped: Set[int], into: list[Record]) -> None:
        """Append the messages of the record at the file's position, and move past it.

        Raises DamageError after passing a bad record, and EndError where it cannot pass.
        """

    def scan(self, file: BinaryIO, offset: int) -> int:
        """Find the blocks and counts by reading, and return the offset where reading stopped."""
        self.clear()
        while True:
            records, end, more = self._read_run(file, offset, offset + BLOCK_BYTES, frozenset())
            self.add_block(offset, end + (not more), records)
            if not more:
                return end
            offset = end

    def load(self, begin: int, end: int, skipped: Set[int]) -> list[Record]:
        with self.path.open("rb") as file:
            return self._read_run(file, begin, end, skipped)[0]

    def read_exactly(self, file: BinaryIO, length: int) -> bytes:
        """Read exactly `length` bytes, which is checked before anything is allocated."""
        if length > min(MAX_BYTES, self.size - file.tell()):
            raise EndOfRecordsError
        return file.read(length)

    def _read_run(
        self, file: BinaryIO, offset: int, end: int, skipped: Set[int]
    ) -> tuple[list[Record], int, bool]:
        """Read the records that begin from `offset` to before `end`.

        Returns:
            Their messages, the offset at which reading stopped, and whether more may follow.
        """
        records: list[Record] = []
        file.seek(min(offset, self.size))
        while offset < end:
            try:
                self.read_record(file, skipped, records)
            except DamageError as error:
                self.warn(f"is damaged at byte {offset}, and messages there are lost: {error}")
            except EndOfRecordsError:
                return records, offset, False
            offset = file.tell()
        return records, offset, True
