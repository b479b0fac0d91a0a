"""Builds a transformers model, and refuses one whose weights were not all found."""

from typing import Any

import torch
from transformers.utils import logging

from vla_ros.config.planner import PlannerSettings
from vla_ros.errors import CheckpointError
from vla_ros.policies.device import choose_device


def pretrained(kind: Any, source: str | None, settings: PlannerSettings, **arguments: Any) -> Any:
    """Return a model in evaluation mode, or raise CheckpointError.

    Args:
        kind: A transformers class with `from_pretrained`.
        source: A folder or a hub name, or None if `arguments` has `config` and `state_dict`.
        settings: For the device and the dtype.
        **arguments: Passed on to `from_pretrained`.
    """
    device, dtype = choose_device(settings.device), settings.dtype
    if dtype == "auto" and device.type == "cpu":
        dtype = "float32"
    elif dtype == "auto" and settings.kind == "senna":
        dtype = "float16"
    logging.disable_progress_bar()  # type: ignore[no-untyped-call]
    name = source or settings.checkpoint
    try:
        model, report = kind.from_pretrained(
            source,
            dtype=dtype,
            device_map=device,
            weights_only=True,
            trust_remote_code=False,
            ignore_mismatched_sizes=True,  # so that the report names them
            output_loading_info=True,
            **arguments,
        )
    except torch.OutOfMemoryError as error:
        raise CheckpointError(f"'{name}' does not fit on {device}. Set planner.device.") from error
    except Exception as error:  # the library raises nothing narrower
        raise CheckpointError(f"Cannot load '{name}': {error}") from error
    # transformers would carry on with random weights in their place.
    for key in sorted(report["missing_keys"]):
        raise CheckpointError(f"'{name}' lacks the tensor '{key}'.")
    for key, found, wanted in sorted(report["mismatched_keys"]):
        raise CheckpointError(f"In '{name}', '{key}' has the shape {[*found]}, not {[*wanted]}.")
    return model.eval()
