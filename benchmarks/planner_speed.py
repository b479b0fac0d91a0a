"""The time for one decision, beside transformers' own `generate` on the same prompt.

python benchmarks/planner_speed.py senna CHECKPOINT SIX_IMAGES...
python benchmarks/planner_speed.py [vlm CHECKPOINT IMAGE...]
"""

import argparse
import random
import time
from pathlib import Path
from statistics import median

import torch

from vla_ros.cli.image_files import read_image
from vla_ros.config.planner import PlannerSettings
from vla_ros.planner.planner import Planner, load_planner
from vla_ros.planner.questions import question_for

PICTURE = Path(__file__).parents[1] / "docs" / "demo.gif"
VALUES = {"speed": "8.7", "command": "turn left"}
VLM = {
    "question": "Is there a person in the picture? Answer yes or no.",
    "vocabulary": {"person": ("yes", "no")},
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kind", choices=("senna", "vlm"), nargs="?", default="vlm")
    parser.add_argument("checkpoint", nargs="?", default="HuggingFaceTB/SmolVLM-256M-Instruct")
    parser.add_argument("images", type=Path, nargs="*", default=[PICTURE])
    parser.add_argument("--rounds", type=int, default=20)
    arguments = parser.parse_args()
    own = VLM if arguments.kind == "vlm" else {}
    settings = PlannerSettings(kind=arguments.kind, checkpoint=arguments.checkpoint, **own)
    planner, images = load_planner(settings), list(map(read_image, arguments.images))
    model = planner.model
    free = Planner(model, settings.model_copy(update={"decoding": "free"}))
    passes = []
    model.network.register_forward_hook(lambda *_: passes.append(1))

    @torch.inference_mode()
    def generate():
        prompt = model.prompt(images, question_for(settings, VALUES))
        tokens = model.network.generate(**prompt, do_sample=False, max_new_tokens=32)[0]
        start = prompt["input_ids"].shape[1] if "input_ids" in prompt else 0
        return planner.vocabulary.parse(model.text(tokens[start:].tolist()))

    ways = {
        "constrained": lambda: planner.decide(images, VALUES).decision,
        "free": lambda: free.decide(images, VALUES).decision,
        "generate": generate,
    }
    decision, seconds, counts = generate(), {name: [] for name in ways}, {}
    for _ in range(arguments.rounds):
        for name in random.sample(list(ways), len(ways)):
            passes.clear()
            started = time.perf_counter()
            if ways[name]() != decision:
                raise SystemExit(f"{name} did not answer {decision}, so times would not compare.")
            seconds[name].append(time.perf_counter() - started)
            counts[name] = len(passes)
    print(
        f"All answer {decision}, on {model.network.device} with {torch.get_num_threads()} threads."
    )
    for name, times in seconds.items():
        spread = f"{1e3 * min(times):.0f} to {1e3 * max(times):.0f}"
        print(f"{name:12} {1e3 * median(times):6.0f} ms ({spread}), passes {counts[name]}")


if __name__ == "__main__":
    main()
