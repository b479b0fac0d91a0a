"""Refuses a preset or an option that the checkpoint's own files contradict.

Each of these would run without an error, and give the arm actions that mean something else.
"""

import numpy as np

from vla_ros.contract import Contract
from vla_ros.errors import ConfigError
from vla_ros.policies.openvla.actions import Bounds
from vla_ros.policies.presets import PRESETS, Preset

# Upstream's training takes its chunk length from the first of these words that is on its command
# line, which has the dataset's name. With none of them it takes LIBERO's.
_UPSTREAM_CHUNKS = {"libero": 8, "aloha": 25, "bridge": 5}
# Values in a step of two ALOHA arms, and of one Cartesian arm.
ALOHA_DIMENSIONS = 14
_CARTESIAN_DIMENSIONS = 7
# Absolute targets range as widely as the joints that follow them. A step's change is far smaller.
_MIN_ABSOLUTE_SHARE = 0.25
# An action that ranged less than this is a constant, and not the steps of a joint that moved.
_CONSTANT_RAD = 0.001


def check_dataset(preset: Preset, key: str, datasets: int) -> None:
    """Refuse the statistics of another robot's dataset under a named preset.

    Args:
        preset: What the actions are taken to mean.
        key: The name of the dataset whose statistics scale the actions.
        datasets: How many the checkpoint has statistics for. A lone one with an unknown name is
            the user's own, and may well follow the preset.
    """
    if not preset.name or preset.name in key.lower():
        return
    owner = next((name for name in PRESETS if name in key.lower()), None)
    if owner or datasets > 1:
        cure = f"the preset {owner}" if owner else "a contract file for that dataset's robot"
        raise ConfigError(
            f"The preset is {preset.name}, but the actions are scaled by the statistics of "
            f"'{key}', which have other units or another rate. Give {cure}, or a checkpoint and "
            f"unnorm_key for {preset.name}."
        )


def check_absolute(contract: Contract, action: Bounds, proprio: Bounds | None) -> None:
    """Refuse changes of joint positions that are taken for the positions themselves."""
    if contract.action.space != "joint_absolute" or contract.state != "joints":
        return
    if proprio is None or proprio.low.shape != action.low.shape:
        return
    ranges = contract.action.scale * (action.high - action.low)
    narrow = ranges < _MIN_ABSOLUTE_SHARE * np.abs(proprio.high - proprio.low)
    if (narrow & (ranges > _CONSTANT_RAD)).mean() > 0.5:
        raise ConfigError(
            "The actions are taken to be absolute joint positions, but in training they ranged "
            "far less than the joints did, as relative actions do. Give a contract file with their "
            "action space as the preset (docs/reference/formats.md)."
        )


def upstream_chunk(key: str, dimensions: int) -> int | None:
    """Return the steps that upstream trains an L1 head with, or None if it has no such robot."""
    if dimensions == ALOHA_DIMENSIONS:
        return _UPSTREAM_CHUNKS["aloha"]
    if dimensions != _CARTESIAN_DIMENSIONS:
        return None
    bridge = "bridge" in key.lower() and "libero" not in key.lower()
    return _UPSTREAM_CHUNKS["bridge" if bridge else "libero"]
