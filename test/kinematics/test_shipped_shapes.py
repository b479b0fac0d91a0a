"""The shipped robots' collision shapes. benchmarks/robot_shapes.py holds them to their makers'."""

from itertools import product
from xml.etree import ElementTree

import mujoco
import numpy as np
import pytest

from vla_ros.config import load_config
from vla_ros.config.collisions import Collisions
from vla_ros.config.robot_files import read_urdf
from vla_ros.motion.collisions import CollisionGuard
from vla_ros.sim.cell import ARM_JOINTS, FINGER_JOINT, load_model

from support import enclosure
from support.stand_in_drivers import CELLS

_AROUND = np.linspace(0, 2 * np.pi, 48, endpoint=False)


def surface_of(geom):
    """Points on a box, cylinder or capsule, in its own frame."""
    if geom.type == mujoco.mjtGeom.mjGEOM_BOX:
        return np.array(list(product((-1, 0, 1), repeat=3))) * geom.size
    radius, half = geom.size[:2]
    rings = [(radius, z) for z in np.linspace(-half, half, 15)]
    if geom.type == mujoco.mjtGeom.mjGEOM_CAPSULE:
        ends = product((-1, 1), np.linspace(0, np.pi / 2, 6))
        rings += [(radius * np.cos(a), end * (half + radius * np.sin(a))) for end, a in ends]
    return np.array([(r * np.cos(a), r * np.sin(a), z) for r, z in rings for a in _AROUND])


def guard_for(name):
    config = load_config(name)
    guard = CollisionGuard(config)
    for arm, driver in enumerate(CELLS[name][0] if name in CELLS else ()):
        guard.load_urdf(arm, driver.descriptions[-1])
    return config, guard


def test_the_simulated_arms_shapes_enclose_every_geom_of_its_mujoco_model():
    model, urdf = load_model(), read_urdf("package://vla_ros/sim/ur5e.urdf")
    data, shapes, rng = mujoco.MjData(model), enclosure.shapes_in(urdf), np.random.default_rng(0)
    geoms = np.flatnonzero(model.body_rootid[model.geom_bodyid] == model.body("base").id)
    surfaces = [surface_of(model.geom(geom)) for geom in geoms]
    assert len(geoms) > 25
    for closed_m in (0.0, 0.02, 0.0425):
        data.qpos[:8] = [*rng.uniform(-3, 3, 6), closed_m, closed_m]
        mujoco.mj_kinematics(model, data)
        poses = enclosure.link_poses(
            urdf, zip((*ARM_JOINTS, FINGER_JOINT), data.qpos, strict=False)
        )
        for geom, surface in zip(geoms, surfaces, strict=True):
            points = surface @ data.geom_xmat[geom].reshape(3, 3).T + data.geom_xpos[geom]
            assert enclosure.outside_m(points, shapes, poses) < 1e-9


def test_each_of_two_so101s_has_the_shapes_of_one():
    def shapes(file, prefix=""):
        links = ElementTree.fromstring(read_urdf(f"package://vla_ros/robots/{file}.urdf"))
        return {
            link.get("name").removeprefix(prefix): [e.attrib for each in link for e in each.iter()]
            for link in links.findall("link")
            if len(link) and link.get("name").startswith(prefix)
        }

    for side in ("left/", "right/"):
        assert shapes("so101_dual_shapes", side) == shapes("so101_shapes")
    assert len(shapes("so101_shapes")) == 7


def test_a_copy_of_so101_dual_with_no_section_on_collisions_moves_with_a_warning():
    config = load_config("so101_dual").model_copy(update={"collisions": Collisions()})
    guard = CollisionGuard(config)
    assert guard.problem() is None
    assert "collisions are not checked" in guard.warnings[0]


@pytest.mark.parametrize("name", [*CELLS, "ur5e_sim"])
def test_all_of_a_shipped_robot_is_checked_and_its_home_is_free(name):
    config, guard = guard_for(name)
    assert guard.problem() is None
    assert guard.warnings == []
    gap = guard.nearest([np.array(arm.home) for arm in config.arms])
    assert gap.distance_m > gap.margin_m
