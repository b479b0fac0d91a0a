"""The robot's body, from files as they come, against Pinocchio's own reading of the same URDF."""

from itertools import pairwise

import numpy as np
import pytest

from vla_ros.config import load_config
from vla_ros.config.robot_files import read_urdf
from vla_ros.errors import ConfigError
from vla_ros.kinematics.collisions.checker import Checker
from vla_ros.kinematics.collisions.model import CollisionModel
from vla_ros.kinematics.pinocchio_import import pinocchio

from support.cells import BALL, cell, gantry, joint, link, wall

approx = pytest.approx
# A trough along x, open at the top, in millimetres. The default head has 50 mm on each side.
TROUGH = [(x, y, z) for x in (-500, 500) for y in (-100, 100) for z in (-100, 100)]
TROUGH_FACES = [(0, 1, 4), (1, 5, 4), (2, 3, 6), (3, 7, 6), (0, 2, 4), (2, 6, 4)]


def model_of(config):
    return CollisionModel(config, [read_urdf(arm.urdf) for arm in config.arms])


def blocked(config, *path):
    rows = np.concatenate([np.linspace(a, b, 101) for a, b in pairwise(path)])
    return Checker(model_of(config)).first_approach([rows], 1000)


def checked_pairs(config):
    return {frozenset((pair.moving.name, pair.other.name)) for pair in model_of(config).pairs[0]}


def write_trough(path):
    if path.suffix == ".obj":
        lines = [f"v {x} {y} {z}" for x, y, z in TROUGH]
        lines += ["f " + " ".join(str(index + 1) for index in face) for face in TROUGH_FACES]
    elif path.suffix == ".stl":
        lines = ["solid trough"]
        for face in TROUGH_FACES:
            corners = ["vertex {} {} {}".format(*TROUGH[index]) for index in face]
            lines += ["facet normal 0 0 0", "outer loop", *corners, "endloop", "endfacet"]
        lines.append("endsolid trough")
    else:
        numbers, indices = (" ".join(map(str, np.ravel(each))) for each in (TROUGH, TROUGH_FACES))
        axes = "".join(f'<param name="{axis}" type="float"/>' for axis in "XYZ")
        lines = [
            '<COLLADA xmlns="http://www.collada.org/2005/11/COLLADASchema" version="1.4.1">',
            '<asset><unit meter="0.001"/><up_axis>Z_UP</up_axis></asset>',
            '<library_geometries><geometry id="g"><mesh><source id="p">',
            f'<float_array id="a" count="24">{numbers}</float_array><technique_common>',
            f'<accessor source="#a" count="8" stride="3">{axes}</accessor></technique_common>',
            '</source><vertices id="v"><input semantic="POSITION" source="#p"/></vertices>',
            '<triangles count="6"><input semantic="VERTEX" source="#v" offset="0"/>',
            f"<p>{indices}</p></triangles></mesh></geometry></library_geometries>",
            '<library_visual_scenes><visual_scene id="s"><node id="n">',
            '<instance_geometry url="#g"/></node></visual_scene></library_visual_scenes>',
            '<scene><instance_visual_scene url="#s"/></scene></COLLADA>',
        ]
    path.write_text("\n".join(lines))
    return str(path)


def test_no_sweep_is_called_clear_in_which_pinocchio_finds_a_contact():
    """Each sweep has only five samples, and the obstacles are wires."""
    random = np.random.default_rng(0)
    wires = {
        f"collisions.obstacles.wire_{number}": {
            "cylinder_radius_m": 0.0005,
            "cylinder_length_m": 0.6,
            "position_m": random.uniform([0.2, -0.6, 0.3], [0.7, 0.6, 0.8]).tolist(),
            "rpy": random.uniform(-3, 3, 3).tolist(),
        }
        for number in range(4)
    }
    config = load_config("ur5e_sim", wires)
    ours, urdf = model_of(config), read_urdf(config.arm.urdf)
    checker, robot = Checker(ours, 0.002), pinocchio.buildModelFromXML(urdf)
    world = pinocchio.buildGeomFromUrdfString(robot, urdf, pinocchio.GeometryType.COLLISION)
    joints = [each.parentJoint for each in world.geometryObjects]
    for one, other in np.ndindex(len(joints), len(joints)):
        if joints[one] + 2 <= min(joints[other], 6):
            world.addCollisionPair(pinocchio.CollisionPair(one, other))
    for part in ours.obstacles:
        pose = pinocchio.SE3(part.shape.pose)
        wire = pinocchio.GeometryObject(part.name, 0, pose, part.shape.geometry)
        index = world.addGeometryObject(wire)
        for one in np.flatnonzero(joints).tolist():
            world.addCollisionPair(pinocchio.CollisionPair(one, index))
    data, verdicts = (robot.createData(), world.createData()), []
    for _ in range(60):
        start = config.arm.home + random.uniform(-1.3, 1.3, 6)
        end = start + random.uniform(-0.5, 0.5, 6)
        clear = checker.first_approach([np.linspace(start, end, 5)], 5) is None
        touches = any(
            pinocchio.computeCollisions(
                robot, data[0], world, data[1], np.resize([*q, 0, 0], robot.nq), True
            )
            for q in np.linspace(start, end, 30)
        )
        verdicts.append((clear, touches))
    assert (True, True) not in verdicts
    assert verdicts.count((False, True)) > 8
    assert verdicts.count((True, False)) > 8


def test_a_wall_between_two_samples_is_found(tmp_path):
    checker = Checker(model_of(cell(tmp_path, **wall(0.5))))
    assert checker.first_approach([np.array([[0.0, 0], [0.9, 0]])], 1).other == "wall"


@pytest.mark.parametrize(("name", "scale"), [("t.stl", 0.001), ("t.obj", 0.001), ("t.dae", 1)])
def test_an_arm_may_move_inside_a_concave_mesh(tmp_path, name, scale):
    trough = {"mesh": write_trough(tmp_path / name), "mesh_scale": scale}
    config = cell(tmp_path, **{"collisions.obstacles.trough": trough})
    assert blocked(config, [-0.3, 0], [0.3, 0]) is None
    assert blocked(config, [0, 0], [0, 0.04]).other == "trough"
    assert Checker(model_of(config)).nearest([np.zeros(2)]).distance_m == approx(0.05, abs=1e-5)


def test_every_mesh_that_cannot_be_used_is_named(tmp_path):
    (tmp_path / "empty.stl").write_text("")
    more = link("lamp", '<mesh filename="empty.stl"/>') + joint("j", "head", "lamp", "fixed")
    with pytest.raises(ConfigError, match=r"gone\.stl, the mesh of head.*empty\.stl.*lamp"):
        model_of(cell(tmp_path, gantry('<mesh filename="gone.stl"/>', more=more)))
    millimetres = {"collisions.obstacles.trough.mesh": write_trough(tmp_path / "t.stl")}
    with pytest.raises(ConfigError, match=r"1000 m across"):
        model_of(cell(tmp_path, **millimetres))


def test_a_shape_file_replaces_a_mesh_and_a_tool_is_added(tmp_path):
    (tmp_path / "light.urdf").write_text(f"<robot>{link('head', BALL)}</robot>")
    settings = {
        "collisions.shape_files": [str(tmp_path / "light.urdf")],
        "collisions.shapes.probe": {"link": "head", "box_m": [0.4, 0.01, 0.01]},
        **wall(0.5),
    }
    config = cell(tmp_path, gantry('<mesh filename="gone.stl"/>'), **settings)
    assert blocked(config, [0, 0], [0.32, 0]) is None
    assert blocked(config, [0, 0], [0.34, 0]).moving == "probe"


def test_fingers_count_over_their_travel_and_may_touch_what_is_touchable(tmp_path):
    mimic = '<mimic joint="g" multiplier="-1"/>'
    fingers = link("left", BALL) + joint("g", "head", "left", xyz="0.1 0.2 0")
    fingers += link("right", BALL) + joint("h", "head", "right", xyz="-0.1 0.2 0", more=mimic)
    urdf = gantry(more=fingers)
    assert blocked(cell(tmp_path, urdf, **wall(0.5)), [0, 0], [0.31, 0]).moving == "left"
    assert blocked(cell(tmp_path, urdf, **wall(-0.6)), [0, 0], [-0.32, 0]).moving == "right"
    table = cell(tmp_path, urdf, **wall(0.5, touchable=True))
    assert blocked(table, [0, 0], [0.47, 0]) is None
    assert blocked(table, [0, 0], [0.49, 0]).moving == "head"


def test_the_shipped_arm_cannot_fold_onto_itself_or_lean_on_the_floor():
    config = load_config("ur5e_sim")
    home = np.array(config.arm.home)
    assert blocked(config, home, np.add(home, [1, 0, 0, 0, 0, 6])) is None
    assert blocked(config, home, np.add(home, [0, 0, 1.1, 0, 0, 0])) is not None
    assert blocked(config, home, np.add(home, [0, 1, 0, 0, 0, 0])).other == "floor"


def test_pairs_that_an_srdf_or_the_config_allows_are_left_out(tmp_path):
    disabled = '<disable_collisions link1="gripper" link2="forearm" reason="Never"/>'
    (tmp_path / "arm.srdf").write_text(f"<robot>{disabled}</robot>")
    settings = {"srdf": str(tmp_path / "arm.srdf"), "allowed_pairs": ["floor wrist_1"]}
    left = checked_pairs(load_config("ur5e_sim", {"collisions": settings}))
    gone = {frozenset(("gripper", "forearm")), frozenset(("floor", "wrist_1"))}
    assert checked_pairs(load_config("ur5e_sim")) - left == gone
    assert not {frozenset(("shoulder", "upper_arm")), frozenset(("floor", "shoulder"))} & left


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("obstacles.a", {"box_m": [100, 20, 5]}, "Lengths are in metres"),
        ("obstacles.a", {"sphere_radius_m": 1, "rpy": [0, 0, 90]}, "Angles are in radians"),
        ("obstacles.a", {"position_m": [1, 0, 0]}, "exactly one of"),
        ("obstacles.a", {"cylinder_radius_m": 1}, "give both"),
        ("obstacles.a", None, "no value"),
        ("obstacles.a", {"sphere_radius_m": 1, "link": "tool0"}, "no link that stands still"),
        ("shapes.a", {"sphere_radius_m": 1, "link": "tool"}, "Did you mean 'tool0'"),
        ("allowed_pairs", ["forarm floor"], "Did you mean 'forearm'"),
        ("touch_links", ["fingers"], "Did you mean 'finger'"),
        ("srdf", "absent.srdf", "Cannot read collisions.srdf"),
        ("margin_m", 20, "less than or equal"),
        ("second_base_m", [1, 0, 0], "needs a second_arm"),
    ],
)
def test_a_mistake_in_the_config_is_named(key, value, message):
    with pytest.raises(ConfigError, match=message):
        model_of(load_config("ur5e_sim", {f"collisions.{key}": value}))


def test_a_post_that_a_link_meets_only_between_the_searched_poses_is_checked(tmp_path):
    """The poses are 0.1 rad apart, and at each of them the rod is 5 mm or more from the post."""
    rod, post = '<box size="0.5 0.02 0.02"/>', '<cylinder radius="0.005" length="1"/>'
    urdf = (
        f'<robot name="swing">{link("base")}{link("post", post, "0.3995 0.02 0")}'
        f"{link('rod', rod, '0.25 0 0')}{link('head')}{joint('foot', 'base', 'post', 'fixed')}"
        f"{joint('a', 'base', 'rod', 'revolute', '0 0 1')}{joint('b', 'rod', 'head')}</robot>"
    )
    config = cell(tmp_path, urdf, **{"arm.min_position": -2.0, "arm.max_position": 2.0})
    assert blocked(config, [-0.5, 0], [0.5, 0]).other == "post"
