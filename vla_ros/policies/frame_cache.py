"""Remembers what an encoder made of the frames that it saw last."""

import hashlib
from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterable, Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from vla_ros.contract import Contract


def frames_in_use(contract: Contract) -> int:
    """Return room for every slot of the decisions between a frame's first use and its last."""
    decisions = (contract.history - 1) * contract.history_skip + 1
    return decisions * contract.history * len(contract.cameras)


class FrameCache:
    """Knows a frame by its pixels, since callers reuse stamps and buffers."""

    def __init__(self, capacity: int) -> None:
        self._capacity = capacity
        self._known: OrderedDict[Hashable, Tensor] = OrderedDict()

    def get(
        self,
        frames: Iterable[NDArray[np.uint8]],
        encode: Callable[[Sequence[NDArray[np.uint8]]], Iterable[Tensor]],
        context: Hashable = None,
    ) -> Tensor:
        """Return the frames' encodings, stacked.

        Args:
            frames: Each (height, width, 3).
            encode: Is given only the frames that are new, and gives an encoding for each.
            context: Whatever else an encoding depends on, such as the instruction.
        """
        frames = [np.ascontiguousarray(frame) for frame in frames]
        keys = [(context, frame.shape, hashlib.blake2b(frame.data).digest()) for frame in frames]
        if new := {k: f for k, f in zip(keys, frames, strict=True) if k not in self._known}:
            self._known.update(zip(new, encode(list(new.values())), strict=True))
        for key in keys:
            self._known.move_to_end(key)
        encodings = torch.stack([self._known[key] for key in keys])
        while len(self._known) > self._capacity:
            self._known.popitem(last=False)
        return encodings

    def clear(self) -> None:
        self._known.clear()
