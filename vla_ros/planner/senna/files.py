"""Reads Senna's folder as it was released. Its pickles may hold only tensors."""

from pathlib import Path
from typing import Any

import torch

from vla_ros.errors import CheckpointError
from vla_ros.policies.checkpoints import read_json
from vla_ros.policies.state_dicts import read_state_dict, shard_paths

PATTERNS = ("*.json", "pytorch_model*.bin", "tokenizer.model")

Tensors = dict[str, torch.Tensor]

# The values of config.json's keys that this code implements. A missing key counts as the first.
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
    tensors: Tensors = {}
    for path in shard_paths(folder, "pytorch_model.bin", "Senna"):
        tensors |= read_state_dict(path, mmap=True)
    return tensors


def take(tensors: Tensors, prefix: str) -> Tensors:
    """Remove the tensors under a prefix, and return them under the rest of their names."""
    names = [name for name in tensors if name.startswith(prefix)]
    return {name.removeprefix(prefix): tensors.pop(name) for name in names}
