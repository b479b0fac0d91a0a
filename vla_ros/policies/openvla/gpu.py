"""Refuses a GPU that cannot run the model, with the cure, before any weights are read."""

from dataclasses import replace

import torch

from vla_ros.errors import ConfigError
from vla_ros.policies.openvla.layout import Shapes
from vla_ros.policies.openvla.weights import Storage

# NVIDIA's GPUs compute in bfloat16 from this compute capability on, which is Ampere's.
_BF16_CAPABILITY = (8, 0)
# Activations, the attention cache, the graph and the libraries' workspaces, in bytes for each of
# the model's weights: about 1.1 GB for the 7B model.
_WORKING_BYTES_A_WEIGHT = 0.15


def has_bf16(device: torch.device) -> bool:
    return device.type != "cuda" or torch.cuda.get_device_capability(device) >= _BF16_CAPABILITY


def check_dtype(storage: Storage) -> None:
    if storage.dtype == torch.bfloat16 and not has_bf16(storage.device):
        raise ConfigError(
            f"The {torch.cuda.get_device_name(storage.device)} cannot compute in bfloat16. Set "
            "the option dtype to float16."
        )


def free_bytes(device: torch.device) -> int:
    """Return how much of a GPU's memory this process can still get."""
    free, total = torch.cuda.mem_get_info(device)
    if torch.cuda.get_device_properties(device).is_integrated:
        # A Jetson shares the host's memory, and counts the file cache, which gives way, as taken.
        return total - torch.cuda.memory_allocated(device)
    return free + torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)


def needed_bytes(shapes: Shapes, storage: Storage) -> int:
    """Return the memory that inference takes."""
    weights = Storage(storage.device, torch.int8).bytes_for(shapes)
    return storage.bytes_for(shapes) + round(_WORKING_BYTES_A_WEIGHT * weights)


def check_room(shapes: Shapes, storage: Storage) -> None:
    """Raise ConfigError if a model of these tensors does not fit on its GPU."""
    if storage.device.type != "cuda":
        return
    free, needed = free_bytes(storage.device), needed_bytes(shapes, storage)
    if needed <= free:
        return
    half = torch.bfloat16 if has_bf16(storage.device) else torch.float16
    narrow, narrowing = storage, ""
    if storage.compute_dtype.itemsize > half.itemsize:
        narrow = replace(storage, dtype=half)
        narrowing = f"the option dtype to {str(half).removeprefix('torch.')}"
    quantizing = " and ".join(filter(None, [narrowing, "the option quantize to int8"]))
    cures = [
        f"Set {setting}, which needs {smaller / 1e9:.1f} GB."
        for setting, other in ((narrowing, narrow), (quantizing, replace(narrow, int8=True)))
        if (smaller := needed_bytes(shapes, other)) <= free
    ]
    cures.append("End what else is using it, or run `vla-ros serve` on a larger GPU.")
    raise ConfigError(
        f"The model needs {needed / 1e9:.1f} GB, but the "
        f"{torch.cuda.get_device_name(storage.device)} has {free / 1e9:.1f} GB free. {cures[0]}"
    )
