from dataclasses import replace

import numpy as np
import pytest

from vla_ros.config import load_config
from vla_ros.evaluation.simulated.lockstep import run_episode
from vla_ros.launching.description import TASK_NAMES, describe, with_task_checkpoint
from vla_ros.messages import standard
from vla_ros.messages.trajectory import Trajectory
from vla_ros.policies.loading import load_for_robot
from vla_ros.sim.cell import ARM_JOINTS, FINGER_CLOSED_M, Cell
from vla_ros.sim.robot import FRAME_PERIOD_NS, Robot
from vla_ros.sim.scene import evaluation_scene
from vla_ros.sim.tasks import TASKS, stage, unnamed_targets
from vla_ros.sim.tasks.place import PlaceExpert


def demonstrate(scene, judged_as=None):
    """Let the expert act on `scene`, and return the verdict by the scene `judged_as`."""
    robot, task = Robot(scene, 0), TASKS[scene.task]
    robot._cameras.clear()
    expert = task.expert(robot.cell, FRAME_PERIOD_NS / 1e9, np.random.default_rng(0))
    judge = task.judge(robot, "")
    while True:
        robot.cell.scene = scene
        command = expert.command()
        target = Trajectory(0, ARM_JOINTS, np.array([FRAME_PERIOD_NS]), command.arm[None])
        robot.command_arm(standard.joint_trajectory("", 0, target).deserialise())
        robot.command_gripper([command.finger_m])
        for _ in range(33):
            robot.tick()
        robot.cell.scene = judged_as or scene
        if outcome := judge.verdict():
            return outcome


def push(scene, depth_m):
    """Push straight down at 4 cm/s, and return the joints and the force along the tool."""
    cell = Cell(replace(scene, tool_m=np.array([*scene.props[0], 0.114])))
    start = cell.positions[:6]
    end = cell.joints_for(np.array([*scene.props[0], 0.112 - depth_m]), start)
    joints, forces = [], []
    for share in np.linspace(0, 1, round(depth_m / 0.04 * 500)):
        cell.step(start + share * (end - start), FINGER_CLOSED_M)
        joints.append(cell.data.qpos.copy())
        forces.append(cell.read_wrench()[2])
    return cell, np.array(joints), np.array(forces)


@pytest.mark.parametrize("target", ["plate", "tray"])
def test_a_block_counts_only_on_the_named_target(target):
    scene = evaluation_scene(0, 1, task="place", target=target)
    assert demonstrate(scene).result == "success"
    other = replace(scene, target="tray" if target == "plate" else "plate")
    assert demonstrate(scene, judged_as=other).result == "wrong_target"


def test_blocks_to_be_placed_lie_at_any_yaw():
    yaws = np.array([evaluation_scene(0, n, task="place").blocks[:, 2] for n in range(40)])
    assert np.histogram(yaws % (np.pi / 2), 6, (0, np.pi / 2))[0].min() > 8


def test_demonstrations_of_place_vary_in_speed_and_pause():
    expert = PlaceExpert(
        Cell(evaluation_scene(0, 0, task="place")), 1 / 15, np.random.default_rng(0)
    )
    paces = np.array([expert._intent().pace for _ in range(1500)])
    assert 0.04 < (paces == 0).mean() < 0.2
    assert paces.max() > 1.6 * paces[paces > 0].min()


def test_the_click_lasts_20_ms_and_shows_in_nothing_but_the_force():
    scene = evaluation_scene(0, 0, task="press")
    _, joints, forces = push(replace(scene, click_m=0.01), 0.02)
    _, silent_joints, silent_forces = push(replace(scene, click_m=0.04), 0.02)
    np.testing.assert_array_equal(joints, silent_joints)
    (differing,) = np.nonzero(forces != silent_forces)
    assert np.diff(differing).tolist() == [1] * 9
    assert joints[differing[0], -1] == pytest.approx(0.01, abs=2e-4)


@pytest.mark.parametrize(("depth_m", "result"), [(0.017, None), (0.03, "overtravel")])
def test_pushing_on_after_the_click_is_overtravel(depth_m, result):
    scene = replace(evaluation_scene(0, 0, task="press"), click_m=0.01)
    robot = Robot(scene, 0)
    robot.cell = push(scene, depth_m)[0]
    outcome = TASKS["press"].judge(robot, "").verdict()
    assert robot.cell.button.clicked
    assert (outcome and outcome.result) == result


def test_the_expert_lets_go_of_the_button_after_the_click():
    assert demonstrate(evaluation_scene(0, 0, task="press")).result == "success"


@pytest.mark.parametrize("task", ["place", "press"])
def test_the_shipped_checkpoint_does_its_task(task):
    config = load_config(overrides=with_task_checkpoint("ur5e_sim", {"simulation.task": task}))
    assert run_episode(load_for_robot(config), config, 0).result == "success"


def test_a_task_brings_its_checkpoint_unless_the_user_has_one():
    assert tuple(TASKS) == TASK_NAMES
    press = {"simulation.task": "press"}
    assert 'checkpoint:="press"' in describe("ur5e_sim", press).commands["policy_node"]
    assert with_task_checkpoint("ur5e_sim", {**press, "checkpoint": "pick"})["checkpoint"] == "pick"
    assert "checkpoint" not in with_task_checkpoint("ur5e", press)


def test_words_of_ones_own_need_the_target_named_beside_them():
    words = {"simulation.task": "place", "instruction": "the {color} one goes in the tray"}
    (warning,) = unnamed_targets(load_config(overrides=words))
    assert "--target" in warning
    config = load_config(overrides={**words, "simulation.target": "tray"})
    assert not list(unnamed_targets(config))
    assert {stage(config, number)[0].target for number in range(8)} == {"tray"}
    assert not list(unnamed_targets(load_config(overrides={**words, "simulation.task": "press"})))
