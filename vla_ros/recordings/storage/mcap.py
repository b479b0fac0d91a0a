"""Reads MCAP files: by their summary where it is sound, and otherwise by scanning them.

The mcap package is not used because it reads nothing of a chunk that was cut short, keeps an object
for each chunk, and builds several for each message.
"""

import struct
import zlib
from collections.abc import Set
from contextlib import suppress
from io import SEEK_CUR, BytesIO
from pathlib import Path
from typing import BinaryIO

from vla_ros.errors import newer_version
from vla_ros.recordings.storage.base import (
    BLOCK_BYTES,
    Channel,
    DamageError,
    EndOfRecordsError,
    Record,
    RecordFile,
    Warn,
)
from vla_ros.recordings.storage.compression import packed_limit, unpack

MAGIC = b"\x89MCAP0\r\n"
# Record opcodes, from the MCAP specification.
_HEADER = 1
_FOOTER = 2
_SCHEMA = 3
_CHANNEL = 4
_MESSAGE = 5
_CHUNK = 6
_CHUNK_INDEX = 8
_STATISTICS = 11
_METADATA = 12
# Our bags have a metadata record right after the header. It gives the version of the format of our
# own topics.
OUR_RECORD = "vla_ros"
FORMAT_KEY = "vla_ros_format"
FORMAT_VERSION = 1
# Enough of a file's start to hold the header and that record.
_START_BYTES = 256

# Times are unsigned in the format. Read as signed they fit the index, and last until 2262.
_PREFIX = struct.Struct("<BQ")  # opcode, length
_MESSAGE_HEAD = struct.Struct("<H4xq8x")  # channel, log time
_CHUNK_HEAD = struct.Struct("<16xQII")  # unpacked size, CRC, length of the compression's name
_CHUNK_INDEX_HEAD = struct.Struct("<q8xQ8xI")  # start time, offset, length of the channels' map
_STATISTICS_HEAD = struct.Struct("<Q14xIqqI")  # messages, chunks, start, end, length of the counts
_TAIL = struct.Struct("<BQQ8xI8s")  # the footer's prefix, the summary's offset and CRC, the magic


def _texts(body: bytes, offset: int, count: int) -> list[str]:
    texts = []
    for _ in range(count):
        (length,) = struct.unpack_from("<I", body, offset)
        offset += 4 + length
        if offset > len(body):
            raise struct.error("a name runs past its record")
        texts.append(body[offset - length : offset].decode(errors="replace"))
    return texts


def _by_channel(body: bytes, offset: int, length: int) -> dict[int, int]:
    return dict(struct.iter_unpack("<HQ", body[offset : offset + length]))


def _our_version(head: bytes) -> int:
    """Return our format's version from a file's first bytes, or 0 if another program wrote it."""
    with suppress(struct.error, ValueError):
        start = len(MAGIC) + _PREFIX.size + _PREFIX.unpack_from(head, len(MAGIC))[1]
        opcode, body = head[start : start + 1], head[start + _PREFIX.size :]
        if opcode == bytes([_METADATA]) and _texts(body, 0, 1) == [OUR_RECORD]:
            key, version = _texts(body, 4 + len(OUR_RECORD) + 4, 2)  # past the map's length
            return int(version) if key == FORMAT_KEY else 0
    return 0


class McapFile(RecordFile):
    def __init__(self, path: Path, warn: Warn) -> None:
        super().__init__(path, warn)
        self._types: dict[int, str] = {}
        self._lacks_schemas = False
        with path.open("rb") as file:
            head = file.read(_START_BYTES)
            if head[len(MAGIC) : len(MAGIC) + 1] != bytes([_HEADER]):
                raise DamageError("starts as an MCAP file, but its header is missing")
            if (version := _our_version(head)) > FORMAT_VERSION:
                raise DamageError(newer_version(version, FORMAT_VERSION))
            try:
                self._read_summary(file)
            except (DamageError, EndOfRecordsError, struct.error, OverflowError):
                self.channels.clear()
                self._types.clear()
                end = self.scan(file, len(MAGIC))
                file.seek(end)
                if file.read(1) != bytes([_FOOTER]) or self.size - end != _TAIL.size:
                    warn(f"was cut short or is damaged at byte {end}, and is read up to there")

    def _read_summary(self, file: BinaryIO) -> None:
        """Fill the index from the summary at the file's end. Raises if it is missing or unsound."""
        footer = file.seek(max(0, self.size - _TAIL.size))
        opcode, _, start, crc, magic = _TAIL.unpack(file.read())
        if (opcode, magic) != (_FOOTER, MAGIC) or not 0 < start < footer:
            raise DamageError("no summary")
        file.seek(start)
        found_crc, messages, chunks = 0, None, None
        while file.tell() < footer:
            opcode, length = _PREFIX.unpack(prefix := self.read_exactly(file, _PREFIX.size))
            if not opcode or length > 64 * BLOCK_BYTES:
                raise DamageError("not a summary")
            body = self.read_exactly(file, length)
            found_crc = zlib.crc32(body, zlib.crc32(prefix, found_crc))
            if opcode == _CHUNK_INDEX:
                start_ns, offset, size = _CHUNK_INDEX_HEAD.unpack_from(body)
                channels = _by_channel(body, _CHUNK_INDEX_HEAD.size, size)
                self.blocks.add(offset, offset + 1, start_ns, channels)
            elif opcode == _STATISTICS:
                messages, chunks, start_ns, end_ns, size = _STATISTICS_HEAD.unpack_from(body)
                self.counts.update(_by_channel(body, _STATISTICS_HEAD.size, size))
                self.extend_span(start_ns, end_ns)
            else:
                self._add_definition(opcode, body)
        # The CRC covers the footer too, up to its own field.
        found_crc = zlib.crc32(file.read(_TAIL.size - 4 - len(MAGIC)), found_crc)
        if not (
            crc in (0, found_crc)
            and 0 < len(self.blocks.begins) == chunks
            and 0 < self.counts.total() == messages
            and all(number in self.channels for number in self.counts)
            and not self._lacks_schemas
        ):
            raise DamageError("an incomplete summary")

    def _add_definition(self, opcode: int, body: bytes) -> None:
        if opcode == _SCHEMA:
            self._types[struct.unpack_from("<H", body)[0]] = _texts(body, 2, 1)[0]
            with suppress(struct.error):  # most topics can be read without it
                name, encoding, definition = _texts(body, 2, 3)
                if encoding == "ros2msg" and definition:
                    self.definitions[name] = definition
        elif opcode == _CHANNEL:
            number, schema = struct.unpack_from("<HH", body)
            topic, encoding = _texts(body, 4, 2)
            known = self.channels.get(number)
            if known is None or not known.type:
                self.channels[number] = Channel(topic, self._types.get(schema, ""), encoding)
            if schema and schema not in self._types:
                self._lacks_schemas = True

    def read_record(self, file: BinaryIO, skipped: Set[int], into: list[Record]) -> None:
        opcode, length = _PREFIX.unpack(self.read_exactly(file, _PREFIX.size))
        end = file.tell() + length
        # A crash of the whole machine can leave zeros at a file's end.
        if opcode in (0, _FOOTER) or (end > self.size and opcode != _CHUNK):
            raise EndOfRecordsError
        try:
            if opcode == _CHUNK:
                into += self._read_chunk(file, skipped, cut=end > self.size)
            elif opcode == _MESSAGE and length >= _MESSAGE_HEAD.size:
                channel, time_ns = _MESSAGE_HEAD.unpack(file.read(_MESSAGE_HEAD.size))
                if channel not in skipped:
                    into.append(
                        (time_ns, channel, self.read_exactly(file, length - _MESSAGE_HEAD.size))
                    )
            elif opcode in (_SCHEMA, _CHANNEL):
                self._add_definition(opcode, self.read_exactly(file, length))
        except struct.error as error:
            raise DamageError("a record is malformed") from error
        finally:
            file.seek(min(end, self.size))
        if end > self.size:
            raise EndOfRecordsError

    def _read_chunk(self, file: BinaryIO, skipped: Set[int], cut: bool) -> list[Record]:
        """Return a chunk's messages. If the file ends within it, `cut`, return the whole ones."""
        size, crc, name_length = _CHUNK_HEAD.unpack(self.read_exactly(file, _CHUNK_HEAD.size))
        compression = self.read_exactly(file, min(name_length, 32)).decode(errors="replace")
        (length,) = struct.unpack("<Q", self.read_exactly(file, 8))
        length = min(length, packed_limit(size), self.size - file.tell())
        if compression:
            data = unpack(compression, file.read(length), size)
            file, length = BytesIO(data), len(data)
        if not cut and length != size:
            raise DamageError("a chunk does not have the size that it declares")

        # Plain chunks are read straight from the file, so that an image is copied only once.
        records, found_crc, read = [], 0, file.read
        while length >= _PREFIX.size:
            opcode, size = _PREFIX.unpack(head := read(_PREFIX.size))
            if size > length - _PREFIX.size or not opcode:
                break
            length -= _PREFIX.size + size
            if opcode == _MESSAGE and size >= _MESSAGE_HEAD.size:
                head += read(_MESSAGE_HEAD.size)
                channel, time_ns = _MESSAGE_HEAD.unpack_from(head, _PREFIX.size)
                if channel in skipped and not crc:
                    file.seek(size - _MESSAGE_HEAD.size, SEEK_CUR)
                    continue
                body = read(size - _MESSAGE_HEAD.size)
                if channel not in skipped:
                    records.append((time_ns, channel, body))
            else:
                self._add_definition(opcode, body := read(size))
            if crc:
                found_crc = zlib.crc32(body, zlib.crc32(head, found_crc))
        if not cut and (length or found_crc != crc):
            raise DamageError("a chunk does not match its records' lengths or its checksum")
        return records
