from collections import Counter
from itertools import combinations
from xml.etree import ElementTree

import cv2
import mujoco
import numpy as np
import pytest

from vla_ros.errors import ConfigError
from vla_ros.sim.cell import ARM_JOINTS, Cell
from vla_ros.sim.robot import Robot
from vla_ros.sim.scene import COLORS, evaluation_scene


def rotation(axis, angle):
    pose = np.eye(4)
    pose[:3, :3] = cv2.Rodrigues(np.array(axis, float) * angle)[0]
    return pose


def urdf_pose(urdf, link, angles):
    """Walk from `link` to the root, by the URDF specification alone."""
    for joint in urdf.findall("joint"):
        if joint.find("child").get("link") == link:
            xyz, rpy = (
                np.array(joint.find("origin").get(k).split(), float) for k in ("xyz", "rpy")
            )
            origin = np.linalg.multi_dot([rotation(np.eye(3)[i], rpy[i]) for i in (2, 1, 0)])
            origin[:3, 3] = xyz
            turn = rotation([0, 0, 1], angles.get(joint.get("name"), 0.0))
            return urdf_pose(urdf, joint.find("parent").get("link"), angles) @ origin @ turn
    return np.eye(4)


def test_forward_kinematics_and_masses_match_the_published_urdf(recordings):
    urdf = ElementTree.parse(recordings / "robots" / "ur5e.urdf").getroot()
    cell = Cell(evaluation_scene(0, 0))
    for angles in np.random.default_rng(0).uniform(-3.1, 3.1, (100, 6)):
        cell.data.qpos[:6] = angles
        mujoco.mj_kinematics(cell.model, cell.data)
        expected = urdf_pose(urdf, "tool0", dict(zip(ARM_JOINTS, angles, strict=True)))
        flange = cell.data.site("flange")
        np.testing.assert_allclose(flange.xpos, expected[:3, 3], atol=1e-8)
        np.testing.assert_allclose(flange.xmat.reshape(3, 3), expected[:3, :3], atol=1e-8)
    for body in ("shoulder", "upper_arm", "forearm", "wrist_1", "wrist_2"):
        mass = urdf.find(f"link[@name='{body}_link']/inertial/mass").get("value")
        assert cell.model.body(body).mass[0] == pytest.approx(float(mass))


def test_the_arm_lags_its_command():
    cell = Cell(evaluation_scene(0, 0))
    target = cell.positions[:6]
    for _ in range(250):
        target[0] += 0.5 * 0.002
        cell.step(target, 0.0)
    assert (target[0] - cell.positions[0]) / 0.5 == pytest.approx(0.037, abs=0.004)


def test_the_force_sensor_has_bias_and_noise_and_feels_the_table():
    scene = evaluation_scene(0, 0)
    cell = Cell(scene)
    readings = np.array([cell.read_wrench() for _ in range(1000)])
    weight = [0, 0, 9.81 * 0.9]  # the gripper hangs along the tool's z axis
    np.testing.assert_allclose(readings.mean(axis=0)[:3], scene.force_bias[:3] + weight, atol=0.05)
    np.testing.assert_allclose(readings.std(axis=0)[:3], 0.3, atol=0.03)
    start, pressed = (
        cell.positions[:6],
        cell.joints_for(np.array([0.45, 0.3, 0.005]), cell.positions[:6]),
    )
    for share in np.linspace(0, 1.5, 1000):
        cell.step(start + min(share, 1) * (pressed - start), 0.0)
    assert cell.read_wrench()[2] - readings[:, 2].mean() < -50


def test_the_drivers_publish_at_their_rates():
    robot = Robot(evaluation_scene(0, 0), 10**9)
    counts = Counter(message.topic for _ in range(500) for message in robot.tick())
    assert counts == {
        "/joint_states": 500,
        "/force_torque_sensor_broadcaster/wrench": 500,
        "/scene/image_raw": 15,
        "/wrist/image_raw": 15,
    }


def test_a_scene_has_three_separate_blocks_out_of_six_colours():
    scenes = [evaluation_scene(0, number) for number in range(60)]
    assert {scene.colors[0] for scene in scenes} == set(COLORS)
    for scene in scenes:
        assert len(set(scene.colors)) == 3
        assert min(np.linalg.norm(a - b) for a, b in combinations(scene.blocks[:, :2], 2)) >= 0.1
    assert {evaluation_scene(0, number, "red").colors[0] for number in range(9)} == {"red"}
    with pytest.raises(ConfigError, match="Did you mean 'yellow'"):
        evaluation_scene(0, 0, "yelow")
