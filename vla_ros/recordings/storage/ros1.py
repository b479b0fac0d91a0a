"""Reads ROS 1 bags of format 2.0: by their index where it is sound, and otherwise by scanning."""

import struct
from collections.abc import Set
from io import SEEK_CUR, BytesIO
from pathlib import Path
from typing import BinaryIO

from vla_ros.recordings.storage.base import (
    BLOCK_BYTES,
    MAX_BYTES,
    Channel,
    DamageError,
    EndOfRecordsError,
    Record,
    RecordFile,
    Warn,
)
from vla_ros.recordings.storage.compression import packed_limit, unpack

MAGIC = b"#ROSBAG V"
_VERSION_LINE = b"#ROSBAG V2.0\n"
# Values of a record's `op` field, from the bag format's specification.
_MESSAGE = b"\x02"
_CHUNK = b"\x05"
_CHUNK_INFO = b"\x06"
_CONNECTION = b"\x07"
_MALFORMED = (struct.error, KeyError)
_UINT32 = struct.Struct("<I")
_TIME = struct.Struct("<II")  # seconds, nanoseconds

Fields = dict[bytes, bytes]


def _fields(data: bytes) -> Fields:
    fields, offset = {}, 0
    while offset < len(data):
        start = offset + 4
        offset = start + _UINT32.unpack_from(data, offset)[0]
        name, _, value = data[start:offset].partition(b"=")
        fields[name] = value
    return fields


def _number(field: bytes) -> int:
    return int.from_bytes(field[:8], "little")


def _time_ns(field: bytes) -> int:
    seconds, nanoseconds = _TIME.unpack(field)
    return int(seconds * 1_000_000_000 + nanoseconds)


def _read_head(stream: BinaryIO) -> tuple[bytes, Fields, int]:
    """Return a record's kind, its header's fields and the length of the data that follows."""
    try:
        (length,) = _UINT32.unpack(stream.read(4))
        if length > BLOCK_BYTES:
            raise EndOfRecordsError
        fields = _fields(stream.read(length))
        return fields[b"op"], fields, _UINT32.unpack(stream.read(4))[0]
    except _MALFORMED as error:
        raise EndOfRecordsError from error


class Ros1File(RecordFile):
    def __init__(self, path: Path, warn: Warn) -> None:
        super().__init__(path, warn)
        with path.open("rb") as file:
            if (line := file.read(len(_VERSION_LINE))) != _VERSION_LINE:
                raise DamageError(f"starts with {line!r}; only ROS 1 bags of format 2.0 are read")
            try:
                _, header, padding = _read_head(file)
            except EndOfRecordsError as error:
                raise DamageError("starts as a ROS 1 bag, but its header is missing") from error
            if header.get(b"encryptor", b"").removeprefix(b"rosbag/NoEncryptor"):
                raise DamageError("is encrypted. Run `rosbag decrypt` on a copy")
            first = file.tell() + padding
            try:
                self._read_index(file, header)
            except (EndOfRecordsError, OverflowError, *_MALFORMED):
                self.channels.clear()
                end = self.scan(file, first)
                warn(f"has no index, so it was cut short or never closed; it is read to byte {end}")

    def _read_index(self, file: BinaryIO, header: Fields) -> None:
        if not 0 < (start := _number(header[b"index_pos"])) <= self.size:
            raise EndOfRecordsError
        file.seek(start)
        for _ in range(_number(header[b"conn_count"]) + _number(header[b"chunk_count"])):
            kind, fields, length = _read_head(file)
            if kind not in (_CONNECTION, _CHUNK_INFO):
                raise EndOfRecordsError
            data = self.read_exactly(file, length)
            if kind == _CONNECTION:
                self._add_definition(fields, data)
            elif counts := dict(struct.iter_unpack("<II", data)):
                offset, start_ns = _number(fields[b"chunk_pos"]), _time_ns(fields[b"start_time"])
                self.counts.update(counts)
                self.blocks.add(offset, offset + 1, start_ns, counts)
                self.extend_span(start_ns, _time_ns(fields[b"end_time"]))
        if file.tell() < self.size and not self.counts:
            raise EndOfRecordsError

    def _add_definition(self, fields: Fields, data: bytes) -> None:
        names = (fields[b"topic"], _fields(data)[b"type"])
        topic, type_name = (name.decode(errors="replace") for name in names)
        self.channels.setdefault(_number(fields[b"conn"]), Channel(topic, type_name, "ros1"))

    def read_record(self, file: BinaryIO, skipped: Set[int], into: list[Record]) -> None:
        kind, fields, length = _read_head(file)
        if kind != _CHUNK:
            self._add(kind, fields, self.read_exactly(file, length), skipped, into)
            return
        compression = fields.get(b"compression", b"").decode(errors="replace")
        size, remaining = _number(fields.get(b"size", b"")), self.size - file.tell()
        # The recorder fills in both lengths when it closes a chunk. Until then its records just
        # follow, as they are or as one compressed stream.
        if not length and compression != "none":
            length, size = remaining + 1, MAX_BYTES
        packed = file.read(min(length, remaining, packed_limit(size)))
        file.seek(min(length, remaining) - len(packed), SEEK_CUR)
        data = unpack(compression, packed, size)
        stream, records, whole = BytesIO(data), list[Record](), len(data) == size
        try:
            while stream.tell() < len(data):
                kind, fields, body_length = _read_head(stream)
                if len(body := stream.read(body_length)) < body_length:
                    raise EndOfRecordsError
                self._add(kind, fields, body, skipped, records)
        except EndOfRecordsError:
            whole = False
        if not whole and length <= remaining:
            raise DamageError("a chunk does not match its size or its records' lengths")
        into += records
        if length > remaining:
            raise EndOfRecordsError

    def _add(
        self, kind: bytes, fields: Fields, data: bytes, skipped: Set[int], into: list[Record]
    ) -> None:
        try:
            if kind == _CONNECTION:
                self._add_definition(fields, data)
            elif kind == _MESSAGE and (channel := _number(fields[b"conn"])) not in skipped:
                into.append((_time_ns(fields[b"time"]), channel, data))
        except _MALFORMED as error:
            raise DamageError("a record is malformed") from error
