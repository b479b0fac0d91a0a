"""A node's config: the file named by its `config` parameter, with other parameters laid over it."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any, TypeVar

from rcl_interfaces.msg import SetParametersResult
from rclpy.node import Node
from rclpy.parameter import Parameter

from vla_ros.config import Config, Platform, file_parameters, parse_config, parse_platform
from vla_ros.errors import ConfigError, VlaRosError
from vla_ros.launching.isolation import on_loopback
from vla_ros.parameter_file import DEFAULT_CONFIG, has_section

Setters = Mapping[str, Callable[[str], None]]
"""For each text parameter that may change, what applies it or raises VlaRosError."""

_ROS_OWN = ("use_sim_time", "start_type_description_service", "qos_overrides.")


P = TypeVar("P", bound=Platform)


def read_config(node: Node, setters: Setters | None = None) -> Config:
    """Needs a node made with `automatically_declare_parameters_from_overrides`."""
    return _read(node, parse_config, setters or {})


def read_platform(node: Node) -> Platform:
    """As `read_config`, for a node that needs no arm."""
    return _read(node, parse_platform, {})


def _read(node: Node, parse: Callable[[Mapping[str, Any], str], P], setters: Setters) -> P:
    overrides = {
        name: parameter.value
        for name, parameter in node.get_parameters_by_prefix("").items()
        if not name.startswith(_ROS_OWN)
    }
    overrides = {
        name: list(value) if hasattr(value, "tolist") else value
        for name, value in overrides.items()
    }
    # A robot's file given with --params-file stands alone: nothing may show through from another.
    vehicle = "planner.kind" in overrides and has_section(overrides, "cameras")
    if "config" not in overrides and ("arm.joints" in overrides or vehicle):
        config = parse(overrides, f"Bad parameter for {node.get_name()}")
    else:
        config = parse(*file_parameters(str(overrides.pop("config", DEFAULT_CONFIG)), overrides))

    if config.sim and not on_loopback():
        raise ConfigError(
            "The config is for the simulation, but this node could reach a real robot. Start it "
            "with grasp.launch.py or `vla-ros run`, or give a robot's file: -p config:=FILE."
        )

    for name, value in _dotted(config.model_dump(mode="json")):
        if not node.has_parameter(name):
            node.declare_parameter(name, value)
    node.add_on_set_parameters_callback(partial(_change, setters))
    return config


def _dotted(tree: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in tree.items():
        if isinstance(value, dict):
            yield from _dotted(value, f"{prefix}{key}.")
        elif value is not None and value != []:
            yield f"{prefix}{key}", value


def _change(setters: Setters, parameters: list[Parameter]) -> SetParametersResult:
    try:
        if fixed := [parameter.name for parameter in parameters if parameter.name not in setters]:
            raise ConfigError(f"{fixed[0]} is read at start-up. Change the config and restart.")
        for parameter in parameters:
            setters[parameter.name](str(parameter.value))
    except VlaRosError as error:
        return SetParametersResult(successful=False, reason=str(error))
    return SetParametersResult(successful=True)
