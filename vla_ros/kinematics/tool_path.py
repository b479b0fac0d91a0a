"""Where a chunk would take an arm's tool."""

from xml.etree import ElementTree

from vla_ros.config.arm import Arm
from vla_ros.kinematics.chain import Chain
from vla_ros.kinematics.pinocchio_import import pinocchio
from vla_ros.messages.trajectory import Trajectory

# A longer chunk is thinned: RViz shows the path no better, and each pose costs time.
_MAX_POSES = 64


class ToolPath:
    """`frame` is the link that the poses are in: `arm.base_link`, or else the URDF's root."""

    def __init__(self, arm: Arm, urdf: str) -> None:
        self._chain = Chain(urdf, arm, arm.joints)
        self.frame = arm.base_link or _root_link(urdf)

    def poses(self, chunk: Trajectory) -> list[tuple[list[float], list[float]]]:
        """Return each step's position in metres and quaternion (x, y, z, w), or some of many."""
        steps = chunk.columns(self._chain.joints)
        stride = 1 + (len(steps) - 1) // _MAX_POSES
        poses = map(self._chain.pose, steps[::-stride][::-1])
        return [
            (pose.position_m.tolist(), pinocchio.Quaternion(pose.rotation).coeffs().tolist())
            for pose in poses
        ]


def _root_link(urdf: str) -> str:
    robot = ElementTree.fromstring(urdf)
    children = {child.get("link") for child in robot.findall("joint/child")}
    links = (link.get("name", "") for link in robot.findall("link"))
    return next(link for link in links if link not in children)
