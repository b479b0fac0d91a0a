"""What a URDF and an SRDF say of links, joints and collision shapes.

They are read here, because Pinocchio's reader drops a shape that it cannot parse, and needs even
the meshes that `collisions.shape_files` replaces.
"""

from dataclasses import dataclass
from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import numpy as np

from vla_ros.arrays import Array
from vla_ros.config.robot_files import find_file, read_robot_file
from vla_ros.errors import ConfigError
from vla_ros.kinematics.collisions import shapes
from vla_ros.kinematics.collisions.meshes import read_mesh
from vla_ros.kinematics.collisions.shapes import Shape
from vla_ros.kinematics.pinocchio_import import pinocchio


@dataclass(frozen=True, eq=False)
class Joint:
    """Its value is `scale` times that of the joint `driver`, plus `offset`.

    A joint that mimics no other is its own driver.
    """

    name: str
    kind: str
    parent: str
    origin: Array
    axis: Array
    limits: tuple[float, float]
    driver: str
    scale: float
    offset: float

    @property
    def moves(self) -> bool:
        return self.kind in ("revolute", "continuous", "prismatic")

    def terms(self) -> Array:
        """Return (4, 4, 4): the child's pose, as factors of 1, the value, its sine and cosine."""
        terms, turn = np.zeros((4, 4, 4)), pinocchio.skew(self.axis)
        terms[0] = np.eye(4)
        if self.kind == "prismatic":
            terms[1, :3, 3] = self.axis
        elif self.moves:
            terms[0, :3, :3] += turn @ turn
            terms[2, :3, :3], terms[3, :3, :3] = turn, -turn @ turn
        return np.asarray(self.origin @ terms)

    def pose(self, driver_value: float) -> Array:
        """Return (4, 4): the child's pose in the parent."""
        if not self.moves:
            return self.origin
        value = self.scale * driver_value + self.offset
        return np.tensordot([1, value, np.sin(value), np.cos(value)], self.terms(), 1)


class Description:
    """A file in URDF's format. Raises ConfigError where it cannot be read.

    Args:
        text: The file's.
        location: Where it came from, which relative meshes are beside. Empty for a topic.

    Attributes:
        links: Each link's element, by its name.
        joints: The joint above each link but the root, by the link's name.
    """

    def __init__(self, text: str, location: str) -> None:
        self._name = location or "robot_description"
        self._folder = find_file(location).parent if location else Path()
        robot = _parse(text, self._name)
        self.links = {link.get("name", ""): link for link in robot.findall("link")}
        try:
            self.joints = dict(map(_joint, robot.findall("joint")))
        except ValueError as error:
            raise ConfigError(f"{self._name} has a joint that cannot be read: {error}") from error

    def ancestors(self, link: str) -> list[str]:
        """Return the link, and those above it, up to the root."""
        line = [link]
        while line[-1] in self.joints:
            line.append(self.joints[line[-1]].parent)
            if len(line) > len(self.joints) + 1:
                raise ConfigError(f"the joints above {link} in {self._name} form a loop")
        return line

    def pose_at_zero(self, link: str) -> Array:
        """Return (4, 4): a link's pose in the root, with every joint at zero."""
        pose = np.eye(4)
        for each in self.ancestors(link)[:-1]:
            pose = self.joints[each].pose(0.0) @ pose
        return pose

    def child_of(self, joint: str) -> str | None:
        return next((link for link, each in self.joints.items() if each.name == joint), None)

    def shapes_of(self, link: str, concave: bool) -> list[Shape]:
        """Return a link's collision shapes in its frame. Without `concave`, a mesh is its hull."""
        try:
            return [
                self._shape(each.find("geometry/*"), link, concave).moved(_origin(each))
                for each in self.links[link].findall("collision")
            ]
        except ValueError as error:
            raise ConfigError(f"cannot read a shape of {link} in {self._name}: {error}") from error

    def _shape(self, form: Element | None, link: str, concave: bool) -> Shape:
        if form is None:
            raise ValueError("it has no geometry")
        if form.tag == "mesh":
            location = form.get("filename", "")
            location = location if "://" in location else str(self._folder / location)
            return read_mesh(location, _numbers(form, "scale", "1 1 1"), link, concave)
        if form.tag == "box":
            return shapes.box(_sizes(form, "size", 3))
        if form.tag == "sphere":
            return shapes.sphere(*_sizes(form, "radius"))
        if form.tag not in ("cylinder", "capsule"):
            raise ValueError(f"'{form.tag}' is no box, sphere, cylinder, capsule or mesh")
        make = shapes.cylinder if form.tag == "cylinder" else shapes.capsule
        return make(*_sizes(form, "radius"), *_sizes(form, "length"))


def disabled_pairs(location: str, links: set[str]) -> set[frozenset[str]]:
    """Return the pairs of `links` that an SRDF leaves unchecked."""
    robot = _parse(read_robot_file("srdf", location), location)

    def listed(tag: str) -> set[frozenset[str]]:
        return {frozenset((e.get("link1", ""), e.get("link2", ""))) for e in robot.findall(tag)}

    whole = [each.get("link", "") for each in robot.findall("disable_default_collisions")]
    by_default = {frozenset((one, other)) for one in whole for other in links}
    pairs = (by_default - listed("enable_collisions")) | listed("disable_collisions")
    if pairs and not any(pair <= links for pair in pairs):
        raise ConfigError(f"collisions.srdf, {location}, names no pair of this robot's links")
    return pairs


def _parse(text: str, name: str) -> Element:
    try:
        robot = ElementTree.fromstring(text.lstrip())
    except ElementTree.ParseError as error:
        raise ConfigError(f"{name} is not valid XML ({error})") from error
    if any("xacro}" in element.tag for element in robot.iter()):
        raise ConfigError(f"{name} is xacro. Expand it first")
    return robot


def _joint(joint: Element) -> tuple[str, Joint]:
    name, kind = joint.get("name", ""), joint.get("type", "")
    parent, child, mimic, limit = (joint.find(tag) for tag in ("parent", "child", "mimic", "limit"))
    if parent is None or child is None:
        raise ValueError(f"{name} needs a parent and a child")
    axis = np.array(_numbers(joint.find("axis"), "xyz", "1 0 0"))
    (low,), (high,) = (_numbers(limit, end, "0") for end in ("lower", "upper"))
    return child.get("link", ""), Joint(
        name=name,
        kind=kind,
        parent=parent.get("link", ""),
        origin=_origin(joint),
        axis=axis / (np.linalg.norm(axis) or 1.0),
        limits=(-np.pi, np.pi) if kind == "continuous" else (low, high),
        driver=name if mimic is None else mimic.get("joint", ""),
        scale=_numbers(mimic, "multiplier", "1")[0],
        offset=_numbers(mimic, "offset", "0")[0],
    )


def _origin(element: Element) -> Array:
    origin = element.find("origin")
    return shapes.placement(_numbers(origin, "xyz", "0 0 0"), _numbers(origin, "rpy", "0 0 0"))


def _numbers(element: Element | None, key: str, default: str) -> tuple[float, ...]:
    text = default if element is None else element.get(key, default)
    numbers = tuple(map(float, text.split()))
    if len(numbers) != len(default.split()) or not np.isfinite(numbers).all():
        raise ValueError(f"{key} is '{text}', and needs {len(default.split())} numbers")
    return numbers


def _sizes(form: Element, key: str, count: int = 1) -> tuple[float, ...]:
    sizes = _numbers(form, key, "-1 " * count)
    if min(sizes) < 0:
        raise ValueError(f"its {form.tag} needs a {key} that is not negative")
    return sizes
