"""A node's config: the file named by its `config` parameter, with other parameters laid over it.

Each key of the config is then declared as a ROS parameter, with what the schema says of it.
"""

import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any, TypeVar

from rcl_interfaces.msg import (
    FloatingPointRange,
    IntegerRange,
    ParameterDescriptor,
    SetParametersResult,
)
from rclpy.node import Node
from rclpy.parameter import Parameter

from vla_ros.config import Config, Platform, file_parameters, parse_config, parse_platform
from vla_ros.config.empty_keys import refuse_empty_guards
from vla_ros.config.keys import Key, keys_of, may_be_unset
from vla_ros.errors import ConfigError, VlaRosError
from vla_ros.nodes.common.middleware import route_out
from vla_ros.parameter_file import DEFAULT_CONFIG, has_section, is_true, parameters_for_node

Setters = Mapping[str, Callable[[str], None]]
"""For each text parameter that may change, what applies it or raises VlaRosError."""

_SIM_TIME = "use_sim_time"
# rclpy declares these by itself.
_ROS_OWN = (_SIM_TIME, "start_type_description_service", "qos_overrides.")
# `ros2 param dump` writes this for a parameter with no value, and ROS reads it back as text.
_DUMPED_UNSET = "null"
# A file has no `config`, and a command line no `version`.
_IN_EVERY_DUMP = {"config", "version", "sim"}
# A range in a descriptor needs both ends, so an open one ends where the type does.
_MAX_FLOAT = sys.float_info.max
_MAX_INTEGER = 2**63 - 1

P = TypeVar("P", bound=Platform)


def read_config(node: Node, setters: Setters | None = None) -> Config:
    """Read and validate a node's config, and declare its keys as the node's parameters.

    Call it before making any timer, because it may put the node on simulated time.

    Args:
        node: One made with `automatically_declare_parameters_from_overrides`.
        setters: For the parameters that may change later. All others are read-only.

    Returns:
        The config, with its relative topics resolved in the node's namespace.
    """
    return _read(node, parse_config, setters or {})


def read_platform(node: Node) -> Platform:
    """As `read_config`, for a node that needs no arm."""
    return _read(node, parse_platform, {})


def _read(node: Node, parse: Callable[[Mapping[str, Any], str, str], P], setters: Setters) -> P:
    overrides = _take_overrides(node)
    file = overrides.pop("config", None)
    # A robot's file given with --params-file stands alone: nothing may show through from another.
    vehicle = "planner.kind" in overrides and has_section(overrides, "cameras")
    if file is None and ("arm.joints" in overrides or vehicle):
        parameters, source = overrides, f"Bad parameter for {node.get_name()}"
    else:
        parameters, source = file_parameters(
            str(DEFAULT_CONFIG if file is None else file), overrides
        )
    _choose_clock(node, parameters)
    config = parse(parameters, source, node.get_namespace())

    if config.sim and (route := route_out()):
        raise ConfigError(
            f"The config is for the simulation, but this node could reach a real robot: {route}. "
            "Start it with grasp.launch.py or `vla-ros run`, or give a robot's file: "
            "-p config:=FILE."
        )

    about_file = "A robot's file, or the name of a shipped one. The other parameters override it."
    keys = [Key("config", file, about_file, "text", None, None), *keys_of(config)]
    if isinstance(config, Config) and config.sim and not config.gives_dry_run:
        # Or a dump of these, adapted to a real robot, would have a false that nobody wrote.
        keys = [replace(key, value=None) if key.name == "dry_run" else key for key in keys]
    declarations = [
        (key.name, key.value, _descriptor(key, read_only=key.name not in setters))
        for key in keys
        if key.name != _SIM_TIME
    ]
    node.declare_parameters("", declarations, ignore_override=True)
    node.add_on_set_parameters_callback(partial(_change, setters))
    return config


def _take_overrides(node: Node) -> dict[str, Any]:
    """Return the values that the node was started with, and undeclare them.

    ROS declared each with the type that it was typed in, such as an integer for `max_hold_s:=1`.
    """
    overrides = {}
    for name, parameter in node.get_parameters_by_prefix("").items():
        if name.startswith(_ROS_OWN):
            continue
        node.undeclare_parameter(name)
        value = list(parameter.value) if hasattr(parameter.value, "tolist") else parameter.value
        overrides[name] = value
    unset = [
        name
        for name, value in overrides.items()
        if value == _DUMPED_UNSET and (name in ("config", "dry_run") or may_be_unset(Config, name))
    ]
    if not overrides.keys() >= _IN_EVERY_DUMP:
        refuse_empty_guards(overrides | dict.fromkeys(unset), "A parameter")
    return {name: value for name, value in overrides.items() if name not in unset}


def check_parameter_files(node_name: str, arguments: Sequence[str]) -> None:
    """Refuse a bad --params-file among a node's `arguments`, before ROS reads it.

    ROS would drop the first of two equal keys, and fail on `force: {}` without naming it.
    """
    for flag, word in pairwise(arguments):
        if flag == "--params-file" and Path(word).is_file():
            given = parameters_for_node(Path(word), node_name)
            # A null reaches the node, which can tell a dump's from one that was typed.
            refuse_empty_guards({k: v for k, v in given.items() if v is not None}, word)


def _choose_clock(node: Node, parameters: dict[str, Any]) -> None:
    """Put the node on the clock that the file asks for, unless it was started with another.

    rclpy has already declared `use_sim_time`, before the file was read. Declared anew, it takes the
    file's value as its default, and rclpy's time source follows.
    """
    in_file = is_true(parameters.get(_SIM_TIME))
    description = Platform.model_fields[_SIM_TIME].description
    node.undeclare_parameter(_SIM_TIME)
    descriptor = ParameterDescriptor(description=description, read_only=True)
    chosen = node.declare_parameter(_SIM_TIME, in_file, descriptor).value
    if chosen != in_file:
        parameters[_SIM_TIME] = chosen


def _descriptor(key: Key, read_only: bool) -> ParameterDescriptor:
    descriptor = ParameterDescriptor(
        description=key.description,
        additional_constraints=key.allowed,
        read_only=read_only,
        # With a fixed type and no value, rclpy would fail every request that names the parameter.
        dynamic_typing=key.value is None,
    )
    if key.lowest is None and key.highest is None:
        return descriptor
    if isinstance(key.value, float):
        low = -_MAX_FLOAT if key.lowest is None else float(key.lowest)
        high = _MAX_FLOAT if key.highest is None else float(key.highest)
        descriptor.floating_point_range = [FloatingPointRange(from_value=low, to_value=high)]
    elif isinstance(key.value, int):
        low = -_MAX_INTEGER if key.lowest is None else int(key.lowest)
        high = _MAX_INTEGER if key.highest is None else int(key.highest)
        descriptor.integer_range = [IntegerRange(from_value=low, to_value=high)]
    return descriptor


def _change(setters: Setters, parameters: list[Parameter]) -> SetParametersResult:
    try:
        # rclpy refuses the read-only ones itself. This leaves those that it declares.
        if fixed := [parameter.name for parameter in parameters if parameter.name not in setters]:
            raise ConfigError(f"{fixed[0]} is read at start-up. Change the config and restart.")
        for parameter in parameters:
            setters[parameter.name](str(parameter.value))
    except VlaRosError as error:
        return SetParametersResult(successful=False, reason=str(error))
    return SetParametersResult(successful=True)
