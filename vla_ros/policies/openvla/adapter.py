"""A LoRA adapter in peft's format, which is added to its base model's weights as they are read."""

import json
import math
import re
from collections.abc import Callable, Mapping
from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save
from torch import Tensor

from vla_ros.errors import CheckpointError
from vla_ros.policies.checkpoints import find_checkpoint, read_json
from vla_ros.policies.openvla.layout import Shapes
from vla_ros.policies.openvla.weights import Storage
from vla_ros.policies.torch_policy import check_finite

CONFIG_FILE = "adapter_config.json"
WEIGHTS_FILE = "adapter_model.safetensors"
# OFT's script keeps the adapter in this folder of the checkpoint. OpenVLA's keeps it by itself.
SUBFOLDER = "lora_adapter"

_PREFIX = "base_model.model."
_FACTOR = re.compile(r"(?P<layer>.+)\.lora_(?P<part>[AB])\.weight")
# Settings of peft under which the sum of base and adapter is not the trained model.
_UNSUPPORTED = ("use_dora", "alpha_pattern", "fan_in_fan_out", "lora_bias", "layer_replication")
# Upstream names its base by the place in the hub's cache on the machine that trained.
_IN_HUB_CACHE = re.compile(r".*/models--(?P<owner>[^/]+?)--(?P<name>[^/]+)/snapshots/(?P<at>\w+)/?")


def find_adapter(folder: Path) -> Path | None:
    """Return the folder of a checkpoint's adapter, if it has one."""
    return next((at for at in (folder, folder / SUBFOLDER) if (at / CONFIG_FILE).is_file()), None)


def hub_name(folder: Path | str) -> str | None:
    """Return OWNER/NAME@COMMIT for a folder in the hub's cache, and None for any other."""
    cached = _IN_HUB_CACHE.fullmatch(str(folder))
    return f"{cached['owner']}/{cached['name']}@{cached['at']}" if cached else None


class Adapter:
    """The two factors for each adapted matrix, and any tensors that replace the base's whole."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._config = config = read_json(folder, CONFIG_FILE, "LoRA")
        for key in _UNSUPPORTED:
            if config.get(key):
                raise CheckpointError(
                    f"{folder / CONFIG_FILE} sets {key}, which is not supported. Merge the adapter "
                    "into its base with peft."
                )
        alpha = config.get("lora_alpha")
        if config.get("peft_type") != "LORA" or not isinstance(alpha, int | float):
            raise CheckpointError(f"{folder / CONFIG_FILE} describes no LoRA adapter.")
        self._alpha = float(alpha)
        try:
            stored = load_file(folder / WEIGHTS_FILE)
        except (OSError, SafetensorError) as error:
            raise CheckpointError(f"Cannot read {folder / WEIGHTS_FILE}: {error}") from error
        self._factors: dict[str, dict[str, Tensor]] = {}
        self._whole: dict[str, Tensor] = {}
        for key, tensor in stored.items():
            name = key.removeprefix(_PREFIX)
            if factor := _FACTOR.fullmatch(name):
                self._factors.setdefault(f"{factor['layer']}.weight", {})[factor["part"]] = tensor
            else:
                self._whole[name.replace(".base_layer.", ".")] = tensor

    @property
    def base_name(self) -> str:
        """The base model on record: a folder, or a name on the hub."""
        name = str(self._config.get("base_model_name_or_path") or "")
        if name and Path(name).is_dir():
            return name
        revision = self._config.get("revision")
        return hub_name(name) or (f"{name}@{revision}" if revision else name)

    def find_base(self, given: str) -> Path:
        """Return the folder of the base model: the option `base`, or else the one on record."""
        if given:
            return find_checkpoint(given)
        name = self.base_name
        try:
            return find_checkpoint(name or "unnamed")
        except CheckpointError as error:
            raise CheckpointError(
                f"{self._folder} holds an adapter for the model '{name}', which was not found. Set "
                f"the option base to that model's folder, or its name on the hub. ({error})"
            ) from error

    def keep_for(self, shapes: Shapes, is_unused: Callable[[str], bool]) -> None:
        """Drop what is unused, and raise CheckpointError unless the rest fits these tensors."""
        self._factors = {n: pair for n, pair in self._factors.items() if not is_unused(n)}
        self._whole = {n: tensor for n, tensor in self._whole.items() if not is_unused(n)}
        if not self._factors:
            raise CheckpointError(f"The adapter in {self._folder} adapts nothing in the model.")
        fitting = {name: tuple(t.shape) == shapes.get(name) for name, t in self._whole.items()}
        fitting |= {name: _fits(pair, shapes.get(name)) for name, pair in self._factors.items()}
        for name in (name for name, fits in fitting.items() if not fits):
            raise CheckpointError(
                f"The adapter in {self._folder} does not fit its base model at '{name}'. If it was "
                "trained on another model, set the option base to that one."
            )

    def added_to(self, name: str, tensor: Tensor, storage: Storage) -> Tensor:
        """Return the base's tensor as it was in training."""
        tensor = self._whole.get(name, tensor)
        if name not in self._factors:
            return tensor
        a, b = (self._factors[name][part].to(storage.device, torch.float32) for part in "AB")
        scale = self._alpha / (math.sqrt(len(a)) if self._config.get("use_rslora") else len(a))
        merged = with_lora(tensor.to(storage.device), a, b, scale)
        return rounded(name, merged, storage.dtype or tensor.dtype)


def with_lora(base: Tensor, a: Tensor, b: Tensor, scale: float) -> Tensor:
    """Return base + scale * b a in float32, for a linear layer or a convolution."""
    return base + (scale * b.float().flatten(1) @ a.float().flatten(1)).view(base.shape)


def rounded(name: str, merged: Tensor, dtype: torch.dtype) -> Tensor:
    """Round a merged matrix up or down, each way with the chance that makes the mean exact.

    The base's weights lie on bfloat16's grid, so rounding to the nearest would erase every change
    of less than half a step, which after a short training is most of them. The draws are fixed.
    """
    if merged.dtype != torch.float32 or dtype.itemsize != 2 or merged.dim() < 2:
        return merged.to(dtype)
    check_finite(name, merged)  # the sum below could turn a NaN into a zero
    step = round(torch.finfo(dtype).eps / torch.finfo(torch.float32).eps)
    bits, random = merged.flatten(1).view(torch.int32), torch.Generator().manual_seed(0)
    # A draw for each row and each column is enough to make any two weights' draws independent.
    rows, columns = (
        torch.randint(step, (count,), generator=random, dtype=torch.int32).to(bits.device)
        for count in bits.shape
    )
    bits = (rows[:, None] + columns).bitwise_and_(step - 1).add_(bits).bitwise_and_(-step)
    return bits.view(torch.float32).view(merged.shape).to(dtype)


def _fits(pair: Mapping[str, Tensor], shape: tuple[int, ...] | None) -> bool:
    if shape is None or len(pair) != 2 or min(factor.dim() for factor in pair.values()) < 2:
        return False
    rank = len(pair["A"])
    return pair["A"].shape[1:] == shape[1:] and pair["B"].flatten(1).shape == (shape[0], rank)


def write_adapter(
    folder: Path, base: Path, factors: Mapping[str, tuple[Tensor, Tensor]], scale: float
) -> None:
    """Write an adapter as peft does.

    Args:
        folder: Where its two files go.
        base: The folder of the model that it adapts.
        factors: A and B, by the name of each adapted layer.
        scale: Of their product.
    """
    name, _, revision = (hub_name(base) or "").partition("@")
    rank = len(next(iter(factors.values()))[0])
    config = {
        "peft_type": "LORA",
        "base_model_name_or_path": name or str(base.resolve()),
        "revision": revision or None,
        "r": rank,
        "lora_alpha": scale * rank,
        "target_modules": sorted(factors),
    }
    (folder / CONFIG_FILE).write_text(json.dumps(config, indent=1) + "\n", encoding="utf-8")
    tensors = {
        f"{_PREFIX}{layer}.lora_{part}.weight": factor.cpu().clone()
        for layer, pair in factors.items()
        for part, factor in zip("AB", pair, strict=True)
    }
    (folder / WEIGHTS_FILE).write_bytes(save(tensors))
