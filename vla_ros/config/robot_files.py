"""Finds and reads the files that describe a robot."""

import os
from dataclasses import dataclass, field
from pathlib import Path

from vla_ros.errors import ConfigError

# Far beyond any robot's files, so that a wrong path cannot fill the memory.
_MAX_BYTES = {"urdf": 16 * 2**20, "joint_limits": 256 * 2**10}
_MAX_BYTES |= dict.fromkeys(("srdf", "shape_files"), _MAX_BYTES["urdf"])


@dataclass(frozen=True)
class LimitsFile:
    """What a URDF or a joint_limits.yaml says of a robot's joints.

    Attributes:
        name: What to call it in errors.
        limits: For each joint, those of the config's limit keys that the file gives.
        kinds: A URDF's type of each joint, such as `revolute`.
    """

    name: str
    limits: dict[str, dict[str, float]]
    kinds: dict[str, str] = field(default_factory=dict)


def read_urdf(location: str) -> str:
    """Return the text of the file that `arm.urdf` names."""
    if not location:
        raise ConfigError(
            "The tool's pose is needed, and so the robot's URDF. Set arm.urdf to its path, or "
            "publish it on /robot_description."
        )
    return read_robot_file("urdf", location)


def read_robot_file(key: str, location: str) -> str:
    """Return the text at `location`, which a key such as `urdf` or `srdf` gave."""
    try:
        path = find_file(location)
        if path.stat().st_size > _MAX_BYTES[key]:
            raise ValueError(f"it is larger than {_MAX_BYTES[key]} bytes")
        if not path.is_file():  # a pipe or a device might never end
            raise ValueError("it is not a file")
        return path.read_text(encoding="utf-8-sig")
    except (OSError, ValueError, RuntimeError) as error:
        section = "arm" if key in ("urdf", "joint_limits") else "collisions"
        raise ConfigError(f"Cannot read {section}.{key}, {location}: {error}") from error


def find_file(location: str) -> Path:
    """Return the path of a path or package:// address. Raises ValueError if it has none."""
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
