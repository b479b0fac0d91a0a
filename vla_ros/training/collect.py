"""Records the scripted expert, as a bag of the topics that a real robot would have."""

from pathlib import Path

import numpy as np

from vla_ros import names
from vla_ros.launching.description import CONTACT_TASKS
from vla_ros.messages import standard
from vla_ros.messages.trajectory import Trajectory
from vla_ros.recordings.writer import write_bag
from vla_ros.sim.cell import ARM_JOINTS
from vla_ros.sim.judging import SETTLE_NS
from vla_ros.sim.robot import ARM_COMMAND, CAMERAS, FRAME_PERIOD_NS, GRIPPER_COMMAND, Robot
from vla_ros.sim.scene import Vector, demonstration_scene
from vla_ros.sim.tasks import TASKS

_START_NS = 1_000_000_000
# Recording goes on after success, so that the policy also learns to stop.
_TAIL_NS = 400_000_000


def collect_episode(
    folder: Path, seed: int, episode: int, task: str = "pick", color: str = ""
) -> int:
    """Write one successful demonstration, and return how many failed ones were discarded first."""
    rng = np.random.default_rng([0, seed, episode])
    failures = 0
    while (messages := _demonstrate(rng, task, color)) is None:
        failures += 1
    write_bag(episode_path(folder, seed, episode), messages)
    return failures


def episode_path(folder: Path, seed: int, episode: int) -> Path:
    return folder / f"seed{seed}_episode{episode:05d}"


def _demonstrate(rng: np.random.Generator, name: str, color: str) -> list[standard.Message] | None:
    task, scene = TASKS[name], demonstration_scene(rng, name, color)
    robot = Robot(scene, _START_NS, yields=name in CONTACT_TASKS)
    instruction = task.instruction_for(scene, task.demonstration_phrasing(rng))
    messages = [standard.string(f"/{names.INSTRUCTION}", robot.now_ns, instruction)]
    while robot.now_ns < _START_NS + SETTLE_NS:
        messages += robot.tick()

    messages.append(standard.string(f"/{names.STATE}", robot.now_ns, "running"))
    expert = task.expert(robot.cell, FRAME_PERIOD_NS / 1e9, rng)
    judge = task.judge(robot, instruction)
    end_ns = None
    while end_ns is None or robot.now_ns < end_ns:
        published = robot.tick()
        messages += published
        if published[-1].topic != CAMERAS["scene"]:
            continue
        command = expert.command()
        robot.command_arm(_arm_command(robot.now_ns, command.disturbed_arm).deserialise())
        robot.command_gripper([command.finger_m])
        messages.append(_arm_command(robot.now_ns, command.arm))
        messages.append(standard.float_array(GRIPPER_COMMAND, robot.now_ns, [command.finger_m]))
        if end_ns is None and (outcome := judge.verdict()):
            if outcome.result != "success":
                return None
            text = f"{outcome.result}: {outcome.detail}"
            messages.append(standard.string(f"/{names.OUTCOME}", robot.now_ns, text))
            end_ns = robot.now_ns + _TAIL_NS
    return [*messages, standard.string(f"/{names.STATE}", robot.now_ns, "idle")]


def _arm_command(now_ns: int, target: Vector) -> standard.Message:
    trajectory = Trajectory(0, ARM_JOINTS, np.array([FRAME_PERIOD_NS]), target[None])
    return standard.joint_trajectory(ARM_COMMAND, now_ns, trajectory)
