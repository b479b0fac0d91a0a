"""Solid shapes: coal's geometry for exact distances, and their extents for many poses at once."""

from dataclasses import dataclass, replace
from functools import cached_property
from importlib import import_module
from itertools import product
from typing import Any, Literal

import numpy as np

from vla_ros.arrays import Array
from vla_ros.kinematics.pinocchio_import import pinocchio

# Pinocchio has loaded the build that fits it.
coal = import_module("coal")

# A hull needs a volume, so flat points are given this thickness.
_THINNEST_M = 1e-4
# The floor is a half-space. Its box only has to be larger than any robot's reach.
_FLOOR_HALF_M = 100.0
# A cylinder's outline is a prism with so many sides around it.
_SIDES = 16


def placement(position_m: Any = (0, 0, 0), rpy: Any = (0, 0, 0)) -> Array:
    """Return the (4, 4) pose of a URDF's `origin`."""
    pose = np.eye(4)
    pose[:3, :3] = pinocchio.rpy.rpyToMatrix(*map(float, rpy))
    pose[:3, 3] = position_m
    return pose


@dataclass(frozen=True, eq=False)
class Shape:
    """It lies within a box, widened by a disc in the box's xy plane, and then by a ball.

    For every kind but a mesh, that is the shape exactly.

    Attributes:
        geometry: coal's.
        pose: (4, 4): the box's centre and axes, in the frame of whatever holds the shape.
        half_m: (3,): half of the box's sizes.
        vertices: (points, 3): those of a mesh's convex hull.
        triangles: (triangles, 3, 3): a mesh's own, if it is not taken for its hull.
    """

    kind: Literal["box", "sphere", "cylinder", "capsule", "mesh", "floor"]
    geometry: Any
    pose: Array
    half_m: Array
    disc_m: float = 0.0
    ball_m: float = 0.0
    vertices: Array | None = None
    triangles: Array | None = None

    def moved(self, pose: Array) -> "Shape":
        """Return the shape in another frame, given the (4, 4) pose of its present one in that."""
        return replace(self, pose=pose @ self.pose)

    def convex(self) -> "Shape":
        """Return the shape, or the hull of a mesh."""
        if self.triangles is None or self.vertices is None:
            return self
        return hull(self.vertices).moved(self.pose)

    @cached_property
    def radius_m(self) -> float:
        """No point of the shape is further from its centre."""
        x, y, z = self.half_m
        return float(np.hypot(np.hypot(x, y) + self.disc_m, z)) + self.ball_m

    def extent(self, directions: Array) -> Array:
        """Return (n,): how far it reaches from its centre along unit `directions`, (n, 3)."""
        if self.vertices is not None:
            return np.asarray((directions @ self.vertices.T).max(axis=1) + self.ball_m)
        extents = np.abs(directions) @ self.half_m + self.ball_m
        if self.disc_m:
            extents += self.disc_m * np.hypot(directions[:, 0], directions[:, 1])
        return np.asarray(extents)

    def outline(self) -> Array:
        """Return (points, 3) in its own frame, whose hull holds the shape apart from the ball."""
        if self.vertices is not None:
            return self.vertices
        corners = np.array([*product((-1, 1), repeat=3)]) * self.half_m
        if not self.disc_m:
            return np.asarray(corners)
        angles = np.arange(_SIDES) * 2 * np.pi / _SIDES
        ring = np.c_[np.cos(angles), np.sin(angles), 0 * angles] / np.cos(np.pi / _SIDES)
        return np.asarray((corners[:2, None] + self.disc_m * ring).reshape(-1, 3))


def box(sizes_m: Any) -> Shape:
    return Shape("box", coal.Box(*map(float, sizes_m)), np.eye(4), np.array(sizes_m) / 2)


def sphere(radius_m: float) -> Shape:
    return Shape("sphere", coal.Sphere(radius_m), np.eye(4), np.zeros(3), ball_m=radius_m)


def cylinder(radius_m: float, length_m: float) -> Shape:
    half_m = np.array([0, 0, length_m / 2])
    return Shape("cylinder", coal.Cylinder(radius_m, length_m), np.eye(4), half_m, disc_m=radius_m)


def capsule(radius_m: float, length_m: float) -> Shape:
    """`length_m` is between the centres of its ends."""
    half_m = np.array([0, 0, length_m / 2])
    return Shape("capsule", coal.Capsule(radius_m, length_m), np.eye(4), half_m, ball_m=radius_m)


def floor(height_m: float) -> Shape:
    """Return all that is below a height."""
    geometry = coal.Halfspace(np.array([0.0, 0.0, 1.0]), 0.0)
    half_m = np.array([_FLOOR_HALF_M, _FLOOR_HALF_M, 0.0])
    return Shape("floor", geometry, placement((0, 0, height_m)), half_m)


def hull(points: Array, ball_m: float = 0.0) -> Shape:
    """Return the convex hull of `points`, (n, 3), widened by a ball."""
    centre = (points.min(axis=0) + points.max(axis=0)) / 2
    points = points - centre
    spread = points - points.mean(axis=0)
    for axis in np.linalg.eigh(spread.T @ spread)[1].T:
        if np.ptp(points @ axis) < _THINNEST_M:
            points = np.concatenate([points - axis * _THINNEST_M, points + axis * _THINNEST_M])
    listed = coal.StdVec_Vec3s()
    listed.extend(list(points))
    geometry = coal.Convex.convexHull(listed, False, "Qt")
    geometry.setSweptSphereRadius(ball_m)
    vertices = np.array(geometry.points())
    half_m = np.abs(vertices).max(axis=0)
    return Shape("mesh", geometry, placement(centre), half_m, ball_m=ball_m, vertices=vertices)


def mesh(vertices: Array, faces: Any) -> Shape:
    """Return a surface that may be concave, from (n, 3) points and (triangles, 3) indices."""
    outer = hull(vertices)
    centred = vertices - outer.pose[:3, 3]
    geometry = coal.BVHModelOBBRSS()
    geometry.beginModel(len(faces), len(centred))
    geometry.addVertices(centred)
    geometry.addTriangles(np.asarray(faces, dtype=np.int64))
    geometry.endModel()
    return replace(outer, geometry=geometry, triangles=centred[faces])


def separation(one: Shape, one_at: Array, other: Shape, other_at: Array) -> Any:
    """Return coal's result for two shapes, whose own frames are at these (4, 4) poses.

    Its `min_distance` is negative where convex shapes overlap, and its `normal` points from `other`
    to `one`.
    """
    result = coal.DistanceResult()
    coal.distance(
        other.geometry,
        coal.Transform3s(other_at[:3, :3], other_at[:3, 3]),
        one.geometry,
        coal.Transform3s(one_at[:3, :3], one_at[:3, 3]),
        _REQUEST,
        result,
    )
    return result


_REQUEST = coal.DistanceRequest()
