"""One arm's body: its rigid segments, how they move, and the shapes that each carries."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np

from vla_ros.arrays import Array
from vla_ros.config import ArmSetup
from vla_ros.errors import ConfigError, suggest
from vla_ros.kinematics.collisions import shapes
from vla_ros.kinematics.collisions.description import Description, Joint
from vla_ros.kinematics.collisions.shapes import Shape

# What comes this near to the origin of `tool_link` is the tool's working end.
_AT_THE_TOOL_M = 0.03
# A finger's travel is sampled this finely, and its hull widened by what the samples can miss.
_FINGER_STEP_RAD = 0.2
# With more poses than this, as for a hand of many joints, the steps grow.
_MAX_FINGER_POSES = 200


@dataclass(frozen=True, eq=False)
class Part:
    """A shape of the robot or of its surroundings.

    Attributes:
        name: Its link's, or the one that the config gives it.
        shape: In its segment's frame.
        segment: The rigid part of the arm that carries it. Segment 0 is the world.
        link: The link that carries it, if one does.
        touches: On an arm, whether it is there to touch things. Elsewhere, to be touched.
    """

    name: str
    shape: Shape
    segment: int = 0
    link: str = ""
    touches: bool = False


class Body:
    """Each joint of the arm begins a segment. A finger counts as the hull of its whole travel.

    Any other joint that the config does not command stays at zero, as in `Chain`.

    Args:
        description: The arm's URDF.
        setup: The arm and its gripper.
        base: (4, 4): the pose of its `base_link` in the world, which is the first arm's base.
        links: Those of the description that are its own, and not the other arm's.

    Attributes:
        root: (4, 4): the pose of its URDF's root in the world.
        low, high: (joints,): its position limits.
        turns: (joints,): 1 for a joint that turns something, and 0 for one that slides.
        segments: The segment of each link.
        assumed: The joints that are taken to stay at zero.
    """

    def __init__(
        self, description: Description, setup: ArmSetup, base: Array, links: Sequence[str]
    ) -> None:
        self.description, self._setup, arm = description, setup, setup.arm
        self.base = base
        self.low, self.high = (np.array(arm.limit(key)) for key in ("min_position", "max_position"))
        self.segments: dict[str, int] = {}
        self.assumed: list[str] = []
        # For each link, the joints from its segment down to it that the arm's joints do not drive.
        self._below_segment: dict[str, list[Joint]] = {}
        self._joints: list[Joint] = []
        self._parents: list[int] = []
        self._check_names()
        self.root = base @ np.linalg.inv(description.pose_at_zero(arm.base_link))
        terms = []
        for link in sorted(links, key=lambda link: len(description.ancestors(link))):
            joint = description.joints.get(link)
            if joint is None:
                self.segments[link], self._below_segment[link] = 0, []
            elif joint.parent not in self.segments:
                raise ConfigError(f"the joint {joint.name} has the unknown parent '{joint.parent}'")
            elif joint.moves and joint.driver in arm.joints:
                terms.append(self.link_pose(joint.parent) @ joint.terms())
                self._joints.append(joint)
                self._parents.append(self.segments[joint.parent])
                self.segments[link], self._below_segment[link] = len(self._joints), []
            else:
                self.segments[link] = self.segments[joint.parent]
                self._below_segment[link] = [*self._below_segment[joint.parent], joint]
        self._terms = np.reshape(terms, (-1, 4, 16))
        self._drive = np.zeros((len(self._joints), len(arm.joints)))
        for row, joint in zip(self._drive, self._joints, strict=True):
            row[arm.joints.index(joint.driver)] = joint.scale
        self._offsets = np.array([[joint.offset] for joint in self._joints])
        self.turns = [joint.kind != "prismatic" for joint in self._joints] @ np.abs(self._drive)

    def poses(self, positions: Array) -> Array:
        """Return (segments, points, 4, 4), in the world, for `positions`, (points, joints)."""
        values = self._drive @ positions.T + self._offsets
        factors = np.array([values**0, values, np.sin(values), np.cos(values)])
        moves = (factors.transpose(1, 2, 0) @ self._terms).reshape(*values.shape, 4, 4)
        poses = np.empty((len(moves) + 1, len(positions), 4, 4))
        poses[0] = _IDENTITY
        for index, parent in enumerate(self._parents):
            if parent:
                np.matmul(poses[parent], moves[index], out=poses[index + 1])
            else:
                poses[index + 1] = moves[index]
        return poses

    def link_pose(self, link: str, values: Mapping[str, float] | None = None) -> Array:
        """Return (4, 4): a link's pose in its segment, with the fingers' joints at `values`."""
        pose = np.eye(4) if self.segments[link] else self.root
        for joint in self._below_segment[link]:
            pose = pose @ joint.pose((values or {}).get(joint.driver, 0.0))
        return pose

    def line(self, segment: int) -> list[int]:
        """Return the segment, and those above it, without the world."""
        return [segment, *self.line(self._parents[segment - 1])] if segment else []

    def part(self, name: str, link: str, shape: Shape) -> Part:
        """Return a shape that is given in a link's frame as a part of this body."""
        segment = self.segments[link]
        free = [joint for joint in self._below_segment[link] if joint.moves]
        at_tool = segment > 0 and segment not in self._parents
        if free and at_tool:
            return Part(name, self._whole_travel(link, shape.convex()), segment, link, touches=True)
        self.assumed += [joint.driver for joint in free if joint.driver not in self.assumed]
        placed = (shape.convex() if segment else shape).moved(self.link_pose(link))
        return Part(name, placed, segment, link, at_tool and self._is_at_the_tool(placed, segment))

    def levers(self, part: Part, seen_from: int = 0) -> Array:
        """Return (joints,): how far a unit of each joint can move any point of a part.

        Args:
            part: One of this body's.
            seen_from: The segment that is taken to stand still.
        """
        own, others = self.line(part.segment), self.line(seen_from)
        levers = np.zeros(len(self._joints))
        reach_m = float(np.linalg.norm(part.shape.pose[:3, 3])) + part.shape.radius_m
        for segment in (each for each in own if each not in others):
            levers[segment - 1] = reach_m
            reach_m += self._length_m(segment)
        # On another branch, a joint moves the viewer. The part is at most this far from it.
        for segment in (each for each in reversed(others) if each not in own):
            reach_m += self._length_m(segment)
            levers[segment - 1] = reach_m
        slides = np.array([joint.kind == "prismatic" for joint in self._joints])
        return np.asarray(np.where(slides & (levers > 0), 1.0, levers) @ np.abs(self._drive))

    def _length_m(self, segment: int) -> float:
        """Return how far a segment's origin can be from that of the one above."""
        joint, length_m = self._joints[segment - 1], self._terms[segment - 1, 0, 3:12:4]
        travel_m = max(map(abs, joint.limits)) if joint.kind == "prismatic" else 0.0
        return float(np.linalg.norm(length_m)) + travel_m

    def _is_at_the_tool(self, shape: Shape, segment: int) -> bool:
        tool = self._setup.arm.tool_link
        if self.segments.get(tool) != segment:
            return False
        found = shapes.separation(shapes.sphere(1e-6), self.link_pose(tool), shape, shape.pose)
        return bool(found.min_distance <= _AT_THE_TOOL_M)

    def _whole_travel(self, link: str, shape: Shape) -> Shape:
        free = [joint for joint in self._below_segment[link] if joint.moves]
        turns = dict.fromkeys((joint.driver for joint in free), 0.0)
        travels = {driver: self._travel(driver) for driver in turns}
        for joint in (joint for joint in free if joint.kind != "prismatic"):
            turns[joint.driver] += abs(joint.scale * np.ptp(travels[joint.driver]))
        most = max(int(_MAX_FINGER_POSES ** (1 / len(turns))) - 1, 1)
        steps = {name: min(1 + int(rad / _FINGER_STEP_RAD), most) for name, rad in turns.items()}
        grids = [np.linspace(*travels[driver], steps[driver] + 1) for driver in turns]
        values = [dict(zip(turns, each, strict=True)) for each in product(*grids)]
        poses = np.array([self.link_pose(link, each) for each in values]) @ shape.pose
        middle = poses[len(poses) // 2]
        poses = np.linalg.inv(middle) @ poses
        points = shape.outline() @ poses[:, :3, :3].swapaxes(1, 2) + poses[:, None, :3, 3]
        # Between two samples an arc leaves its chord by at most radius * angle² / 8.
        below = self._below_segment[link]
        origins = [joint.origin for joint in below[below.index(free[0]) + 1 :]] + [shape.pose]
        radius_m = sum(np.linalg.norm(each[:3, 3]) for each in origins) + shape.radius_m
        bulge_m = radius_m * sum((turns[name] / steps[name]) ** 2 for name in turns) / 8
        return shapes.hull(points.reshape(-1, 3), shape.ball_m + float(bulge_m)).moved(middle)

    def _travel(self, driver: str) -> tuple[float, float]:
        gripper = self._setup.gripper
        if gripper and gripper.joint == driver:
            return gripper.open, gripper.closed
        if (link := self.description.child_of(driver)) is None:
            raise ConfigError(f"a joint of the URDF mimics '{driver}', which it does not have")
        return self.description.joints[link].limits

    def _check_names(self) -> None:
        arm, prefix = self._setup.arm, self._setup.key_prefix
        links, joints = self.description.links, self.description.joints.values()
        moving = [joint.name for joint in joints if joint.moves]
        for name in (name for name in arm.joints if name not in moving):
            raise ConfigError(f"the URDF has no moving joint '{name}'. {suggest(name, moving)}")
        if arm.base_link and arm.base_link not in links:
            raise ConfigError(
                f"{prefix}arm.base_link is '{arm.base_link}', which is no link of the URDF. "
                f"{suggest(arm.base_link, links)}"
            )


_IDENTITY = np.eye(4)
