"""Finds the text of the robot's URDF."""

from pathlib import Path

from vla_ros.config import Arm
from vla_ros.errors import ConfigError

_OWN_PACKAGE = "package://vla_ros/"


def read_urdf(arm: Arm) -> str:
    """Return the file that `arm.urdf` names."""
    if not arm.urdf:
        raise ConfigError(
            "This policy works with the tool's pose, which needs the robot's URDF. Set arm.urdf to "
            "its path, or publish it on /robot_description."
        )
    if "://" in arm.urdf and not arm.urdf.startswith(_OWN_PACKAGE):
        raise ConfigError(f"arm.urdf is {arm.urdf}; it must be a path, or begin {_OWN_PACKAGE}")
    path = Path(arm.urdf)
    if arm.urdf.startswith(_OWN_PACKAGE):
        path = Path(__file__).parents[1] / arm.urdf.removeprefix(_OWN_PACKAGE)
    try:
        return path.expanduser().read_text(encoding="utf-8-sig")
    except (OSError, ValueError, RuntimeError) as error:
        raise ConfigError(f"Cannot read arm.urdf, {arm.urdf}: {error}") from error
