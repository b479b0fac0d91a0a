"""Can a small vision-language model tell whether the named block is held, and learn to?

python benchmarks/planner_scenes.py [--scenes 100] [--episodes 200] [--checkpoint NAME]

Runs `vla-ros collect`, `label` and `tune`. Then `plan` scores the result and its base on
scenes that are labelled from the simulator's state, with layouts that no demonstration has. Each
step leaves its result in the folder, so a second run goes on from there.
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
from vla_ros.sim.scene import BLOCK_HALF_SIDE_M, COLORS, evaluation_scene
from vla_ros.sim.tasks.pick import PICK

QUESTION = "Is the robot's gripper holding the {color} block? Answer yes or no."
SIDE, LIFTED_M, MAX_FRAMES = 256, 0.03, 150
# Each set's seed, its share of scenes before the grasp, and of questions about another block.
# In `lifted` some block is always held, so only the name decides.
SETS = {"held": (3000, 1 / 3, 0.25), "lifted": (3001, 0, 0.5)}
TRAINING = ("--image-side", 256, "--epochs", 3, "--held-out", 0.15)


def stop_a_grasp(cell, rng, early_share):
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
    if rng.random() < early_share:
        cell.data.qpos[:], cell.data.qvel[:] = before[rng.integers(len(before))], 0
        for _ in range(2):  # the second step's kinematics are of the first's positions
            cell.step(cell.positions[:6], 0)


def write_set(path, scenes, seed, early_share, other_share):
    samples = []
    for number in range(scenes):
        rng, scene = np.random.default_rng([seed, number]), evaluation_scene(seed, number)
        stop_a_grasp(cell := Cell(scene), rng, early_share)
        named = int(rng.random() < other_share)  # block 0 is the one that the expert goes for
        held = cell.blocks_m[named, 2] > BLOCK_HALF_SIDE_M + LIFTED_M
        images = [f"{path.stem}_{number}_{view}.png" for view in CAMERAS]
        for view, name in zip(CAMERAS, images, strict=True):
            pixels = RayCamera(cell.model, view, SIDE, SIDE).render(cell.data, scene)
            Image.fromarray(pixels).save(path.with_name(name))
        values = {"color": scene.colors[named]}
        samples.append({"images": images, "values": values, "answer": "yes" if held else "no"})
    path.write_text(json.dumps({"version": 1, "samples": samples}))


def once(figures, *words):
    """Return a verb's figures, which are kept in the file `figures`."""
    if not figures.exists():
        figures.write_text(trials.vla_ros(*words))
    return json.loads(figures.read_text())


def fine_tuned(folder, episodes, base):
    bags, out = trials.demonstrations(folder, "pick", episodes), folder / f"set{episodes}"
    if not out.exists():
        colors = f"color={','.join(COLORS)}"
        trials.vla_ros("label", bags, "--object", colors, "--scenes", 1, "--out", out)
    tuned = folder / f"{Path(base).name}_tuned{episodes}"
    words = ("tune", out / "set.json", *asking(base), *TRAINING, "--out", tuned)
    figures = once(tuned.with_name(f"{tuned.name}.json"), *words)
    print(f"Trained on {figures['samples']} samples; temperature {figures['temperature']:.2f}")
    report("fine-tuned, on the episodes that it is calibrated on", figures["held_out"])
    return tuned


def asking(checkpoint):
    return ("--checkpoint", checkpoint, "--question", QUESTION, "--vocabulary", "held=yes,no")


def report(title, figures):
    print(f"\n{title}")
    samples = figures["samples"]
    for key in ("accuracy", "majority_accuracy"):
        print(f"  {key}", trials.share(round(figures[key] * samples), samples))
    for key in filter(figures.get, ("raw_calibration", "calibration")):
        own = figures[key]
        print(f"  {key}: expected error {own['expected_error']:.3f}, Brier {own['brier']:.3f}")
        for row in own["at_least"]:
            right = round((row["accuracy"] or 0) * row["samples"])
            print(f"    at least {row['probability']}: {right} right of {row['samples']}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scenes", type=int, default=100)
    parser.add_argument("--episodes", type=int, default=200, help="to train and calibrate on")
    parser.add_argument("--checkpoint", default="HuggingFaceTB/SmolVLM-256M-Instruct")
    parser.add_argument("--folder", type=Path, default=Path("out/planner_scenes"))
    arguments = parser.parse_args()
    folder, base = arguments.folder, arguments.checkpoint
    folder.mkdir(parents=True, exist_ok=True)
    tuned = fine_tuned(folder, arguments.episodes, base)
    for checkpoint, name in ((tuned, "held"), (tuned, "lifted"), (base, "held")):
        if not (labelled := folder / f"{name}{arguments.scenes}.json").exists():
            write_set(labelled, arguments.scenes, *SETS[name])
        title = f"{Path(checkpoint).name}_on_{labelled.stem}"
        words = ("plan", "--planner", "vlm", *asking(checkpoint), "--labelled", labelled)
        report(title, once(folder / f"{title}.json", *words))


if __name__ == "__main__":
    main()
