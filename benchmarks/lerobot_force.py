"""Force through the whole path: `collect`, `export --in-state force`, `lerobot-train` and `eval`.

python benchmarks/lerobot_force.py LEROBOT_PYTHON

LEROBOT_PYTHON is the Python of an environment that has lerobot 0.7, its extra `training`, and
vla_ros. The policy is a SmolVLA on the pretrained SmolVLM2-500M, cut down so that it trains on a
CPU in minutes: the whole vision tower at 64 px, the first 2 of the 32 language layers, and a narrow
action expert that starts from random weights. It fails unless `eval`, on episodes that were held
out, finds that force moves the actions. That is no measure of success at the task.

Each step leaves its result in the work folder, so a run that is started again goes on from there.
"""

import argparse
import json
import os
import subprocess
import sys
from pathlib import Path

import trials
from lerobot_act import train, write_config

HELD_OUT_SEED = 1000
RECIPE = {
    "dataset.repo_id": "local/press",
    "policy.type": "smolvla",
    "policy.device": "cpu",
    "policy.push_to_hub": False,
    "policy.vlm_model_name": "HuggingFaceTB/SmolVLM2-500M-Video-Instruct",
    "policy.load_vlm_weights": True,
    "policy.resize_imgs_with_padding": [64, 64],
    "policy.num_vlm_layers": 2,
    "policy.expert_width_multiplier": 0.25,
    "policy.chunk_size": 8,
    "policy.n_action_steps": 8,
    "policy.optimizer_lr": 1e-3,
    "policy.scheduler_warmup_steps": 20,
    "batch_size": 8,
    "num_workers": 0,
    "save_freq": 1000,
    "log_freq": 20,
    "trackio.enable": False,
}


def export(folder, demonstrations):
    if not (dataset := folder / "dataset").exists():
        bags = trials.demonstrations(folder, "press", demonstrations)
        config = write_config(folder / "wrist.yaml", lambda robot: robot["cameras"].pop("scene"))
        trials.vla_ros("export", bags, "--config", config, "--in-state", "force", "--out", dataset)
    return dataset


def evaluate(python, checkpoint, bags, saved):
    """Run `eval` in LeRobot's Python. Only there is the noise the same with and without force."""
    if not saved.exists():
        command = [python, "-m", "vla_ros.cli", "eval", bags, "--json", "--device", "cpu"]
        command += ["--policy", "lerobot", "--checkpoint", checkpoint]
        saved.write_bytes(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)
    return json.loads(saved.read_text())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("python", type=Path, metavar="LEROBOT_PYTHON")
    parser.add_argument("--folder", type=Path, default=Path("out/lerobot_force"))
    parser.add_argument("--demonstrations", type=int, default=12)
    parser.add_argument("--held-out", type=int, default=3, help="episodes for eval")
    parser.add_argument("--steps", type=int, default=300)
    arguments = parser.parse_args()
    python, folder = arguments.python.absolute(), arguments.folder.absolute()
    if not python.with_name("lerobot-train").is_file():
        parser.error(f"There is no lerobot-train beside {python}.")
    folder.mkdir(parents=True, exist_ok=True)
    os.environ["OMP_NUM_THREADS"] = "1"

    dataset = export(folder, arguments.demonstrations)
    recipe = RECIPE | {"policy.scheduler_decay_steps": arguments.steps}
    checkpoint = train(python, dataset, folder / "smolvla", arguments.steps, recipe)
    bags = trials.demonstrations(
        folder / "held_out", "press", arguments.held_out, "--seed", HELD_OUT_SEED
    )
    figures = evaluate(python, checkpoint, bags, folder / "eval.json")
    print(f"{figures['decisions']} decisions in {arguments.held_out} held-out episodes")
    print(f"error {figures['mae']} rad; that of holding still {figures['hold_still_mae']} rad")
    for name, moved in figures["influence"].items():
        verdict = "ignored" if moved["ignored"] else "used"
        print(f"without {name}, the arm's targets move by {moved['arm']} rad: {verdict}")
    if figures["influence"]["force"]["ignored"]:
        sys.exit("Force does not move the actions.")


if __name__ == "__main__":
    main()
