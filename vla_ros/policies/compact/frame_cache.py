"""Remembers what an encoder made of the frames that it saw last."""

import hashlib
from collections import OrderedDict
from collections.abc import Callable, Hashable

import numpy as np
from numpy.typing import NDArray
from torch import Tensor


class FrameCache:
    """Knows a frame by its pixels, since callers reuse stamps and buffers.

    Frames are encoded singly. A batch's size changes the last bits of its results, and so an
    answer would depend on what happened to be remembered.
    """

    def __init__(self, capacity: int) -> None:
        self._capacity = capacity
        self._known: OrderedDict[Hashable, Tensor] = OrderedDict()

    def get(
        self,
        frame: NDArray[np.uint8],
        encode: Callable[[NDArray[np.uint8]], Tensor],
        context: Hashable = None,
    ) -> Tensor:
        """Return `encode(frame)`. `context` is whatever else the result depends on."""
        frame = np.ascontiguousarray(frame)
        key = (context, frame.shape, hashlib.blake2b(frame.data).digest())
        result = self._known.pop(key, None)
        self._known[key] = result = encode(frame) if result is None else result
        if len(self._known) > self._capacity:
            self._known.popitem(last=False)
        return result

    def clear(self) -> None:
        self._known.clear()
