"""Finds ros2_control's controller manager, and says how to start it on mock hardware."""

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from vla_ros.errors import ConfigError
from vla_ros.launching.node_process import NodeProcess, scratch_file
from vla_ros.names import absolute
from vla_ros.parameter_file import DEFAULT_CONFIG, find_config, is_true

MANAGER = "controller_manager"
CONTROLLER = "joint_trajectory_controller"
ADMITTANCE = "admittance_controller"
ADMITTANCE_SETTINGS = "ur5e_admittance.yaml"
# The controller that sets the mock force sensor, and that sensor, named as a UR's is.
FORCE_INPUT = "force_input"
_FORCE_SENSOR = "tcp_fts_sensor"
# Not robot_description, so that no other controller manager can take mock hardware for its own.
HARDWARE_TOPIC = "sim_node/mock_hardware"
LATE_COMMANDS = "fastdds_late_commands.xml"
# The age at which that profile has a controller drop a command.
_LIFESPAN_NS = 10_000_000


def package_prefix(package: str) -> Path | None:
    """Return where the sourced ROS distribution has a package, if it has it."""
    for prefix in filter(None, os.environ.get("AMENT_PREFIX_PATH", "").split(os.pathsep)):
        if Path(prefix, "share/ament_index/resource_index/packages", package).exists():
            return Path(prefix)
    return None


def why_unavailable(*controllers: str) -> str:
    """Say what to install for the manager and these controllers' packages, if anything."""
    missing = [package for package in (MANAGER, *controllers) if package_prefix(package) is None]
    if not missing:
        return ""
    distribution = os.environ.get("ROS_DISTRO") or "jazzy"
    debs = " ".join(f"ros-{distribution}-{package.replace('_', '-')}" for package in missing)
    return (
        f"No sourced ROS 2 distribution has {' or '.join(missing)}, and the rclpy wheels come "
        f"without ros2_control. Run `sudo apt install {debs}` and source the distribution"
    )


def controller_packages(yields: bool) -> tuple[str, ...]:
    """Return the packages that the cell's manager loads, for an arm that yields or not."""
    for_yielding = (ADMITTANCE, "kinematics_interface_kdl", "forward_command_controller")
    return (CONTROLLER, *(for_yielding if yields else ()))


def shipped_file(name: str) -> Path:
    """Return a file of config/controllers."""
    return find_config(DEFAULT_CONFIG).parent / "controllers" / name


def manager_command(parameters: Path, dds_profile: Path | None, log_level: str) -> list[str]:
    """Return the command for a manager that waits for its hardware on `HARDWARE_TOPIC`.

    Args:
        parameters: A parameter file for the manager and its controllers.
        dds_profile: Fast DDS profiles for this process alone.
        log_level: As ROS names it.
    """
    return _manager([parameters], dds_profile, log_level).command()


def _manager(files: list[Path], dds_profile: Path | None, log_level: str) -> NodeProcess:
    program = f"{package_prefix(MANAGER)}/lib/{MANAGER}/ros2_control_node"
    arguments = ["--log-level", log_level]
    for file in files:
        arguments += ["--params-file", str(file)]
    for topic in ("robot_description", "~/robot_description"):  # Humble's is the second
        arguments += ["-r", f"{topic}:={HARDWARE_TOPIC}"]
    prefixes = ("FASTDDS", "FASTRTPS") if dds_profile else ()
    variables = {f"{prefix}_DEFAULT_PROFILES_FILE": str(dds_profile) for prefix in prefixes}
    return NodeProcess([program], {}, arguments, variables)


def simulated_manager(config: Mapping[str, Any], namespace: str, log_level: str) -> NodeProcess:
    """Return the simulated cell's controller manager. Raises ConfigError if none is installed.

    Args:
        config: The robot's parameters by their dotted names, not yet validated.
        namespace: The cell's.
        log_level: As ROS names it.
    """
    yields = bool(config.get("arm.admittance_topic"))
    if problem := why_unavailable(*controller_packages(yields)):
        raise ConfigError(f"{problem}, or leave simulation.controller at 'imitation'.")
    from_desired_state = config.get("simulation.interpolate_from_desired_state")
    parameters = {
        from_command_parameter(): from_desired_state is None or is_true(from_desired_state),
        "use_sim_time": is_true(config.get("use_sim_time")),
    }
    profile = _late_commands_profile(namespace, config.get("simulation.real_time_factor"))
    files = ["simulated_cell.yaml", *([ADMITTANCE_SETTINGS] if yields else [])]
    manager = _manager([*map(shipped_file, files)], profile, log_level)
    return replace(manager, parameters=parameters)


def _late_commands_profile(namespace: str, real_time_factor: Any) -> Path:
    """Adapt the shipped profile, which names topics in full and counts in real time."""
    try:
        lifespan_ns = round(_LIFESPAN_NS / float(real_time_factor or 1))
    except (TypeError, ValueError, ArithmeticError):  # the nodes will say what is wrong with it
        lifespan_ns = _LIFESPAN_NS
    text = shipped_file(LATE_COMMANDS).read_text()
    text = text.replace(f'"/{CONTROLLER}/', f'"{absolute(CONTROLLER, namespace)}/', 1)
    text = text.replace(f">{_LIFESPAN_NS}<", f">{lifespan_ns}<")
    # The shipped file has profiles for /left and /right too, and Fast DDS refuses a name twice.
    first, end, _ = text.partition("</data_reader>")
    return scratch_file(f"{first}{end}\n</profiles>\n", ".xml")


def from_command_parameter() -> str:
    """Return this distribution's name for starting each trajectory from the last command."""
    humble = os.environ.get("ROS_DISTRO") == "humble"
    return "open_loop_control" if humble else "interpolate_from_desired_state"


def mock_hardware(positions: Mapping[str, float], urdf: str | None = None) -> str:
    """Return a URDF whose joints start at `positions`, and then are wherever they are told.

    Args:
        positions: By the joints' names, in rad.
        urdf: The arm's own, for an admittance controller. The hardware then also has a force
            sensor, which reads whatever it is told. Without it the joints form no chain.
    """
    links, parts = '<link name="base"/>', ""
    for name, position in positions.items():
        links += (
            f'<link name="{name}_link"/><joint name="{name}" type="continuous">'
            f'<parent link="base"/><child link="{name}_link"/></joint>'
        )
        parts += (
            f'<joint name="{name}"><command_interface name="position"/>'
            f"{_state('position', position)}{_state('velocity', 0)}</joint>"
        )
    if urdf:
        states = (_state(f"{kind}.{axis}", 0) for kind in ("force", "torque") for axis in "xyz")
        parts += f'<sensor name="{_FORCE_SENSOR}">{"".join(states)}</sensor>'
    hardware = (
        '<ros2_control name="mock" type="system"><hardware>'
        "<plugin>mock_components/GenericSystem</plugin>"
        f'<param name="mock_sensor_commands">true</param></hardware>{parts}</ros2_control>'
    )
    robot = urdf or f'<robot name="mock">{links}</robot>'
    return robot.replace("</robot>", f"{hardware}</robot>")


def _state(name: str, value: float) -> str:
    return (
        f'<state_interface name="{name}"><param name="initial_value">{value}</param>'
        "</state_interface>"
    )
