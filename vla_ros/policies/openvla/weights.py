"""Holds the tensors, with the projections that share an input stacked into one matrix."""

import math
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import torch
from torch import Tensor

from vla_ros.policies.openvla.layout import LLAMA, Shapes
from vla_ros.policies.torch_policy import check_finite

Group = dict[str, Tensor]

# For the last words of a tensor's name: those of the stack that holds it, its index in that
# stack, and how many tensors the stack holds.
_STACKED = {
    "q_proj.weight": ("qkv_proj.weight", 0, 3),
    "k_proj.weight": ("qkv_proj.weight", 1, 3),
    "v_proj.weight": ("qkv_proj.weight", 2, 3),
    "gate_proj.weight": ("gate_up_proj.weight", 0, 2),
    "up_proj.weight": ("gate_up_proj.weight", 1, 2),
}
# Llama's matrices are six sevenths of the model. The towers and the head keep their precision.
_QUANTIZED = re.compile(rf"{re.escape(LLAMA)}layers\.\d+\.\w+\.\w+_proj\.weight")
_INT8_MAX = 127
_SCALE = "_scale"


def stack_of(name: str) -> tuple[str, int, int]:
    """Return the name of a tensor's stack, its index there, and how many that stack holds."""
    *path, layer, kind = name.split(".")
    ending, index, count = _STACKED.get(f"{layer}.{kind}", (f"{layer}.{kind}", 0, 1))
    return ".".join([*path, ending]), index, count


def under(tensors: Group, prefix: str) -> Group:
    """Return the tensors whose names start with `prefix`, under the rest of their names."""
    return {k.removeprefix(prefix): t for k, t in tensors.items() if k.startswith(prefix)}


@dataclass(frozen=True)
class Storage:
    """Where and how a model's tensors are kept.

    Attributes:
        device: Where they are.
        dtype: What they are kept in. With None, each keeps the one that it comes in.
        int8: Whether Llama's matrices are kept as 8-bit integers, with a scale for each row.
    """

    device: torch.device
    dtype: torch.dtype | None
    int8: bool = False

    @property
    def compute_dtype(self) -> torch.dtype:
        return self.dtype or torch.float32

    def quantizes(self, name: str) -> bool:
        return self.int8 and bool(_QUANTIZED.fullmatch(name))

    def bytes_for(self, shapes: Shapes) -> int:
        """Return the memory that these tensors take; with no `dtype`, at most that."""
        return sum(
            math.prod(shape) * (1 if self.quantizes(name) else self.compute_dtype.itemsize)
            for name, shape in shapes.items()
        )


class Weights:
    """A model's tensors on one device.

    Args:
        shapes: The name and shape of each.
        tensors: Their values, which are copied one at a time.
        storage: Where and how to keep them.

    Attributes:
        stacks: The tensors as the layers use them. An 8-bit `X.weight` has `X.weight_scale`.
    """

    def __init__(
        self, shapes: Shapes, tensors: Iterable[tuple[str, Tensor]], storage: Storage
    ) -> None:
        self._shapes, self._storage = shapes, storage
        self.stacks: Group = {}
        if storage.dtype:
            # First, or they would settle in the gaps that each conversion leaves in a GPU's memory.
            for name in shapes:
                self._make_room(name, storage.dtype)
        for name, tensor in tensors:
            self._make_room(name, tensor.dtype)
            on_device = tensor.to(storage.device, storage.dtype)
            check_finite(name, on_device)
            self.put(self.as_kept(name, on_device))

    def named(self) -> Group:
        """Return views under the checkpoint's names.

        For an 8-bit matrix there is only a stand-in with no values, in the dtype for `as_kept`.
        """
        return {
            name: torch.empty(shape, dtype=self._storage.compute_dtype, device="meta")
            if self._storage.quantizes(name)
            else self._view(name)
            for name, shape in self._shapes.items()
        }

    def as_kept(self, name: str, tensor: Tensor) -> Group:
        """Return a tensor as `put` takes it, on its own device: as it is, or 8 bits and scales."""
        if not self._storage.quantizes(name):
            return {name: tensor}
        wide = tensor.to(self._view(name).device).float()
        largest = wide.abs().amax(dim=1, keepdim=True)
        scale = (largest / _INT8_MAX).clamp(min=torch.finfo(torch.float32).tiny)
        rounded = (wide / scale).round_().to(torch.int8)
        return {name: rounded.to(tensor.device), name + _SCALE: scale.to(tensor.device)}

    def put(self, kept: Mapping[str, Tensor]) -> None:
        """Overwrite tensors in place, so that a captured CUDA graph goes on working.

        It needs no memory, so it cannot run out of it with half of a model replaced.
        """
        for name, tensor in kept.items():
            self._view(name).copy_(tensor)

    def move(self, device: torch.device) -> None:
        for key in self.stacks:
            self.stacks[key] = self.stacks[key].to(device)

    def _make_room(self, name: str, dtype: torch.dtype) -> None:
        key, _, count = stack_of(name)
        if key in self.stacks:
            return
        shape, device = self._shapes[name], self._storage.device
        rows = count * shape[0]
        if self._storage.quantizes(name):
            dtype = torch.int8
            self.stacks[key + _SCALE] = torch.empty(rows, 1, device=device)
        self.stacks[key] = torch.empty(rows, *shape[1:], device=device, dtype=dtype)

    def _view(self, name: str) -> Tensor:
        key, index, count = stack_of(name.removesuffix(_SCALE))
        return self.stacks[key + _SCALE * name.endswith(_SCALE)].chunk(count)[index]
