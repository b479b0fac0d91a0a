"""Finds the files that describe a robot, and reads its joint limits from them."""

import math
import os
from pathlib import Path
from typing import Annotated, Any
from xml.etree import ElementTree

import yaml
from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from vla_ros.errors import ConfigError
from vla_ros.schema import Number, explain

Limits = dict[str, dict[str, float]]
"""For each joint, those of the config's limit keys that the file gives."""

# Far beyond any robot's files, so that a wrong path cannot fill the memory.
_MAX_BYTES = {"urdf": 16 * 2**20, "joint_limits": 256 * 2**10}
_URDF_KEYS = {"lower": "min_position", "upper": "max_position", "velocity": "max_velocity"}
_MOVEIT_KEYS = ("min_position", "max_position", "max_velocity", "max_acceleration", "max_jerk")


def read_urdf(location: str) -> str:
    """Return the text of the file that `arm.urdf` names."""
    if not location:
        raise ConfigError(
            "The tool's pose is needed, and so the robot's URDF. Set arm.urdf to its path, or "
            "publish it on /robot_description."
        )
    return _read("urdf", location)


def urdf_limits(location: str) -> Limits:
    """Read a URDF's position and velocity limits. A continuous joint has no position limits."""
    limits: Limits = {}
    try:
        for joint in ElementTree.fromstring(read_urdf(location)).findall("joint"):
            found = limits[joint.get("name", "")] = {}
            for limit in joint.findall("limit"):
                found |= {_URDF_KEYS[k]: float(v) for k, v in limit.items() if k in _URDF_KEYS}
            if joint.get("type") == "continuous":
                found.pop("min_position", None)
                found.pop("max_position", None)
    except (ElementTree.ParseError, ValueError) as error:
        raise ConfigError(
            f"{location} is not a valid URDF ({error}). If it is xacro, expand it first."
        ) from error
    return limits


class _Loader(yaml.SafeLoader):
    """Knows the two tags of xacro that Universal Robots' files use."""


_Loader.add_constructor("!degrees", lambda _, node: math.radians(float(node.value)))
_Loader.add_constructor("!radians", lambda _, node: float(node.value))


_Rate = Annotated[Number, Field(ge=0)]


class _MoveItJoint(BaseModel):
    """MoveIt has more keys than these, so others are passed over."""

    model_config = ConfigDict(allow_inf_nan=False)

    has_position_limits: bool = False
    has_velocity_limits: bool = False
    has_acceleration_limits: bool = False
    has_jerk_limits: bool = False
    min_position: Number | None = None
    max_position: Number | None = None
    max_velocity: _Rate | None = None
    max_acceleration: _Rate | None = None
    max_jerk: _Rate | None = None

    def switched_on(self) -> dict[str, Any]:
        values = self.model_dump()
        return {key: values[key] for key in _MOVEIT_KEYS if values[f"has_{key[4:]}_limits"]}

    @model_validator(mode="after")
    def _complete(self) -> "_MoveItJoint":
        for key in (key for key, value in self.switched_on().items() if value is None):
            raise ValueError(f"has_{key[4:]}_limits is true, but there is no {key}")
        return self


class _MoveItFile(BaseModel):
    joint_limits: dict[str, _MoveItJoint]


def moveit_limits(location: str) -> Limits:
    """Read a joint_limits.yaml. A limit counts only where its `has_..._limits` is true."""
    try:
        file = _MoveItFile.model_validate(yaml.load(_read("joint_limits", location), _Loader))
    except (yaml.YAMLError, RecursionError, TypeError, ValueError) as error:
        raise ConfigError(
            f"{location} is not in MoveIt's form, with a section for each joint under "
            f"'joint_limits:'.\n{explain(error) if isinstance(error, ValidationError) else error}"
        ) from error
    return {name: joint.switched_on() for name, joint in file.joint_limits.items()}


def _read(key: str, location: str) -> str:
    try:
        path = _find(location)
        if path.stat().st_size > _MAX_BYTES[key]:
            raise ValueError(f"it is larger than {_MAX_BYTES[key]} bytes")
        return path.read_text(encoding="utf-8-sig")
    except (OSError, ValueError, RuntimeError) as error:
        raise ConfigError(f"Cannot read arm.{key}, {location}: {error}") from error


def _find(location: str) -> Path:
    if "://" not in location:
        return Path(location).expanduser()
    if not location.startswith("package://"):
        raise ValueError("it must be a path, or begin package://")
    package, _, inside = location.removeprefix("package://").partition("/")
    if package == "vla_ros":
        return Path(__file__).parents[1] / inside
    for prefix in filter(None, os.environ.get("AMENT_PREFIX_PATH", "").split(os.pathsep)):
        if (share := Path(prefix, "share", package)).is_dir():
            return share / inside
    raise ValueError(f"no sourced workspace has the package '{package}'")
