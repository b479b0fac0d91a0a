"""Unpacks chunks, messages and files, without trusting the sizes that they declare."""

import bz2
from collections.abc import Callable, Iterator
from pathlib import Path

import lz4.frame  # type: ignore[import-untyped]
import zstandard

from vla_ros.recordings.storage.base import MAX_BYTES, DamageError, Warn

ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"
# Data is unpacked in pieces, so that a corrupt size is never allocated in one go.
_PIECE_BYTES = 16 << 20
_DECOMPRESSORS = {"bz2": bz2.BZ2Decompressor, "lz4": lz4.frame.LZ4FrameDecompressor}


def packed_limit(size: int) -> int:
    """Return an upper bound on the compressed length of `size` bytes, to cap a corrupt length."""
    return min(size + size // 8 + 1024, MAX_BYTES)


def unpack(compression: str, data: bytes, size: int) -> bytes:
    """Return at most `size` bytes. Data that was cut short gives what lies before the cut."""
    if compression in ("", "none"):
        return data
    if compression not in ("zstd", *_DECOMPRESSORS):
        raise DamageError(f"the compression is {compression[:20]!r}, not zstd, lz4 or bz2")
    try:
        return b"".join(_pieces(compression, data, min(size, MAX_BYTES)))
    except (zstandard.ZstdError, RuntimeError, OSError) as error:
        raise DamageError(f"the {compression} data does not unpack ({error})") from error


def unpack_message(data: bytes) -> bytes:
    """Undo rosbag2's message compression."""
    try:
        size = zstandard.frame_content_size(data)
    except zstandard.ZstdError as error:
        raise DamageError(f"the zstd data does not unpack ({error})") from error
    return unpack("zstd", data, MAX_BYTES if size < 0 else size)


def unpack_file(source: Path, target: Path, warn: Warn) -> None:
    """Undo rosbag2's file compression, as far as the file goes."""
    with source.open("rb") as packed, target.open("wb") as unpacked:
        try:
            zstandard.ZstdDecompressor().copy_stream(packed, unpacked)
        except zstandard.ZstdError as error:
            if not unpacked.tell():
                raise DamageError(f"does not unpack as zstd ({error})") from error
            warn(f"unpacks only in part, and what it gave may be damaged ({error})")


def _pieces(compression: str, data: bytes, size: int) -> Iterator[bytes]:
    read = _reader(compression, data)
    while size > 0 and (piece := read(min(size, _PIECE_BYTES))):
        size -= len(piece)
        yield piece


def _reader(compression: str, data: bytes) -> Callable[[int], bytes]:
    if compression == "zstd":
        return zstandard.ZstdDecompressor().stream_reader(data, read_across_frames=True).read
    decompressor, inputs = _DECOMPRESSORS[compression](), iter([data])
    return lambda n: b"" if decompressor.eof else decompressor.decompress(next(inputs, b""), n)
