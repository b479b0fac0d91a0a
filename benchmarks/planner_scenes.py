"""Can a small vision-language model tell whether the named block is held?

python benchmarks/planner_scenes.py [--scenes 100] [--checkpoint NAME]

Writes a labelled set from the simulator's state, and scores it with `vla-ros plan`.
"""

import argparse
import json
from pathlib import Path

import numpy as np
import trials
from PIL import Image

from vla_ros.sim.camera import RayCamera
from vla_ros.sim.cell import STEP_NS, Cell
from vla_ros.sim.robot import CAMERAS, FRAME_PERIOD_NS
from vla_ros.sim.scene import BLOCK_HALF_SIDE_M, evaluation_scene
from vla_ros.sim.tasks.pick import PICK

QUESTION = "Is the robot's gripper holding the {color} block? Answer yes or no."
SIDE, SEED, LIFTED_M, MAX_FRAMES = 256, 3000, 0.03, 150


def stop_a_grasp(cell, rng):
    """Leave the expert either with its block lifted, or at a random moment before it closes."""
    expert, before = PICK.expert(cell, FRAME_PERIOD_NS / 1e9, rng), []
    for _ in range(MAX_FRAMES):
        command = expert.command()
        if not command.finger_m:
            before.append(cell.data.qpos.copy())
        start, cycles = cell.positions[:6].copy(), FRAME_PERIOD_NS // STEP_NS
        for target in np.linspace(start, command.arm, cycles):
            cell.step(target, command.finger_m)
        if cell.blocks_m[0, 2] > BLOCK_HALF_SIDE_M + 2 * LIFTED_M:
            break
    if rng.random() < 1 / 3:
        cell.data.qpos[:], cell.data.qvel[:] = before[rng.integers(len(before))], 0
        for _ in range(2):  # the second step's kinematics are of the first's positions
            cell.step(cell.positions[:6], 0)


def write_set(path, scenes):
    samples = []
    for number in range(scenes):
        rng, scene = np.random.default_rng([SEED, number]), evaluation_scene(SEED, number)
        stop_a_grasp(cell := Cell(scene), rng)
        named = int(rng.random() < 0.25)  # block 0 is the one that the expert goes for
        held = cell.blocks_m[named, 2] > BLOCK_HALF_SIDE_M + LIFTED_M
        images = [f"{number}_{view}.png" for view in CAMERAS]
        for view, name in zip(CAMERAS, images, strict=True):
            pixels = RayCamera(cell.model, view, SIDE, SIDE).render(cell.data, scene)
            Image.fromarray(pixels).save(path.with_name(name))
        values = {"color": scene.colors[named]}
        samples.append({"images": images, "values": values, "answer": "yes" if held else "no"})
    path.write_text(json.dumps({"version": 1, "samples": samples}))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scenes", type=int, default=100)
    parser.add_argument("--checkpoint", default="HuggingFaceTB/SmolVLM-256M-Instruct")
    parser.add_argument("--folder", type=Path, default=Path("out/planner_scenes"))
    arguments = parser.parse_args()
    arguments.folder.mkdir(parents=True, exist_ok=True)
    if not (labelled := arguments.folder / f"held{arguments.scenes}.json").exists():
        write_set(labelled, arguments.scenes)
    flags = ("--planner", "vlm", "--checkpoint", arguments.checkpoint, "--labelled", labelled)
    flags += ("--question", QUESTION, "--vocabulary", "held=yes,no")
    figures = json.loads(trials.vla_ros("plan", *flags))
    for key in ("accuracy", "majority_accuracy"):
        print(key, trials.share(round(figures[key] * arguments.scenes), arguments.scenes))
    print("probability", trials.mean([answer["probability"] for answer in figures["answers"]]))
    held = np.array(
        [each["answer"] == "yes" for each in json.loads(labelled.read_text())["samples"]]
    )
    yes = np.array([abs((a["text"] == "no") - a["probability"]) for a in figures["answers"]])
    print("held scenes that get more 'yes' than others", np.mean(yes[held, None] > yes[~held]))


if __name__ == "__main__":
    main()
