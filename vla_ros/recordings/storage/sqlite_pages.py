"""Finds the messages of a sqlite3 bag that SQLite refuses, by looking at every page.

A table's inner pages are written as it grows, so a cut can take away the path to rows that are
whole. The layout is that of https://www.sqlite.org/fileformat.html.
"""

import struct
from collections.abc import Set
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from vla_ros.recordings.storage.base import EndOfRecordsError, Record, RecordFile, Warn

# The first byte of a page that holds a table's rows.
_TABLE_LEAF = 13
# The length of a stored integer, by its column's serial type.
_INTEGER_BYTES = {1: 1, 2: 2, 3: 3, 4: 4, 5: 6, 6: 8}
# The serial types that stand for a value themselves, and take no bytes.
_CONSTANT_INTEGERS = {8: 0, 9: 1}
_NOT_A_MESSAGE = (struct.error, IndexError, KeyError, ValueError)


def _varint(data: bytes, offset: int) -> tuple[int, int]:
    """Return a variable-length integer and the offset after it."""
    value = 0
    for at in range(offset, offset + 8):
        value = value << 7 | data[at] & 0x7F
        if data[at] < 0x80:
            return value, at + 1
    return value << 8 | data[offset + 8], offset + 9


def _message(row: bytes) -> Record:
    """Read a row of the form (id, topic_id, timestamp, data), which no other table's rows have."""
    offset, at = _varint(row, 0)
    kinds: list[int] = []
    while at < offset and len(kinds) < 5:
        kind, at = _varint(row, at)
        kinds.append(kind)
    _, *integer_kinds, blob_kind = kinds
    integers = []
    for kind in integer_kinds:
        length = 0 if kind in _CONSTANT_INTEGERS else _INTEGER_BYTES[kind]
        stored = int.from_bytes(row[offset : offset + length], "big", signed=True)
        integers.append(_CONSTANT_INTEGERS.get(kind, stored))
        offset += length
    channel, time_ns = integers
    if blob_kind != 12 + 2 * (len(row) - offset):
        raise ValueError("the last column is not a blob")
    return time_ns, channel, row[offset:]


class SqlitePages(RecordFile):
    def __init__(self, path: Path, warn: Warn) -> None:
        super().__init__(path, warn)
        with path.open("rb") as file:
            page_bytes, reserved = struct.unpack(">16xH2xB", file.read(21))
            self._page_bytes: int = 65536 if page_bytes == 1 else page_bytes
            self._usable: int = self._page_bytes - reserved
            self.scan(file, self._page_bytes)

    def read_record(self, file: BinaryIO, skipped: Set[int], into: list[Record]) -> None:
        page = self.read_exactly(file, self._page_bytes)
        if page[0] != _TABLE_LEAF:
            return
        end = file.tell()
        for cell in range(min(int.from_bytes(page[3:5], "big"), len(page) // 6)):
            with suppress(EndOfRecordsError, *_NOT_A_MESSAGE):
                (offset,) = struct.unpack_from(">H", page, 8 + 2 * cell)
                record = _message(self._row(file, page, offset))
                if record[1] not in skipped:
                    into.append(record)
        file.seek(end)

    def _row(self, file: BinaryIO, page: bytes, offset: int) -> bytes:
        """Return a cell's row. The end of a long one lies in a chain of overflow pages."""
        length, offset = _varint(page, offset)
        _, offset = _varint(page, offset)
        # How much of a row stays on its own page follows the file format's formulas.
        if length <= self._usable - 35:
            return page[offset : offset + length]
        if length > self.size:
            raise EndOfRecordsError
        min_local = (self._usable - 12) * 32 // 255 - 23
        local = min_local + (length - min_local) % (self._usable - 4)
        if local > self._usable - 35:
            local = min_local
        pieces, left = [page[offset : offset + local]], length - local
        (number,) = struct.unpack_from(">I", page, offset + local)
        while left:
            if not 0 < (start := (number - 1) * self._page_bytes) < self.size:
                raise EndOfRecordsError
            file.seek(start)
            number = int.from_bytes(self.read_exactly(file, 4), "big")
            pieces.append(self.read_exactly(file, min(left, self._usable - 4)))
            left -= len(pieces[-1])
        return b"".join(pieces)
