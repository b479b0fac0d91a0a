"""From a file, or a node's parameters, to a validated config."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar

from vla_ros.config.empty_keys import refuse_empty_guards
from vla_ros.config.robot import Config, Placement, Platform
from vla_ros.errors import ConfigError
from vla_ros.names import absolute
from vla_ros.parameter_file import (
    DEFAULT_CONFIG,
    check_simulated_topics,
    find_config,
    given_topics,
    nest,
    planner_alone,
    read_parameters,
)
from vla_ros.schema import Schema, explaining

# In a file, these paths are relative to its folder.
_FILE_KEYS = re.compile(
    r"(second_)?arm\.(urdf|joint_limits)|motion\.fault_dir"
    r"|collisions\.(srdf|shape_files|(obstacles|shapes)\.[^.]+\.mesh)"
)

S = TypeVar("S", bound=Schema)
P = TypeVar("P", bound=Platform)


def validated(kind: type[S], parameters: Mapping[str, Any], source: str) -> S:
    """Validate parameters given under dotted names; `source` names them in errors."""
    with explaining(source):
        return kind.model_validate(nest(parameters))


def parse_platform(parameters: Mapping[str, Any], source: str, namespace: str = "/") -> Platform:
    """As `parse_config`, but the parameters may have a planner in place of an arm."""
    kind = Platform if planner_alone(parameters) else Config
    return _in_namespace(kind, parameters, source, namespace)


def parse_config(parameters: Mapping[str, Any], source: str, namespace: str = "/") -> Config:
    """Validate a robot's parameters. In the result, every topic has its full name.

    Args:
        parameters: Values by their dotted names.
        source: What to call them in errors.
        namespace: Where the relative topics lie, such as `/left`.
    """
    if planner_alone(parameters):
        raise ConfigError(
            f"{source}:\nThis needs an arm. A file with only a planner serves `vla-ros plan`, and "
            "the live planner_node."
        )
    return _in_namespace(Config, parameters, source, namespace)


def _in_namespace(kind: type[P], parameters: Mapping[str, Any], source: str, namespace: str) -> P:
    namespace = absolute(namespace).rstrip("/") or "/"
    check_simulated_topics(parameters, namespace)
    relative = {key: name for key, name in given_topics(parameters).items() if name[0] != "/"}
    full = {key: absolute(name, namespace) for key, name in relative.items()}
    return validated(kind, {**parameters, **full}, source).placed(Placement(namespace, relative))


def load_config(
    name_or_path: str | Path = DEFAULT_CONFIG,
    overrides: Mapping[str, Any] | None = None,
    namespace: str = "/",
) -> Config:
    """Read a robot's file. In the result, every topic has its full name.

    Args:
        name_or_path: A file, or the name of a shipped one.
        overrides: Values by their dotted names, which are laid over the file's.
        namespace: Where the file's relative topics lie, such as `/left`.
    """
    return parse_config(*file_parameters(name_or_path, overrides), namespace)


def load_platform(
    name_or_path: str | Path, overrides: Mapping[str, Any] | None = None, namespace: str = "/"
) -> Platform:
    """As `load_config`, but a file may have a planner in place of an arm."""
    return parse_platform(*file_parameters(name_or_path, overrides), namespace)


def file_parameters(
    name_or_path: str | Path, overrides: Mapping[str, Any] | None
) -> tuple[dict[str, Any], str]:
    """Return the parameters, and what to call them in errors."""
    path = find_config(name_or_path)
    parameters = read_parameters(path)
    refuse_empty_guards(parameters, path)
    refuse_empty_guards(overrides or {}, "An override")
    for key in filter(_FILE_KEYS.fullmatch, parameters):
        parameters[key] = _beside(path, parameters[key])
    alone = planner_alone(parameters)  # the only model is then the planner's
    for key, value in (overrides or {}).items():
        parameters[f"planner.{key}" if alone and key in ("checkpoint", "device") else key] = value
    return parameters, f"Bad setting for {path}"


def _beside(file: Path, location: Any) -> Any:
    """Return a path, or a list of them, with each relative one put in the file's folder."""
    if isinstance(location, list):
        return [_beside(file, each) for each in location]
    if location and isinstance(location, str) and "://" not in location and location[0] != "~":
        return str(file.parent / location)
    return location
