"""The whole path: `collect`, `export`, LeRobot's trainer on a small ACT, `rollout` and `demo`.

python benchmarks/lerobot_act.py LEROBOT_PYTHON [--episodes 100] [--live-episodes 40]

LEROBOT_PYTHON is the Python of an environment that has lerobot 0.7 and vla_ros. Each step leaves
its result in the work folder, so a run that is started again goes on from there.
"""

import argparse
import json
import os
import subprocess
import sys
from pathlib import Path

import trials
import yaml

from vla_ros.parameter_file import DEFAULT_CONFIG, find_config

# ACT reads no instruction, so it learns one colour.
COLOR, IMAGE_SIDE = "green", 64
ROLLOUT_SEED, DEMO_SEED = 1000, 2000
INPUTS = {
    "observation.state": {"type": "STATE", "shape": [7]},
    "observation.images.wrist": {"type": "VISUAL", "shape": [3, IMAGE_SIDE, IMAGE_SIDE]},
}
RESIZE = {"small": {"type": "Resize", "kwargs": {"size": [IMAGE_SIDE, IMAGE_SIDE]}}}
RECIPE = {
    "dataset.repo_id": "local/pick",
    "dataset.image_transforms.enable": True,
    "dataset.image_transforms.max_num_transforms": 1,
    "dataset.image_transforms.tfs": RESIZE,
    "policy.type": "act",
    "policy.device": "cpu",
    "policy.push_to_hub": False,
    "policy.input_features": INPUTS,
    "policy.chunk_size": 12,
    "policy.n_action_steps": 12,
    "policy.use_vae": False,
    "policy.dim_model": 128,
    "policy.n_heads": 4,
    "policy.dim_feedforward": 512,
    "policy.n_encoder_layers": 2,
    "policy.dropout": 0,
    "use_policy_training_preset": False,
    "optimizer.type": "adamw",
    "optimizer.lr": 3e-4,
    "optimizer.weight_decay": 1e-4,
    "optimizer.fused": True,
    "optimizer.grad_clip_norm": 1,
    "scheduler.type": "cosine_annealing_with_warmup",
    "scheduler.num_warmup_steps": 100,
    "batch_size": 24,
    "num_workers": 0,
    "save_freq": 500,
    "log_freq": 50,
    "trackio.enable": False,
}


def write_config(path, change):
    """Write the simulated cell's config, after `change` has been at its parameters."""
    document = yaml.safe_load(find_config(DEFAULT_CONFIG).read_text())
    change(document["/**"]["ros__parameters"])
    path.write_text(yaml.safe_dump(document, sort_keys=False))
    return path


def export(folder, demonstrations):
    if not (dataset := folder / "dataset").exists():
        bags = trials.demonstrations(folder, "pick", demonstrations, "--color", COLOR)
        # The trainer decodes every camera of a dataset, whether the policy reads it or not.
        config = write_config(folder / "wrist.yaml", lambda robot: robot["cameras"].pop("scene"))
        trials.vla_ros("export", bags, "--config", config, "--out", dataset)
    return dataset


def train(python, dataset, out, steps, recipe=RECIPE):
    last = out / "checkpoints/last"
    if not last.exists():
        settings = {**recipe, "dataset.root": str(dataset), "output_dir": str(out), "steps": steps}
    else:
        saved = last / "pretrained_model/train_config.json"
        if int(last.resolve().name) >= json.loads(saved.read_text())["steps"]:
            return last / "pretrained_model"
        settings = {"config_path": str(saved), "resume": True}
    flags = [f"--{k}={v if isinstance(v, str) else json.dumps(v)}" for k, v in settings.items()]
    # Each episode is a video of its own, and LeRobot keeps only 100 open by default.
    environment = {**os.environ, "LEROBOT_VIDEO_DECODER_CACHE_SIZE": "1000"}
    command = [python.with_name("lerobot-train"), *flags]
    subprocess.run(command, stdout=sys.stderr, env=environment, check=True)
    return last / "pretrained_model"


def report(folder, name, episodes, *words):
    if not episodes:
        return
    if not (saved := folder / f"{name}{episodes}.json").exists():
        saved.write_text(trials.vla_ros(*words, "--episodes", episodes))
    figures = json.loads(saved.read_text())
    print(name, trials.share(figures["successes"], figures["episodes"]), figures, flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("python", type=Path, metavar="LEROBOT_PYTHON")
    parser.add_argument("--folder", type=Path, default=Path("out/lerobot_act"))
    parser.add_argument("--demonstrations", type=int, default=400)
    parser.add_argument("--steps", type=int, default=3000)
    parser.add_argument("--episodes", type=int, default=100, help="for each run in lock step")
    parser.add_argument("--live-episodes", type=int, default=40, help="these run in real time")
    arguments = parser.parse_args()
    python, folder = arguments.python.absolute(), arguments.folder.absolute()
    if not python.with_name("lerobot-train").is_file():
        parser.error(f"There is no lerobot-train beside {python}.")
    folder.mkdir(parents=True, exist_ok=True)
    os.environ["OMP_NUM_THREADS"] = "1"

    dataset = export(folder, arguments.demonstrations)
    checkpoint = train(python, dataset, folder / "act", arguments.steps)
    policy = ("--policy", "lerobot", "--checkpoint", checkpoint, "--server-python", python)
    policy += ("--device", "cpu", "--color", COLOR)
    rollout = ("rollout", *policy, "--seed", ROLLOUT_SEED)
    demo = ("demo", "--no-video", *policy, "--seed", DEMO_SEED)
    ensemble = write_config(
        folder / "ensemble.yaml", lambda robot: robot.update(motion={"temporal_ensemble": 0.01})
    )
    report(folder, "rollout", arguments.episodes, *rollout)
    report(folder, "ensembled", arguments.episodes, *rollout, "--config", ensemble)
    report(folder, "demo", arguments.live_episodes, *demo)


if __name__ == "__main__":
    main()
