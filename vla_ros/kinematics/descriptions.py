"""Which URDF describes an arm. A gripper's driver may publish its own on the same topic."""

from collections.abc import Sequence

from vla_ros.config.arm import Arm
from vla_ros.config.robot_files import read_urdf


def urdf_of(arm: Arm, published: Sequence[str]) -> str:
    """Return the config's file, or the newest text that names the arm, or any, or nothing."""
    if arm.urdf:
        return read_urdf(arm.urdf)
    naming = [text for text in published if arm.joints[0] in text]
    return ["", *(naming or published)][-1]
