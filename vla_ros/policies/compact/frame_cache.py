"""Remembers what an encoder made of the frames that it saw last."""

import hashlib
from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterable

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor


class FrameCache:
    """Knows a frame by its pixels, since callers reuse stamps and buffers."""

    def __init__(self, capacity: int) -> None:
        self._capacity = capacity
        self._known: OrderedDict[Hashable, Tensor] = OrderedDict()

    def get(
        self,
        frames: NDArray[np.uint8],
        encode: Callable[[NDArray[np.uint8]], Iterable[Tensor]],
        context: Hashable = None,
    ) -> Tensor:
        """Return the frames' encodings, stacked.

        Args:
            frames: (N, height, width, 3).
            encode: Is given only the frames that are new, and gives an encoding for each.
            context: Whatever else an encoding depends on, such as the instruction.
        """
        frames = np.ascontiguousarray(frames)
        keys = [(context, frame.shape, hashlib.blake2b(frame.data).digest()) for frame in frames]
        if new := {key: row for row, key in enumerate(keys) if key not in self._known}:
            self._known.update(zip(new, encode(frames[list(new.values())]), strict=True))
        for key in keys:
            self._known.move_to_end(key)
        encodings = torch.stack([self._known[key] for key in keys])
        while len(self._known) > self._capacity:
            self._known.popitem(last=False)
        return encodings

    def clear(self) -> None:
        self._known.clear()
