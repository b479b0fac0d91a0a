"""The parameters of a controller that decide whether it follows our commands as they are meant."""

from collections.abc import Iterator, Mapping
from typing import Any, Literal, NamedTuple

from vla_ros.config import ArmSetup
from vla_ros.messages.controller_inputs import COMMAND_TYPES

# Jazzy's name and Humble's, and the simulated cell's.
FROM_COMMAND = (
    "interpolate_from_desired_state",
    "open_loop_control",
    "simulation.interpolate_from_desired_state",
)
RATE = "update_rate"
SCALES_TIME = "speed_scaling.initial_scaling_factor"  # only a controller that scales time has it
_SPLICES = "allow_trajectory_replacement"
_INTERPOLATION = "interpolation_method"
CHAINED_JOINTS = "command_joints"  # as CONTROLLER/JOINT, where it commands another controller
PARAMETERS = ("joints", CHAINED_JOINTS, *FROM_COMMAND, RATE, SCALES_TIME, _SPLICES, _INTERPOLATION)

# Subscribers by these names only watch a command topic. motion_node listens for other commanders.
_ONLOOKERS = (
    *("motion_node", "recorder", "rosbag", "_ros2cli", "vla_ros_inspect"),
    *("rviz", "rqt", "foxglove", "plotjuggler", "robot_state_publisher"),
)
LIST_CONTROLLERS = "`ros2 control list_controllers` shows which are active"


class WrongSetting(NamedTuple):
    kind: Literal["joints", "controller"]
    text: str
    cure: str

    @property
    def sentence(self) -> str:
        """Both, as the reason for a refusal."""
        return f"{self.text} {self.cure.removesuffix('.')}"


def may_be_controller(node: str) -> bool:
    return not node.rpartition("/")[2].startswith(_ONLOOKERS)


def parameters_for(setup: ArmSetup) -> tuple[str, ...]:
    """Return the names of the parameters to ask this arm's controller for."""
    return (*PARAMETERS, *_gripper_tolerances(setup))


def wrong_type(key: str, node: str, topic: str, theirs: str, ours: str) -> WrongSetting:
    """Say that a listener takes another type of message than the config's section `key` sends."""
    kinds = {type_name: kind for kind, type_name in COMMAND_TYPES.items()}
    if key.endswith("gripper"):
        del kinds[COMMAND_TYPES["trajectory"]]
    cure = f"Set {key}.command_topic to a controller that takes it."
    if theirs in kinds:
        cure = f"Set {key}.controller to {kinds[theirs]}."
    text = f"{node} takes {theirs} on {topic}, and would be sent {ours}."
    return WrongSetting("controller", text, cure)


def wrong_settings(
    setup: ArmSetup, node: str, parameters: Mapping[str, Any]
) -> Iterator[WrongSetting]:
    """Yield what must be changed before the arm moves.

    Args:
        setup: The arm and its gripper.
        node: The controller's name.
        parameters: Those of `parameters_for` that the controller has.
    """
    joints = parameters.get("joints")
    # A driver that takes JointState is no ros2_control controller, and may mean anything by that.
    if isinstance(joints, list) and setup.arm.controller != "joint_state":
        yield from _wrong_joints(setup, node, [*map(str, joints)])
    if setup.arm.takes_positions:
        return
    for name in filter(parameters.get, _gripper_tolerances(setup)):
        harm = "takes fingers that stall on an object for a failure, and would stop the arm dead"
        yield _to_change(node, harm, f"{name}: 0.0")
    switches = [name for name in FROM_COMMAND if name in parameters]
    if switches and not any(parameters[name] for name in switches):
        harm = "restarts each trajectory from the measured state, so the arm would stutter"
        yield _to_change(node, harm, f"{switches[0]}: true")
    if parameters.get(_SPLICES):
        harm = "splices each trajectory in late, so its output would jump"
        yield _to_change(node, harm, f"{_SPLICES}: false")
    if parameters.get(_INTERPOLATION, "splines") != "splines":
        harm = "does not interpolate, so its output would jump from point to point"
        yield _to_change(node, harm, f"{_INTERPOLATION}: splines")


def _wrong_joints(setup: ArmSetup, node: str, joints: list[str]) -> Iterator[WrongSetting]:
    arm, gripper, prefix = setup.arm, setup.gripper, setup.key_prefix
    theirs = f"{node} drives {', '.join(joints)}"
    if set(joints) != set(setup.command_joints):
        text = f"{theirs}, but {prefix}arm.joints is {', '.join(arm.joints)}."
        cure = "Make the two agree, or choose another controller."
        if gripper and set(joints) == set(setup.joints):
            cure = f"Set {prefix}gripper.command_topic to {arm.command_topic}, which they share."
        elif gripper and set(joints) == set(arm.joints):
            text = f"{theirs}, and not the gripper's {gripper.joint}."
            cure = f"Give {prefix}gripper the topic or action of its own controller."
        yield WrongSetting("joints", text, cure)
    elif arm.controller == "forward" and joints != list(setup.command_joints):
        text = f"{theirs}, in that order, so each joint would get another's position."
        cure = f"List {prefix}arm.joints in the same order."
        if gripper and [name for name in joints if name != gripper.joint] == list(arm.joints):
            cure = f"Set {prefix}gripper.command_index to {joints.index(gripper.joint)}."
        yield WrongSetting("joints", text, cure)


def _gripper_tolerances(setup: ArmSetup) -> tuple[str, ...]:
    """Name the trajectory controller's tolerance for a gripper that it shares with the arm."""
    if setup.gripper is None or not setup.shares_controller or setup.arm.takes_positions:
        return ()
    return (f"constraints.{setup.gripper.joint}.trajectory",)


def _to_change(node: str, harm: str, setting: str) -> WrongSetting:
    cure = f"Set '{setting}' in its parameters, and restart it."
    return WrongSetting("controller", f"{node} {harm}.", cure)
