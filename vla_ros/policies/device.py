"""Chooses the torch device, and moves arrays to it."""

from typing import Any

import torch
from numpy.typing import NDArray

from vla_ros.errors import ConfigError


def choose_device(name: str) -> torch.device:
    """Return the device called `name`; `auto` is CUDA where there is one, and else the CPU."""
    if name == "auto":
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    gpus = [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    present = ["cpu", *(["cuda", *gpus] if gpus else [])]
    if name not in present:
        raise ConfigError(f"device is '{name}', but this machine has: auto, {', '.join(present)}.")
    return torch.device(name)


def upload(array: NDArray[Any], device: torch.device) -> torch.Tensor:
    """Copy an array to the device without making the host wait for it."""
    tensor = torch.from_numpy(array)
    if device.type == "cuda":
        tensor = tensor.pin_memory()
    return tensor.to(device, non_blocking=True)
