"""Reads Senna's folder as it was released. Its pickles may hold only tensors."""

from pathlib import Path
from typing import Any

import torch

from vla_ros.errors import CheckpointError
from vla_ros.policies.checkpoints import read_json

PATTERNS = ("*.json", "pytorch_model*.bin", "tokenizer.model")

Tensors = dict[str, torch.Tensor]

_SINGLE = "pytorch_model.bin"
# Each may also be left out.
_SUPPORTED = {
    "model_type": ("llava_llama", "llava"),
    "mm_projector_type": ("mlp2x_gelu",),
    "mm_vision_select_feature": ("patch",),
    "mm_use_im_start_end": (False,),
    "image_aspect_ratio": ("pad", "square", None),
}


def read_config(folder: Path) -> dict[str, Any]:
    config = read_json(folder, "config.json", "Senna")
    for key, values in _SUPPORTED.items():
        if config.get(key, values[0]) not in values:
            raise CheckpointError(
                f"{folder}/config.json has {key} {config[key]!r}; Senna's is {values[0]!r}."
            )
    return config


def read_tensors(folder: Path) -> Tensors:
    """Return every tensor, mapped from its file and not yet read."""
    files = {_SINGLE}
    if not (folder / _SINGLE).exists():
        index = read_json(folder, f"{_SINGLE}.index.json", "Senna").get("weight_map", {})
        files = {Path(file).name for file in index.values()}
    tensors: Tensors = {}
    for path in sorted(folder / file for file in files):
        try:
            shard = torch.load(path, map_location="cpu", weights_only=True, mmap=True)
        except (OSError, RuntimeError) as error:
            raise CheckpointError(f"Cannot read the shard {path}: {error}") from error
        except Exception as error:  # a damaged pickle raises anything
            raise CheckpointError(f"{path} is damaged, or holds more than tensors.") from error
        if not isinstance(shard, dict) or not all(map(torch.is_tensor, shard.values())):
            raise CheckpointError(f"{path} is not a state dict.")
        tensors |= shard
    return tensors


def take(tensors: Tensors, prefix: str) -> Tensors:
    """Remove the tensors under a prefix, and return them under the rest of their names."""
    names = [name for name in tensors if name.startswith(prefix)]
    return {name.removeprefix(prefix): tensors.pop(name) for name in names}
