"""What the settings of robosuite's controller say about the actions."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from vla_ros.contract import Action, Gripper

_GRIPPER = Gripper(open=-1, closed=1)
# By the width of an action: whether each arm has a gripper.
_ARMS = {6: (False,), 7: (True,), 12: (False, False), 14: (True, True)}
# robosuite's default stiffness of the controller, in 1/s².
_KP = 150
# Its default rate of actions.
_RATE_HZ = 20
# Friction, which an ideal spring lacks. With the defaults such a spring covers 0.266 of the way to
# its goal in a step, and the tool in robosuite's own recordings 0.24.
_EFFICIENCY = 0.9


def action_of(settings: Mapping[str, Any], width: int, rate_hz: float | None) -> Action | None:
    """Return the convention of an OSC_POSE controller's actions, or None for any other.

    Args:
        settings: The environment's.
        width: How many values an action has.
        rate_hz: Actions a second, if the file says.
    """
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
    scales = scales * _share_covered(controller, 1 / (rate_hz or _RATE_HZ))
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
        clip=np.max(controller.get("input_max", 1)),
        chunk_length=1,
    ).with_arms(arms)


def _share_covered(controller: Mapping[str, Any], period_s: float) -> Any:
    """Return how much of an action's offset the tool covers before the next action replaces it.

    The controller is a spring and a damper, and each goal counts from the measured pose. At a
    steady speed v the spring's mean pull, kp (offset - v T / 2), equals the damping, kd v.
    """
    kp = np.asarray(controller.get("kp", _KP), dtype=float)
    ratio = np.asarray(controller.get("damping_ratio", controller.get("damping", 1)), dtype=float)
    pull = kp * period_s
    return np.minimum(_EFFICIENCY * pull / (2 * ratio * np.sqrt(kp) + pull / 2), 1)


def why_not_for_a_robot(settings: Mapping[str, Any], action: Action | None) -> str:
    """Return why no real arm can be given these actions, or nothing if one can.

    Args:
        settings: The environment's.
        action: What `action_of` made of them.
    """
    if action is None and settings.get("controller_configs"):
        return "commands to a controller of robosuite's whose effect on the arm is not known here"
    if action and action.space == "cartesian_absolute":
        return "poses in the simulator's world frame, not in the frame of the arm's base"
    return ""
