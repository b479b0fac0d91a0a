"""Refuses Cartesian steps that cannot be in the units which their contract says."""

import numpy as np

from vla_ros.arrays import Array
from vla_ros.contract import Contract
from vla_ros.errors import ConfigError

# No demonstration is this fast as a rule. A controller's commands from -1 to 1, if they are taken
# for metres, come to 5 m/s or more.
_MAX_TOOL_M_S = 1.5
# Commands that are clipped at 1 come near to it. Steps in metres stay below this share of it.
_MIN_SHARE_OF_CLIP = 0.1


def check_step_sizes(contract: Contract, low: Array, high: Array) -> None:
    """Raise ConfigError if the steps of the training data contradict the contract's scale.

    Args:
        contract: Any. Only `cartesian_delta` is checked.
        low, high: The usual range of each of the actions' columns in training, not yet scaled.
    """
    action = contract.action
    if action.space != "cartesian_delta":
        return
    most = float(np.abs([low[:3], high[:3]]).max())
    steps = action.chunk_length if action.delta_from == "observation" else 1
    step_m = min(most, action.clip or most) * action.scale / steps
    speed_m_s = step_m / (contract.step_period_ns / 1e9)
    if speed_m_s > _MAX_TOOL_M_S or most < _MIN_SHARE_OF_CLIP * (action.clip or 0):
        raise ConfigError(
            f"In training the tool's steps reached {most:.3g}, which with action.scale "
            f"{action.scale:g} would be {speed_m_s:.2g} m/s, so they have other units. Give the "
            "preset that the model was trained for, or set action.scale and rotation_scale in its "
            "contract to how far the tool moved for an action of 1 (docs/reference/formats.md)."
        )
