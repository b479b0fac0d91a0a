"""Holds the tensors, with the projections that share an input stacked into one matrix."""

from collections.abc import Iterable

import torch
from torch import Tensor

from vla_ros.policies.openvla.layout import Shapes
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


def _stack_of(name: str) -> tuple[str, int, int]:
    *path, layer, kind = name.split(".")
    ending, index, count = _STACKED.get(f"{layer}.{kind}", (f"{layer}.{kind}", 0, 1))
    return ".".join([*path, ending]), index, count


class Weights:
    """A model's tensors on one device.

    Args:
        shapes: The name and shape of each.
        tensors: Their values, which are copied one at a time.
        device: Where to keep them.
        dtype: What to keep them in. With None, each keeps the one that it comes in.
    """

    def __init__(
        self,
        shapes: Shapes,
        tensors: Iterable[tuple[str, Tensor]],
        device: torch.device,
        dtype: torch.dtype | None,
    ) -> None:
        self._shapes = shapes
        self._stacks: dict[str, Tensor] = {}
        for name, tensor in tensors:
            key, _, count = _stack_of(name)
            if key not in self._stacks:
                shape = (count * len(tensor), *tensor.shape[1:])
                self._stacks[key] = torch.empty(shape, device=device, dtype=dtype or tensor.dtype)
            check_finite(name, self._view(name).copy_(tensor))

    def named(self) -> Group:
        """Return views under the checkpoint's names."""
        return {name: self._view(name) for name in self._shapes}

    def under(self, prefix: str) -> Group:
        """Return the tensors whose names start with `prefix`, under the rest of their names."""
        return {k.removeprefix(prefix): t for k, t in self._stacks.items() if k.startswith(prefix)}

    def move(self, device: torch.device) -> None:
        for key in self._stacks:
            self._stacks[key] = self._stacks[key].to(device)

    def _view(self, name: str) -> Tensor:
        key, index, count = _stack_of(name)
        return self._stacks[key].chunk(count)[index]
