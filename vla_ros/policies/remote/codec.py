"""openpi's encoding: a msgpack map, in which an array is a map of its bytes, dtype and shape."""

import math
import re
import reprlib
from collections.abc import Mapping
from typing import Any

import msgpack
import numpy as np
from numpy.typing import NDArray

from vla_ros.errors import InputError

# One byte of msgpack can become a Python object of sixty bytes, so a limit on a message's size
# does not bound its memory. This limits the separate values in the whole message.
_MAX_VALUES = 200_000
# The entries of one list or map, for which msgpack allocates before it has read them.
_MAX_CONTAINER = 4096
# Twice the four axes of the largest input, a history of images.
_MAX_AXES = 8
# Booleans, integers, floats and short strings: nothing that holds Python objects.
_PLAIN_DTYPE = re.compile(r"[<>|=]?(b1|[iu][1248]|f[248]|[SU][1-9]\d{0,3})")


class Encoder:
    """Encodes into one buffer that it reuses, which saves a copy of each request's images."""

    def __init__(self) -> None:
        self._packer = msgpack.Packer(
            default=_array_as_map, autoreset=False, unicode_errors="replace"
        )

    def __call__(self, message: Mapping[str, Any]) -> memoryview:
        """Return a view of the buffer. Release it, by `with`, before the next call."""
        self._packer.reset()
        self._packer.pack(message)
        view: memoryview = self._packer.getbuffer()
        return view


def encode(message: Mapping[str, Any]) -> bytes:
    return bytes(msgpack.packb(message, default=_array_as_map, unicode_errors="replace"))


def decode(data: bytes | bytearray | memoryview) -> dict[Any, Any]:
    """Return the map in `data`, with read-only arrays, or raise InputError."""
    values = 0

    def counted(container: Any) -> Any:
        nonlocal values
        values += len(container) + 1
        if values > _MAX_VALUES:
            raise InputError(f"it holds over {_MAX_VALUES} separate values; send arrays, not lists")
        return container

    try:
        message = msgpack.unpackb(
            data,
            object_hook=lambda fields: _map_as_array(counted(fields)),
            list_hook=counted,
            max_array_len=_MAX_CONTAINER,
            max_map_len=_MAX_CONTAINER,
        )
    except (ValueError, TypeError, OverflowError, msgpack.UnpackException) as error:
        raise InputError(f"it is not readable msgpack ({str(error)[:100]})") from error
    if not isinstance(message, dict):
        raise InputError(f"it holds a value of the type {type(message).__name__}, not a map")
    return message


def numbers(value: Any, name: str) -> NDArray[Any]:
    """Return an array, a number or nested lists as an array of finite numbers."""
    try:
        # Among lists, one long string would set the size of every element.
        array = value if isinstance(value, np.ndarray) else np.array(value, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"'{name}' is not an array of numbers") from error
    if value is None or array.dtype.kind not in "biuf":
        raise InputError(f"'{name}' is not an array of numbers")
    if array.dtype.kind == "f" and not finite(array):
        raise InputError(f"'{name}' holds NaN or infinity")
    return array


def finite(array: NDArray[Any]) -> bool:
    """Return `np.isfinite(array).all()`, several times quicker for a small array."""
    return 0 not in np.isfinite(array).tobytes()


def _array_as_map(value: Any) -> Any:
    if isinstance(value, np.generic):
        return value.item()
    if not isinstance(value, np.ndarray) or value.dtype.hasobject:
        raise TypeError(f"a {type(value).__name__} cannot be sent")
    # Images go into the message without a copy on the way.
    data = value.ravel().data if value.dtype == np.uint8 else value.tobytes()
    return {b"__ndarray__": True, b"data": data, b"dtype": value.dtype.str, b"shape": value.shape}


def _map_as_array(fields: dict[Any, Any]) -> Any:
    if b"__ndarray__" not in fields and b"__npgeneric__" not in fields:
        return fields
    data, dtype, shape = fields.get(b"data"), fields.get(b"dtype"), fields.get(b"shape")
    if not (isinstance(dtype, str) and _PLAIN_DTYPE.fullmatch(dtype)):
        raise InputError(f"an array has the dtype {reprlib.repr(dtype)}, which is not a plain one")
    if b"__npgeneric__" in fields:
        return data
    if not (
        isinstance(data, bytes)
        and isinstance(shape, list)
        and len(shape) <= _MAX_AXES
        and all(type(side) is int and 0 <= side < 2**31 for side in shape)
        and math.prod(shape) * np.dtype(dtype).itemsize == len(data)
    ):
        raise InputError(f"the bytes of an array do not fill its shape, {reprlib.repr(shape)}")
    return np.frombuffer(data, dtype).reshape(shape)
