"""A checkpoint's saved steps before and after its network."""

from typing import Any

import torch
from lerobot.policies.factory import make_pre_post_processors

from vla_ros.policies.lerobot.documents import Pipeline
from vla_ros.policies.lerobot.files import CheckpointFiles


class Processors:
    """`before` prepares a batch for the network on `device`, and `after` its actions."""

    def __init__(self, files: CheckpointFiles, config: Any, device: torch.device) -> None:
        self.before, self.after = make_pre_post_processors(
            config,
            pretrained_path=str(files.folder),
            preprocessor_overrides=_overrides(files.preprocessor, str(device)),
            postprocessor_overrides=_overrides(files.postprocessor, "cpu"),
        )

    def move_statistics_to_cpu(self) -> None:
        """Free the device's memory. LeRobot moves the statistics back with the next input."""
        for step in (*self.before.steps, *self.after.steps):
            if hasattr(step, "norm_map"):
                step.to(device="cpu")


def _overrides(pipeline: Pipeline, device: str) -> dict[str, dict[str, Any]]:
    """Return the processors' settings to override: the device, and no renaming of inputs.

    The inputs are already given under the policy's own names.
    """
    wanted: dict[str, dict[str, Any]] = {
        "device_processor": {"device": device},
        "rename_observations_processor": {"rename_map": {}},
        **{step.registry_name: {"device": device} for step in pipeline.steps if step.config.device},
    }
    return {name: values for name, values in wanted.items() if pipeline.find(name)}
