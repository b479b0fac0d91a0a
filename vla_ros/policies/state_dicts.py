"""Finds a published model's shards, and reads torch's files without running anything in them."""

from pathlib import Path

import torch

from vla_ros.errors import CheckpointError
from vla_ros.policies.checkpoints import read_json


def shard_paths(folder: Path, single: str, family: str) -> list[Path]:
    """Return the file called `single`, or else those that its index lists."""
    if (folder / single).exists():
        return [folder / single]
    index = read_json(folder, f"{single}.index.json", family).get("weight_map", {})
    return sorted({folder / Path(file).name for file in index.values()})


def read_state_dict(path: Path, mmap: bool = False) -> dict[str, torch.Tensor]:
    """Return a torch file's tensors. With `mmap`, they are mapped from it and not yet read."""
    try:
        state = torch.load(path, map_location="cpu", weights_only=True, mmap=mmap)
    except (OSError, RuntimeError) as error:
        raise CheckpointError(f"Cannot read {path}: {error}") from error
    except Exception as error:  # a damaged pickle raises anything
        raise CheckpointError(f"{path} is damaged, or holds more than tensors.") from error
    if not isinstance(state, dict) or not all(
        isinstance(name, str) and torch.is_tensor(tensor) for name, tensor in state.items()
    ):
        raise CheckpointError(f"{path} is not a state dict.")
    return state
