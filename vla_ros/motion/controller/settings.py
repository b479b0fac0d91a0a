"""The parameters of a controller that decide whether it follows our commands as they are meant."""

from collections.abc import Iterator, Mapping
from typing import Any, Literal, NamedTuple

from vla_ros.config.arm import Arm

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
PARAMETERS = ("joints", *FROM_COMMAND, RATE, SCALES_TIME, _SPLICES, _INTERPOLATION)

# Subscribers by these names only watch a command topic. motion_node listens for other commanders.
_ONLOOKERS = (
    *("motion_node", "recorder", "rosbag", "_ros2cli"),
    *("rviz", "rqt", "foxglove", "plotjuggler"),
)
LIST_CONTROLLERS = "`ros2 control list_controllers` shows which are active"


class WrongSetting(NamedTuple):
    kind: Literal["joints", "controller"]
    text: str
    cure: str


def may_be_controller(node: str) -> bool:
    return not node.rpartition("/")[2].startswith(_ONLOOKERS)


def wrong_settings(
    arm: Arm, key: str, node: str, parameters: Mapping[str, Any]
) -> Iterator[WrongSetting]:
    """Yield what must be changed before the arm moves.

    Args:
        arm: The config's section.
        key: That section's name.
        node: The controller's name.
        parameters: Those of `PARAMETERS` that the controller has.
    """
    joints, forward = parameters.get("joints"), arm.controller == "forward"
    if isinstance(joints, list) and joints != list(arm.joints):
        theirs = f"{node} drives {', '.join(map(str, joints))}"
        if set(joints) != set(arm.joints):
            text = f"{theirs}, but {key}.joints is {', '.join(arm.joints)}."
            yield WrongSetting("joints", text, "Make the two agree, or choose another controller.")
        elif forward:
            text = f"{theirs}, in that order, so each joint would get another's position."
            yield WrongSetting("joints", text, f"List {key}.joints in the same order.")
    if forward:
        return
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


def _to_change(node: str, harm: str, setting: str) -> WrongSetting:
    cure = f"Set '{setting}' in its parameters, and restart it."
    return WrongSetting("controller", f"{node} {harm}.", cure)
