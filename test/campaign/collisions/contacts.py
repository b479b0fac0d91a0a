"""The judge: MuJoCo's contact detection on every geom of the simulated cell's arm.

It reads the cell's own MJCF, and nothing of the URDF, its shapes or the collision checking.
"""

from importlib.resources import files
from itertools import product

import mujoco
import numpy as np
from scipy.spatial.transform import Rotation

FAMILIES = ("self", "twin", "floor", "obstacle")
# Distances are measured up to this.
REACH_M = 0.04

_PREFIXES = ("", "twin_")
_FINGERS = ("left_finger", "right_finger")
# MuJoCo leaves out a body and its parent. These also touch by design.
_MEANT_TO_TOUCH = (("base", "shoulder"), _FINGERS)
# These are within reach of each other at ordinary poses, so they count only when they touch.
_NEIGHBOURS = (("base", "upper_arm"), ("forearm", "wrist_2"), ("wrist_1", "tool0"))
_SHAPES = {
    "box": mujoco.mjtGeom.mjGEOM_BOX,
    "sphere": mujoco.mjtGeom.mjGEOM_SPHERE,
    "cylinder": mujoco.mjtGeom.mjGEOM_CYLINDER,
}


class Judge:
    """A pose is (arms, 7): each arm's six joints, then how far its fingers have closed, in m."""

    def __init__(self, scene):
        self._model = model = _build(scene)
        self._data = mujoco.MjData(model)
        self._joints = self._data.qpos.reshape(scene.arms, 8)
        self._bodies = [model.body(body).name for body in model.geom_bodyid]
        self._families, self._fingers_may_touch = {}, scene.fingers_may_touch

    def distances(self, pose):
        """Return the least distance in m for each (family, body, body) within reach."""
        self._joints[:, :7], self._joints[:, 7] = pose, pose[:, 6]
        mujoco.mj_kinematics(self._model, self._data)
        mujoco.mj_collision(self._model, self._data)
        contacts, found = self._data.contact, {}
        for pair, distance in zip(contacts.geom.tolist(), contacts.dist.tolist(), strict=True):
            key, counts_below = self._families.get(tuple(pair)) or self._classify(tuple(pair))
            if distance < found.get(key, counts_below):
                found[key] = distance
        return found

    def lowest_point_m(self):
        """Return the height of the lowest joint or point between the fingers, in the last pose."""
        return min(self._data.xanchor[:, 2].min(), self._data.site_xpos[:, 2].min())

    def _classify(self, pair):
        names = [self._bodies[geom] for geom in pair]
        plain = {name.removeprefix("twin_") for name in names}
        if "world" in names:
            family = "floor"
        elif any(name.startswith("obstacle") for name in names):
            family = "obstacle"
        else:
            family = "twin" if sum(name.startswith("twin_") for name in names) == 1 else "self"
        neighbours = family == "self" and plain in map(set, _NEIGHBOURS)
        counts_below = 0.0 if neighbours else REACH_M
        if family == "floor" and self._fingers_may_touch and plain & {*_FINGERS}:
            counts_below = -np.inf
        self._families[pair] = ((family, *sorted(names)), counts_below)
        return self._families[pair]


def _arm():
    spec = mujoco.MjSpec.from_string((files("vla_ros") / "sim/ur5e_cell.xml").read_text())
    for body in [body for body in spec.bodies if body.name.startswith("block")]:
        spec.delete(body)
    return spec


def _build(scene):
    spec = _arm()
    table = spec.geom("table")
    table.pos, table.size = [0, 0, -1], [3, 3, 1]
    if scene.twin is not None:
        frame = spec.worldbody.add_frame(
            pos=scene.twin[:3], quat=_quaternion([0, 0, scene.twin[3]])
        )
        frame.attach_body(_arm().body("base"), "twin_", "")
    for prefix, (first, second) in product(_PREFIXES[: scene.arms], _MEANT_TO_TOUCH):
        spec.add_exclude(bodyname1=prefix + first, bodyname2=prefix + second)
    for index, obstacle in enumerate(scene.obstacles):
        name = f"obstacle_{index}_{obstacle.kind}"
        body = spec.worldbody.add_body(
            name=name, pos=obstacle.position_m, quat=_quaternion(obstacle.rpy)
        )
        for count, points in enumerate(obstacle.parts):
            mesh = spec.add_mesh(name=f"{name}_{count}", uservert=points.ravel())
            body.add_geom(type=mujoco.mjtGeom.mjGEOM_MESH, meshname=mesh.name)
        if not obstacle.parts:
            size = obstacle.half_m[[0, 2, 2]] if obstacle.shape == "cylinder" else obstacle.half_m
            body.add_geom(type=_SHAPES[obstacle.shape], size=size)
    for geom in spec.geoms:  # most of the arm's are only for the cameras
        geom.contype, geom.conaffinity, geom.margin = 1, 1, REACH_M / 2  # a pair's margins add up
    spec.option.disableflags |= mujoco.mjtDisableBit.mjDSBL_MULTICCD
    return spec.compile()


def _quaternion(rpy):
    return np.roll(Rotation.from_euler("xyz", rpy).as_quat(), 1)
