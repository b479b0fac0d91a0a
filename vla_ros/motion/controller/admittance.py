"""What must hold of an admittance_controller that is chained behind the trajectory controller."""

from collections.abc import Iterator, Mapping
from math import isfinite
from typing import Any

from vla_ros.config import ArmSetup
from vla_ros.messages.inputs import JOINT_STATE
from vla_ros.motion.controller.settings import CHAINED_JOINTS, WrongSetting

STATUS = "control_msgs/msg/AdmittanceControllerState"
# The simulated cell's imitation publishes the offsets alone, since rclpy's wheels lack that type.
STATUS_TYPES = (STATUS, JOINT_STATE)
STIFFNESS = "admittance.stiffness"
AXES = "admittance.selected_axes"
_DAMPING = "admittance.damping_ratio"
PARAMETERS = ("joints", STIFFNESS, AXES, _DAMPING)
_AXIS_NAMES = ("x", "y", "z", "rx", "ry", "rz")


def owner_of(status_topic: str) -> str:
    """Return the controller's name, which is taken to be as its topic's: /NAME/status."""
    return status_topic.rpartition("/")[0]


def chained_status_topic(node: str, parameters: Mapping[str, Any]) -> str | None:
    """Return the status topic of whatever controller the trajectory controller `node` commands."""
    for joint in parameters.get(CHAINED_JOINTS) or ():
        if follower := str(joint).rpartition("/")[0]:
            return f"{node.rpartition('/')[0]}/{follower}/status"
    return None


def wrong_chain(
    setup: ArmSetup, node: str, parameters: Mapping[str, Any], follower_yields: bool
) -> WrongSetting | None:
    """Say if the config and the controllers disagree on whether the arm yields.

    Args:
        setup: The arm.
        node: The trajectory controller's name.
        parameters: That controller's.
        follower_yields: Whether its `chained_status_topic` is an admittance controller's.
    """
    ours, theirs = setup.arm.admittance_topic, chained_status_topic(node, parameters)
    key = f"{setup.key_prefix}arm.admittance_topic"
    if ours is None and follower_yields and theirs:
        text = f"{node} commands {owner_of(theirs)}, so the arm would yield without a bound."
        return WrongSetting("controller", text, f"Set {key} to {theirs}.")
    if ours is not None and theirs is None and "joints" in parameters:
        text = f"{key} is set, but {node} commands the hardware itself, so the arm is stiff."
        cure = f"Set its {CHAINED_JOINTS} as in config/controllers/ur5e_admittance.yaml."
        return WrongSetting("controller", text, cure)
    if ours is not None and follower_yields and theirs and ours != theirs:
        text = f"{node} commands {owner_of(theirs)}, but {key} is {ours}."
        return WrongSetting("controller", text, f"Set it to {theirs}.")
    return None


def wrong_settings(
    setup: ArmSetup, node: str, parameters: Mapping[str, Any]
) -> Iterator[WrongSetting]:
    """Yield what must be changed in the admittance controller `node`, which has `parameters`."""
    joints = parameters.get("joints")
    if joints is not None and set(joints) != set(setup.arm.joints):
        text = (
            f"{node} drives {', '.join(joints)}, but {setup.key_prefix}arm.joints is "
            f"{', '.join(setup.arm.joints)}."
        )
        yield WrongSetting("joints", text, "Make the two agree.")
    harms = {
        STIFFNESS: "would drift from its command and never return",
        _DAMPING: "would swing about its command",
    }
    for name, harm in harms.items():
        axes = zip(_AXIS_NAMES, parameters.get(AXES, ()), parameters.get(name, ()), strict=False)
        if loose := [axis for axis, selected, value in axes if selected and not value > 0]:
            text = f"{node} has no {name} in {', '.join(loose)}, so the arm {harm}."
            yield WrongSetting("controller", text, "Give each selected axis a value above 0.")


def offset_in(status: Any, joints: tuple[str, ...]) -> tuple[float, ...] | None:
    """Return a status's offset for each of `joints`, or None unless it has a number for each."""
    state = getattr(status, "joint_state", status)
    offsets = dict(zip(state.name, state.position, strict=False))
    found = tuple(offsets[joint] for joint in joints if joint in offsets)
    return found if len(found) == len(joints) and all(map(isfinite, found)) else None
