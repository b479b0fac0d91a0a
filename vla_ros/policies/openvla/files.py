"""Reads a checkpoint's folder as it was published. No code in it is run, and nothing unpickled."""

import hashlib
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, fields
from functools import partial
from pathlib import Path
from typing import Any, Protocol

import torch
from safetensors import SafetensorError, safe_open

from vla_ros.errors import CheckpointError
from vla_ros.policies.checkpoints import find_checkpoint, read_json
from vla_ros.policies.openvla import adapter
from vla_ros.policies.openvla.layout import DINO, HEAD, LLAMA, PROPRIO, SIGLIP, Layout, Llama, Tower
from vla_ros.policies.openvla.vision import Normalisation
from vla_ros.policies.openvla.weights import Storage
from vla_ros.policies.state_dicts import read_state_dict, shard_paths

# The only values of these keys in config.json that this code implements.
_SUPPORTED = {
    "model_type": "openvla",
    "vision_backbone_id": "dinosiglip-vit-so-224px",
    "image_resize_strategy": "resize-naive",
    "n_action_bins": 256,
}
# Upstream trains with a LoRA alpha equal to the rank, up to this.
_MAX_LORA_ALPHA = 16
_STATISTICS_FILE = "dataset_statistics.json"
# Any further training changes these, and they are quick to read.
_FINGERPRINTED = (f"{LLAMA}layers.0.self_attn.v_proj.weight", "projector.fc3.weight")


class ModelFiles(Protocol):
    """A checkpoint in `folder`. Its shards, config and tokenizer are in `base`."""

    folder: Path
    base: Path
    layout: Layout

    def normalisation(self) -> Normalisation: ...

    def tensors(self, storage: Storage) -> Iterator[tuple[str, torch.Tensor]]: ...


def find_folder(checkpoint: str | Path) -> Path:
    """As `find_checkpoint`. The adapter's subfolder is downloaded only if it holds the weights."""
    folder = find_checkpoint(checkpoint)
    if has_shards(folder) or (folder / adapter.CONFIG_FILE).is_file():
        return folder
    return find_checkpoint(checkpoint, files=[f"{adapter.SUBFOLDER}/adapter_*"], nested=True)


def has_shards(folder: Path) -> bool:
    return any(folder.glob("model*.safetensors*"))


@dataclass(frozen=True)
class _LazyTensor:
    shape: tuple[int, ...]
    read: Callable[[], torch.Tensor]


class CheckpointFiles:
    """Checks every tensor's name and shape on opening, before any of the 15 GB is read.

    Args:
        folder: A whole model, or an adapter that upstream's scripts did not merge.
        base: For an adapter, where its base model is, if not where it was in training.
        replacing: In a swap, the `base_on_record` of the checkpoint that `base` was given for.
            It then stands only for that model.

    Attributes:
        base_on_record: What an adapter calls its base model; empty for a whole model.
    """

    def __init__(self, folder: Path, base: str = "", replacing: str | None = None) -> None:
        self.folder = self.base = folder
        self._adapter, self.base_on_record = None, ""
        # Shards beside an adapter have it merged in already.
        if not has_shards(folder) and (unmerged := adapter.find_adapter(folder)):
            if not (folder / _STATISTICS_FILE).is_file():
                raise CheckpointError(
                    f"{folder} holds an adapter, but no {_STATISTICS_FILE} to scale its actions "
                    "by. Give the folder of the training run, or copy that file from there."
                )
            self._adapter = adapter.Adapter(unmerged)
            self.base_on_record = self._adapter.base_name
            applies = replacing in (None, self.base_on_record)
            self.base = self._adapter.find_base(base if applies else "")
        elif base and replacing is None:
            raise CheckpointError(f"{folder} is a whole model, so remove the option base.")
        self.config = self._read_json("config.json")
        for key, value in _SUPPORTED.items():
            if self.config.get(key) != value:
                raise CheckpointError(
                    f"{self.base}/config.json has {key} {self.config.get(key)!r}; "
                    f"only {value!r} is supported."
                )
        if self._side_file("noisy_action_projector"):
            raise CheckpointError(f"{folder} has a diffusion head; only the L1 head is supported.")
        self._stored = self._shards()
        for component in ("action_head", "proprio_projector"):
            state = self._side_state(component)
            self._stored |= {f"{component}.{name}": _in_memory(t) for name, t in state.items()}
        if vision := self._side_state("vision_backbone"):
            # FiLM's file replaces the towers in the shards.
            kept = {n: s for n, s in self._stored.items() if not n.startswith((DINO, SIGLIP))}
            self._stored = kept | _merge_lora(vision)
        self.layout = self._layout(film=bool(vision))
        self._check_tensors()
        if self._adapter:
            self._adapter.keep_for(self.layout.shapes(), self._is_not_adapted)

    def tensors(self, storage: Storage) -> Iterator[tuple[str, torch.Tensor]]:
        """Yield each tensor that the model uses, one at a time."""
        for name in self.layout.shapes():
            tensor = self._stored[name].read()
            if storage.dtype and self._is_in_film_file(name):
                tensor = adapter.rounded(name, tensor, storage.dtype)
            yield name, self._adapter.added_to(name, tensor, storage) if self._adapter else tensor

    def backbone_tensors(self) -> Iterator[tuple[str, torch.Tensor]]:
        """Yield those of the towers, the projector and Llama, as the shards have them."""
        for name in self.layout.backbone().shapes():
            yield name, self._stored[name].read()

    def fingerprint(self) -> str:
        """Return a hash that tells these shards from those of a model that was trained further."""
        digest = hashlib.sha256()
        for name in _FINGERPRINTED:
            digest.update(self._stored[name].read().float().numpy().tobytes())
        return digest.hexdigest()[:16]

    def _is_in_film_file(self, name: str) -> bool:
        """That file has the towers whole, with their share of the adapter."""
        return self.layout.film and name.startswith("vision_backbone.")

    def _is_not_adapted(self, name: str) -> bool:
        return self._is_in_film_file(name) or self.layout.is_unused(name)

    def _read_json(self, name: str) -> dict[str, Any]:
        return read_json(self.base, name, "OpenVLA")

    def statistics(self) -> dict[str, Any]:
        """Return the statistics by dataset. A fine-tuned model's own replace its config's."""
        if (self.folder / _STATISTICS_FILE).exists():
            return read_json(self.folder, _STATISTICS_FILE, "OpenVLA")
        return dict(self.config.get("norm_stats") or {})

    @property
    def fine_tuned(self) -> bool:
        """Whether it was trained further. A base model has the statistics of many datasets."""
        own = (self.folder / _STATISTICS_FILE).exists()
        return own or len(self.statistics()) == 1

    def normalisation(self) -> Normalisation:
        """Return the means and deviations with which upstream normalises pixels.

        They are rounded. The file also has the textbook values, which upstream does not use.
        """
        try:
            dino, siglip = self._read_json("preprocessor_config.json")["tvf_normalize_params"]
            return (*dino["mean"], *siglip["mean"]), (*dino["std"], *siglip["std"])
        except (KeyError, TypeError, ValueError) as error:
            raise CheckpointError(
                f"{self.base}/preprocessor_config.json lacks the towers' tvf_normalize_params."
            ) from error

    def _shards(self) -> dict[str, _LazyTensor]:
        stored = {}
        for path in shard_paths(self.base, "model.safetensors", "OpenVLA"):
            try:
                with safe_open(path, "pt") as shard:
                    for name in shard.keys():  # noqa: SIM118
                        shape = tuple(shard.get_slice(name).get_shape())
                        stored[name] = _LazyTensor(shape, partial(_read_tensor, path, name))
            except (OSError, SafetensorError) as error:
                raise CheckpointError(f"Cannot read the shard {path}: {error}") from error
        return stored

    def _side_file(self, component: str) -> Path | None:
        """Return the file in which OFT keeps a component beside the shards, if there is one."""
        found = sorted(self.folder.glob(f"{component}*checkpoint*.pt"))
        if len(found) > 1:
            raise CheckpointError(
                f"{self.folder} has {' and '.join(path.name for path in found)}. Keep only the one "
                "that belongs to its shards."
            )
        return found[0] if found else None

    def _side_state(self, component: str) -> dict[str, torch.Tensor]:
        path = self._side_file(component)
        state = read_state_dict(path) if path else {}
        return {name.removeprefix("module."): tensor for name, tensor in state.items()}

    def _shape(self, name: str) -> tuple[int, ...]:
        if name not in self._stored:
            raise CheckpointError(f"{self.folder} lacks the tensor '{name}'.")
        return self._stored[name].shape or (0,)

    def _has(self, prefix: str) -> bool:
        return any(name.startswith(prefix) for name in self._stored)

    def _tower(self, prefix: str, published: Tower) -> Tower:
        width = self._shape(f"{prefix}pos_embed")[-1]
        if width == published.width:  # counting its blocks would hide the loss of the last ones
            return published
        mlp_width = self._shape(f"{prefix}blocks.0.mlp.fc1.weight")[0]
        blocks = (re.match(rf"{prefix}blocks\.(\d{{1,3}})\.", name) for name in self._stored)
        return Tower(width, mlp_width, 1 + max(int(block[1]) for block in blocks if block))

    def _layout(self, film: bool) -> Layout:
        text = self.config.get("text_config") or {}
        text = {**text, **(text.get("rope_parameters") or {})}
        if text.get("rope_scaling") or text.get("rope_type", "default") != "default":
            raise CheckpointError(f"{self.base}/config.json scales RoPE, which is not supported.")
        return Layout(
            dino=self._tower(DINO, Layout.dino),
            siglip=self._tower(SIGLIP, Layout.siglip),
            llama=Llama(**{f.name: text[f.name] for f in fields(Llama) if f.name in text}),
            film=film,
            head_dimensions=self._shape(f"{HEAD}fc2.weight")[0] if self._has("action_head") else 0,
            proprio_width=self._shape(f"{PROPRIO}fc1.weight")[-1] if self._has(PROPRIO) else 0,
        )

    def _check_tensors(self) -> None:
        shapes = self.layout.shapes()
        for name, shape in shapes.items():
            if (found := self._shape(name)) != shape:
                raise CheckpointError(
                    f"In {self.folder}, '{name}' has the shape {[*found]}, not {[*shape]}."
                )
        for name in self._stored:
            if name not in shapes and not self.layout.is_unused(name):
                raise CheckpointError(f"{self.folder} has the unexpected tensor '{name}'.")


def _read_tensor(path: Path, name: str) -> torch.Tensor:
    # Opened for each tensor: the mapped pages of a whole shard would count as our memory.
    with safe_open(path, "pt") as shard:
        tensor: torch.Tensor = shard.get_tensor(name)
    return tensor


def _in_memory(tensor: torch.Tensor) -> _LazyTensor:
    return _LazyTensor(tuple(tensor.shape), lambda: tensor)


def _merge_lora(state: dict[str, torch.Tensor]) -> dict[str, _LazyTensor]:
    """Return FiLM's towers under the shards' names, each adapter added to its layer."""

    def merged(name: str) -> torch.Tensor:
        layer, base = name.removesuffix("base_layer.weight"), state[name]
        try:
            a, b = (state[f"{layer}lora_{part}.default.weight"] for part in "AB")
            return adapter.with_lora(base, a, b, min(len(a), _MAX_LORA_ALPHA) / len(a))
        except (KeyError, RuntimeError) as error:
            raise CheckpointError(f"The adapter of '{layer}' is missing or misshapen.") from error

    stored = {}
    for name, tensor in state.items():
        plain = name.replace(".block.", ".").replace(".base_layer.", ".")
        if name.endswith("base_layer.weight"):
            stored[plain] = _LazyTensor(tuple(tensor.shape), partial(merged, name))
        elif ".lora_" not in name:
            stored[plain] = _in_memory(tensor)
    return stored
