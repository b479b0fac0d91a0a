"""Finds a robot's file and reads its ROS parameter-file form.

Needs only PyYAML, because launch files use it from ROS's own Python.
"""

import re
from collections.abc import Collection, Iterable, Mapping
from copy import deepcopy
from pathlib import Path
from typing import Any

import yaml

from vla_ros.errors import ConfigError, suggest
from vla_ros.names import absolute
from vla_ros.strict_yaml import StrictLoader

DEFAULT_CONFIG = "ur5e_sim"
# Both are far beyond any robot's file, and bound the work that a wrong file can cause.
MAX_FILE_BYTES = 256 * 1024
MAX_KEYS = 10_000
# No key of the config is nested nearly as deep.
_MAX_DEPTH = 8
# The keys that name a topic or an action. The sections left out hold names of the user's choosing.
_TOPIC_KEY = re.compile(
    r"(?!options\.|planner\.(processor|speeds|vocabulary)\.).+[._](topic|action)"
)


def shipped_configs() -> dict[str, Path]:
    """Return the configs that come with the package, from a checkout or an installation."""
    parents = Path(__file__).resolve().parents
    for folder in [parents[1] / "config", *(p / "share/vla_ros/config" for p in parents)]:
        if (folder / f"{DEFAULT_CONFIG}.yaml").is_file():
            return {path.stem: path for path in folder.glob("*.yaml")}
    return {}


def find_config(name_or_path: str | Path) -> Path:
    """Return the file that a path, or the name of a shipped config, stands for."""
    path = Path(name_or_path).expanduser()
    if path.is_file():
        return path.resolve()
    shipped = shipped_configs()
    if str(name_or_path) in shipped:
        return shipped[str(name_or_path)]
    raise ConfigError(
        f"'{name_or_path}' is neither a file nor a shipped config. {suggest(path.stem, shipped)}"
    )


def read_parameters(path: Path) -> dict[str, Any]:
    """Return a file's parameters under their dotted names, as ROS names them."""
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise ConfigError(f"{path} is larger than a config may be ({MAX_FILE_BYTES} bytes).")
        with path.open("rb") as file:
            document = yaml.load(file, StrictLoader)
    except (OSError, ValueError, RecursionError, yaml.YAMLError) as error:
        raise ConfigError(f"Cannot read {path} as YAML: {error}") from error
    match document:
        case {"/**": {"ros__parameters": dict(tree), **beside}, **others} if not beside | others:
            parameters: dict[str, Any] = {}
            _flatten(tree, "", parameters, path)
            return parameters
    raise ConfigError(
        f"{path} is not in the form that all nodes read. It must start with the lines '/**:' and "
        "'  ros__parameters:', and have every setting indented below them."
    )


def parameters_for_node(path: Path, node_name: str) -> dict[str, Any]:
    """Return what a --params-file says to a node, under dotted names.

    Only the parts under `/**` or that name are read, since the rest is for other programs.
    """
    parameters: dict[str, Any] = {}
    try:
        with path.open("rb") as file:
            root = yaml.compose(file, StrictLoader)
        for key, part in root.value if isinstance(root, yaml.MappingNode) else ():
            if str(key.value).rpartition("/")[2] in ("**", "*", node_name):
                match StrictLoader("").construct_document(part):
                    case {"ros__parameters": dict(tree)}:
                        own: dict[str, Any] = {}
                        _flatten(tree, "", own, path)
                        parameters |= own
    except (OSError, RecursionError, yaml.YAMLError) as error:
        raise ConfigError(f"Cannot read {path} as YAML: {error}") from error
    return parameters


def _flatten(tree: Mapping[Any, Any], prefix: str, into: dict[str, Any], path: Path | str) -> None:
    for key, value in tree.items():
        name = f"{prefix}{key}"
        # YAML aliases can make a small file nest for ever, or multiply its keys.
        if len(into) > MAX_KEYS or name.count(".") > _MAX_DEPTH:
            raise ConfigError(f"{path} has over {MAX_KEYS} keys, or nests them too deeply.")
        if name in into:
            raise ConfigError(f"{path} gives the key '{name}' twice.")
        if isinstance(value, dict) and value:
            _flatten(value, f"{name}.", into, path)
        else:
            into[name] = value


def is_true(value: object) -> bool:
    """Read as the config's own validation will read it, so that no spelling of "true" escapes."""
    return str(value).lower() in ("true", "t", "yes", "y", "on", "1", "1.0")


def full_topics(parameters: Mapping[str, Any], namespace: str) -> dict[str, str]:
    """Return the full name of each topic and action that the parameters give, by its key."""
    return {key: absolute(name, namespace) for key, name in given_topics(parameters).items()}


def given_topics(parameters: Mapping[str, Any]) -> dict[str, str]:
    """Return each topic and action as it is given, by its dotted key. Sections may be nested."""
    flat: dict[str, Any] = {}
    _flatten(nest(parameters), "", flat, "The config")
    return {
        key: value
        for key, value in flat.items()
        if _TOPIC_KEY.fullmatch(key) and isinstance(value, str) and value
    }


def check_simulated_topics(parameters: Mapping[str, Any], namespace: str) -> None:
    """Refuse a simulation in a namespace whose config reaches out of that namespace.

    The cell would not serve those topics, and another robot might.
    """
    if namespace == "/" or not is_true(parameters.get("sim")):
        return
    outside = [
        f"  {key}: {topic}"
        for key, topic in full_topics(parameters, namespace).items()
        if not topic.startswith(f"{namespace}/") and not key.startswith("planner.")
    ]
    if outside:
        heading = f"The simulated cell is in the namespace {namespace}, but these lie outside it:"
        cure = "Remove the leading / from each in the config, so that it gets the namespace."
        raise ConfigError("\n".join([heading, *outside, cure]))


def has_section(parameters: Iterable[str], section: str) -> bool:
    return any(name.partition(".")[0] == section for name in parameters)


def planner_alone(parameters: Collection[str]) -> bool:
    """Whether they describe something with no arm, such as a vehicle."""
    return has_section(parameters, "planner") and not has_section(parameters, "arm")


def nest(parameters: Mapping[str, Any]) -> dict[str, Any]:
    """Turn dotted names into nested sections. A key left empty counts as not given."""
    tree: dict[str, Any] = {}
    for name, value in parameters.items():
        if value is None or value == {}:
            continue
        *sections, key = name.split(".")
        branch = tree
        for section in sections:
            branch = branch.setdefault(section, {})
            if not isinstance(branch, dict):
                raise ConfigError(f"'{name}' is set, but '{section}' is a value, not a section.")
        branch[key] = deepcopy(value)  # a later key may add to a section that is given whole
    return tree
