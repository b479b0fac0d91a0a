"""A client's long binary frame (RFC 6455, section 5.2), made and read in memory that is kept.

Between its two sides `websockets` would copy the images five times, which costs more than sending
them. Every other frame is left to it.
"""

import secrets
import struct

import numpy as np

LONG_FRAME_BYTES = 1 << 16
HEADER_BYTES = 14
_HEADER = struct.Struct("!HQ4s")
_FINAL_BINARY_MASKED_LONG = 0x82FF


def frame_memory(size: int) -> memoryview:
    """Return room for a frame, in which the payload is aligned. Unused pages cost nothing."""
    return np.empty(16 + size, np.uint8).data[16 - HEADER_BYTES :]


class Masker:
    def __init__(self) -> None:
        self._memory = frame_memory(0)

    def frame(self, message: bytes | memoryview) -> memoryview:
        """Return the frame of a message of `LONG_FRAME_BYTES` or more. The next overwrites it."""
        size, key = len(message), secrets.token_bytes(4)
        if len(self._memory) < HEADER_BYTES + size:
            self._memory = frame_memory(size)
        frame = self._memory[: HEADER_BYTES + size]
        _HEADER.pack_into(frame, 0, _FINAL_BINARY_MASKED_LONG, size, key)
        _mask(message, key, frame[HEADER_BYTES:])
        return frame


def long_frame_length(start: memoryview) -> int:
    """Return the length, header included, of the frame that begins so; 0 for another kind."""
    if len(start) < HEADER_BYTES:
        return 0
    kind, size, _ = _HEADER.unpack_from(start)
    return HEADER_BYTES + size if kind == _FINAL_BINARY_MASKED_LONG else 0


def unmasked(frame: memoryview) -> memoryview:
    """Return the payload of a whole long frame, unmasked where it lies."""
    payload = frame[HEADER_BYTES:]
    _mask(payload, _HEADER.unpack_from(frame)[2], payload)
    return payload


def masked_length(size: int) -> int:
    """Return the least that a client's frame with a payload of `size` takes on the wire."""
    return size + (6 if size < 126 else 8 if size < LONG_FRAME_BYTES else HEADER_BYTES)


def _mask(source: bytes | memoryview, key: bytes, target: memoryview) -> None:
    words = len(source) // 4
    out = np.frombuffer(target, np.uint32, words)
    given = out if source is target else np.frombuffer(source, np.uint32, words)
    np.bitwise_xor(given, np.frombuffer(key, np.uint32), out)
    for index in range(4 * words, len(source)):
        target[index] = source[index] ^ key[index % 4]
