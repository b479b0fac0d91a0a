"""What the settings of robosuite's controller say about the actions."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from vla_ros.contract import Action, Gripper

_GRIPPER = Gripper(open=-1, closed=1)
# By the width of an action: whether each arm has a gripper.
_ARMS = {6: (False,), 7: (True,), 12: (False, False), 14: (True, True)}


def action_of(settings: Mapping[str, Any], width: int) -> Action | None:
    """Return the convention of actions `width` wide for an OSC_POSE controller, or else None."""
    controller = settings.get("controller_configs") or {}
    if isinstance(controller, list):
        controller = controller[0] if controller.count(controller[0]) == len(controller) else {}
    if parts := controller.get("body_parts"):
        # Since version 1.5 a robot has a controller for each part. Two arms come before their
        # grippers, and a base or torso adds columns.
        controller = parts.get("arms", parts).get("right", {}) if width <= 7 else {}
    if controller.get("type") != "OSC_POSE" or width not in _ARMS:
        return None
    if controller.get("impedance_mode", "fixed") != "fixed":
        return None
    arms = [((), _GRIPPER if has_gripper else None) for has_gripper in _ARMS[width]]
    if not controller.get("control_delta", True) or controller.get("input_type") == "absolute":
        return Action(space="cartesian_absolute", chunk_length=1).with_arms(arms)
    scales = np.divide(controller.get("output_max", 0), controller.get("input_max", 1))
    translation_scales, rotation_scales = np.broadcast_to(scales, 6).reshape(2, 3)
    if (
        np.ptp(translation_scales)
        or np.ptp(rotation_scales)
        or not (translation_scales[0] > 0 and rotation_scales[0] > 0)
    ):
        return None
    return Action(
        space="cartesian_delta",
        delta_from="measured",
        scale=translation_scales[0],
        rotation_scale=rotation_scales[0],
        chunk_length=1,
    ).with_arms(arms)
