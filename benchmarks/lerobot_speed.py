"""SmolVLA's fast path beside LeRobot's own code: how far their actions differ, and their times.

python benchmarks/lerobot_speed.py [--checkpoint NAME] [--device cuda]

Run it in the environment that has LeRobot. Without a checkpoint it builds a SmolVLA of the
published size on the pretrained SmolVLM2-500M, with a random action expert and two VGA cameras.
Times run from the cameras' images to the actions. It fails if the fast path is not used, is not a
captured graph on CUDA, or disagrees with LeRobot: at first, after new weights, or after resuming.
"""

import argparse
import sys
import tempfile
import time
from dataclasses import replace

import numpy as np
import torch
from lerobot.configs import FeatureType, PolicyFeature
from lerobot.policies.factory import get_policy_class, make_policy_config, make_pre_post_processors
from torch.utils._python_dispatch import TorchDispatchMode

from vla_ros import load_policy
from vla_ros.policies.policy import blank_observation
from vla_ros.timeline.observation import Underway

JOINTS = 6
# Of the actions' own spread. The check on loading allows as much in 16 bits.
TOLERANCE = 0.03


class Counting(TorchDispatchMode):
    """Counts the operations that the host launches one by one."""

    count = 0

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        self.count += 1
        return operation(*args, **(kwargs or {}))


def save_smolvla(folder, image_side):
    camera = PolicyFeature(FeatureType.VISUAL, (3, 480, 640))
    inputs = {f"observation.images.{name}": camera for name in ("scene", "wrist")}
    config = make_policy_config(
        "smolvla",
        device="cpu",
        load_vlm_weights=True,
        resize_imgs_with_padding=(image_side, image_side),
        input_features=inputs | {"observation.state": PolicyFeature(FeatureType.STATE, (JOINTS,))},
        output_features={"action": PolicyFeature(FeatureType.ACTION, (JOINTS,))},
    )
    torch.manual_seed(0)
    get_policy_class("smolvla")(config).save_pretrained(folder)
    unit = {"mean": torch.zeros(JOINTS), "std": torch.ones(JOINTS)}
    statistics = {"observation.state": unit, "action": unit}
    for processor in make_pre_post_processors(config, dataset_stats=statistics):
        processor.save_pretrained(folder)
    return folder


def random_observation(contract, seed):
    random, blank = np.random.default_rng(seed), blank_observation(contract)
    images = {
        camera.name: random.integers(
            0, 256, (1, camera.height or 480, camera.width or 640, 3), np.uint8
        )
        for camera in contract.cameras
    }
    usual = contract.statistics.get("state")
    state = random.normal(usual.mean, usual.scale)[None] if usual else blank.state
    return replace(
        blank, images=images, state=state, instruction="pick up the red block" + " now" * seed
    )


def predict(policy, observation, seed):
    """Return the actions, and the time that they took in ms."""
    torch.manual_seed(seed)
    start_s = time.perf_counter()
    return policy.predict(observation), 1000 * (time.perf_counter() - start_s)


def compare(fast, plain, stage, repeats):
    """Print a row for free chunks, and one for chunks that continue the one before."""
    if fast.fast_path is None or (fast.device.type == "cuda" and not fast.fast_path.captured):
        sys.exit(f"{stage}: the fast path is not in use.")
    fast._model.network.policy.predict_action_chunk = lambda *_, **__: sys.exit(
        f"{stage}: it fell back."
    )
    underway = None
    for kind in ("free", "continued"):
        errors, times_ms = [], []
        for seed in range(repeats):
            seen = replace(random_observation(plain.contract, seed), underway=underway)
            (ours, fast_ms), (theirs, plain_ms) = (predict(p, seen, seed) for p in (fast, plain))
            errors.append(np.linalg.norm(ours - theirs) / np.linalg.norm(theirs - theirs.mean(0)))
            times_ms.append((fast_ms, plain_ms))
        fast_ms, plain_ms = np.median(times_ms, axis=0)
        print(f"{stage:<13}{kind:<11}{fast_ms:>9.1f}{plain_ms:>10.1f}{max(errors):>12.2%}")
        if not np.max(errors) <= TOLERANCE:
            sys.exit(f"{stage}: the paths differ by more than {TOLERANCE:.0%}.")
        underway = Underway(theirs[::-1].copy(), 2)
    del fast._model.network.policy.predict_action_chunk


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--checkpoint", help="a SmolVLA, as a folder or a name on the hub")
    parser.add_argument("--device", default="cuda", help="cpu runs the same code, with no graph")
    parser.add_argument("--repeats", type=int, default=20)
    parser.add_argument("--image-side", type=int, default=512, help="without --checkpoint")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        checkpoint = arguments.checkpoint or save_smolvla(folder, arguments.image_side)
        fast, plain = (
            load_policy("lerobot", checkpoint, device=arguments.device, options={"fast_path": path})
            for path in ("always", "never")
        )
        for name, policy in (("fast", fast), ("plain", plain)):
            with Counting() as counting:
                policy.predict(random_observation(policy.contract, 0))
            print(f"The {name} path launches {counting.count} operations on {policy.device}.")
        print(f"{'After':<13}{'Chunk':<11}{'Fast, ms':>9}{'Plain, ms':>10}{'Difference':>12}")
        compare(fast, plain, "loading", arguments.repeats)
        fast.update_from(checkpoint)
        for policy in (fast, plain):
            name, weight = next(
                p for p in policy._named_weights().items() if "action_out_proj" in p[0]
            )
            policy.update_weights([(name, 1.5 * weight)], partial=True)
        compare(fast, plain, "new weights", 1)
        fast.release()
        fast.resume()
        compare(fast, plain, "resuming", 1)


if __name__ == "__main__":
    main()
