"""What force windows are worth to a fine-tuned OpenVLA-OFT, on `press` through the ROS nodes.

    python benchmarks/openvla_force.py [--episodes 100] [--folder out/trials]

The base model has OFT's layout, at a size that trains on a CPU, and random weights. It stays
frozen, so all that the policy knows is in the LoRA factors, the context and the head.
"""

import json
import sys
from functools import partial

import trials
from force import DEMONSTRATIONS, LAYOUTS_SEED, SAMPLING
from openvla_models import untrained_tensor, write_checkpoint

from vla_ros.policies.openvla.layout import Layout, Llama, Tower

LAYOUT = Layout(Tower(32, 64, 2), Tower(32, 64, 2), Llama(64, 128, 2, 2))
RECIPE = ("--steps", 1500, "--batch-size", 16, "--learning-rate", 0.003, "--lora-rank", 16)
DATA = ("--camera", "wrist", "--image-size", 96, "--chunk-length", 4, "--sample-skip", 1)
CONDITIONS = {"windows": "force windows", "none": "no force"}
TARGET_POINTS = 30


def fine_tune(folder, bags, base, force):
    out = folder / f"oft_press_{force}"
    flags = ("--policy", "openvla-oft", "--init", base, "--validation", 20, "--force", force)
    return out, trials.train(bags, out, *flags, *RECIPE, *DATA, *SAMPLING)


def through_the_nodes(checkpoint, episodes):
    figures = checkpoint.with_name(f"{checkpoint.name}_demo{episodes}.json")
    if not figures.exists():
        policy = ("--policy", "openvla-oft", "--checkpoint", checkpoint, "--device", "cpu")
        task = ("--task", "press", "--seed", LAYOUTS_SEED, "--episodes", episodes, "--no-video")
        figures.write_text(trials.vla_ros("demo", *policy, *task))
    return json.loads(figures.read_text())


def main():
    arguments = trials.parser(__doc__, episodes=100).parse_args()
    bags = trials.demonstrations(arguments.folder, "press", DEMONSTRATIONS)
    base = arguments.folder / "oft_base"
    base.mkdir(exist_ok=True)
    write_checkpoint(base, LAYOUT, untrained_tensor)
    train = partial(fine_tune, arguments.folder, bags, base)
    trained, successes = trials.in_parallel(arguments.jobs, train, CONDITIONS), []
    for name, (checkpoint, training) in zip(CONDITIONS.values(), trained, strict=True):
        figures = through_the_nodes(checkpoint, arguments.episodes)
        successes.append(figures["successes"])
        print(name, trials.share(figures["successes"], figures["episodes"]), figures)
        print(f"  validation loss {training['validation_loss']:.3f}", flush=True)
    lead = 100 * (successes[0] - successes[1]) / arguments.episodes
    print(f"Force windows lead by {lead:.0f} points; the target is {TARGET_POINTS}.")
    sys.exit(lead < TARGET_POINTS)


if __name__ == "__main__":
    main()
