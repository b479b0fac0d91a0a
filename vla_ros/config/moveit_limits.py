"""Reads MoveIt's joint_limits.yaml."""

import math
from collections.abc import Collection
from difflib import get_close_matches
from typing import Any

import yaml
from pydantic import model_validator

from vla_ros.config.robot_files import LimitsFile, read_robot_file
from vla_ros.errors import ConfigError
from vla_ros.schema import Number, Schema, explaining
from vla_ros.strict_yaml import StrictLoader

_SECTION = "joint_limits"
_POSITIONS = ("min_position", "max_position")
_MAGNITUDES = ("max_velocity", "max_acceleration", "max_deceleration", "max_jerk", "max_effort")


class _Loader(StrictLoader):
    """Knows the two tags of xacro that Universal Robots' files use."""


_Loader.add_constructor("!degrees", lambda _, node: math.radians(float(node.value)))
_Loader.add_constructor("!radians", lambda _, node: float(node.value))


class _Joint(Schema):
    """Every key that MoveIt, Pilz or ros2_control reads. Any other is a misspelling."""

    has_position_limits: bool = False
    has_velocity_limits: bool = False
    has_acceleration_limits: bool = False
    has_deceleration_limits: bool = False
    has_jerk_limits: bool = False
    has_effort_limits: bool = False
    min_position: Number | None = None
    max_position: Number | None = None
    max_velocity: Number | None = None
    max_acceleration: Number | None = None
    max_deceleration: Number | None = None
    max_jerk: Number | None = None
    max_effort: Number | None = None

    # These are passed over.
    min_velocity: Any = None
    min_acceleration: Any = None
    angle_wraparound: Any = None
    has_soft_limits: Any = None
    k_position: Any = None
    k_velocity: Any = None
    soft_lower_limit: Any = None
    soft_upper_limit: Any = None

    @model_validator(mode="after")
    def _complete(self) -> "_Joint":
        if not self.model_fields_set:
            raise ValueError("it has no keys")
        for key in (key for key in self._counted() if getattr(self, key) is None):
            raise ValueError(f"there is no {key}, and has_{key[4:]}_limits is not false")
        return self

    def limits(self) -> dict[str, float]:
        found = {key: getattr(self, key) for key in self._counted()}
        # Plans have one limit for both. Pilz writes a deceleration as a negative number.
        deceleration = abs(found.pop("max_deceleration", math.inf))
        if "max_acceleration" in found:
            found["max_acceleration"] = min(found["max_acceleration"], deceleration)
        return found

    def _counted(self) -> list[str]:
        """A limit counts unless its switch is false: one with no switch was surely meant."""
        given = self.model_fields_set
        switches = {key: f"has_{key[4:]}_limits" for key in (*_POSITIONS, *_MAGNITUDES)}
        return [
            key
            for key, switch in switches.items()
            if (getattr(self, switch) if switch in given else key in given)
        ]


def moveit_limits(location: str, joints: Collection[str]) -> LimitsFile:
    """Read the limits of these joints. The file's other joints are listed, with no limits."""
    try:
        document = yaml.load(read_robot_file(_SECTION, location), _Loader)
    except (yaml.YAMLError, RecursionError) as error:
        raise ConfigError(f"Cannot read {location} as YAML: {error}") from error
    if not isinstance(document, dict) or not isinstance(document.get(_SECTION), dict):
        raise ConfigError(
            f"{location} is not in MoveIt's form, with a section for each joint under "
            f"'{_SECTION}:'."
        )
    # Other keys at the top are common: scaling factors, and values for aliases to refer to.
    for key in map(str, document.keys() - {_SECTION}):
        misspelt = get_close_matches(key, [_SECTION], cutoff=0.85)
        if misspelt or key in joints or key.startswith("has_"):
            raise ConfigError(
                f"{location} has '{key}' at its top, where it limits nothing. Each joint belongs "
                f"under '{_SECTION}:', and each limit under its joint."
            )
    limits: dict[str, dict[str, float]] = {str(name): {} for name in document[_SECTION]}
    for name, entry in document[_SECTION].items():
        if str(name) in joints:
            with explaining(f"Bad limits for {name} in {location}"):
                limits[str(name)] = _Joint.model_validate(entry).limits()
    return LimitsFile(location, limits)
