"""How far points stick out of a URDF's collision shapes. It shares no code with the checking."""

from xml.etree import ElementTree

import numpy as np
from scipy.spatial import ConvexHull
from scipy.spatial.transform import Rotation

from vla_ros.config.robot_files import find_file
from vla_ros.kinematics.pinocchio_import import pinocchio


def shapes_in(urdf):
    """Return each (link, pose in the link, function from points to how far outside they are)."""
    return [
        (
            link.get("name"),
            _pose_of(collision.find("origin")),
            _solid(collision.find("geometry")[0]),
        )
        for link in ElementTree.fromstring(urdf).findall("link")
        for collision in link.findall("collision")
    ]


def pose(xyz, rpy):
    return pinocchio.SE3(Rotation.from_euler("xyz", rpy).as_matrix(), np.array(xyz, float))


def box(size):
    return lambda points: (np.abs(points) - np.array(size) / 2).max(axis=1)


def cylinder(radius, length):
    return lambda p: np.maximum(np.hypot(p[:, 0], p[:, 1]) - radius, np.abs(p[:, 2]) - length / 2)


def link_poses(urdf, positions):
    """Return each link's pose in the root, for {joint: position}. Mimic joints follow."""
    positions = dict(positions)
    for joint in ElementTree.fromstring(urdf).findall("joint"):
        if (mimic := joint.find("mimic")) is not None:
            factor = float(mimic.get("multiplier", 1))
            positions[joint.get("name")] = factor * positions[mimic.get("joint")]
    model = pinocchio.buildModelFromXML(urdf)
    data = model.createData()
    values = np.array([positions.get(name, 0.0) for name in model.names[1:]])
    pinocchio.framesForwardKinematics(model, data, values)
    return {frame.name: data.oMf[index].copy() for index, frame in enumerate(model.frames)}


def outside_m(points, shapes, poses):
    """Return how far the worst of (points, 3) is outside all shapes. Negative is inside."""
    placed = [(poses[link] * origin, solid) for link, origin, solid in shapes]
    each = [solid((points - at.translation) @ at.rotation) for at, solid in placed]
    return np.min(each, axis=0).max()


def _numbers(text):
    return [float(word) for word in text.split()]


def _pose_of(origin):
    given = {} if origin is None else origin.attrib
    return pose(*(_numbers(given.get(key, "0 0 0")) for key in ("xyz", "rpy")))


def _solid(geometry):
    if geometry.tag == "box":
        return box(_numbers(geometry.get("size")))
    if geometry.tag == "cylinder":
        return cylinder(float(geometry.get("radius")), float(geometry.get("length")))
    lines = find_file(geometry.get("filename")).read_text().splitlines()
    planes = ConvexHull([_numbers(line[2:]) for line in lines if line.startswith("v ")]).equations
    return lambda points: (points @ planes[:, :3].T + planes[:, 3]).max(axis=1)
