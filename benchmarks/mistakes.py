"""What it costs on `place` to deploy with the wrong skip, or to train with actions a frame off.

python benchmarks/mistakes.py [--episodes 50] [--folder out/trials]
"""

import shutil
from functools import partial

import trials

from vla_ros import Contract
from vla_ros.policies.checkpoints import find_checkpoint

# A config that contradicts the contract is refused, so the contract itself is falsified.
WRONG_SKIPS = {
    "history_skip 1 for 3": {"history_skip": 1},
    "action_skip 1 for 2": {"action_skip": 1},
    "action_skip 4 for 2": {"action_skip": 4},
}
WRONG_OFFSETS = {"actions from a frame later": 1, "actions from a frame earlier": -1}
SHIPPED_RECIPE = ("--image-size", 64, "--batch-size", 32, "--steps", 3000, "--validation", 40)
AS_SHIPPED = "as shipped"


def measure(folder, episodes, name):
    out = folder / ("place_" + name.replace(" ", "_"))
    if name in WRONG_OFFSETS:
        bags = trials.demonstrations(folder, "place", 320)
        trials.train(bags, out, *SHIPPED_RECIPE, f"--action-offset={WRONG_OFFSETS[name]}")
    else:
        shutil.copytree(find_checkpoint("place"), out, dirs_exist_ok=True)
        Contract.load(out).model_copy(update=WRONG_SKIPS.get(name, {})).save(out)
    return trials.roll_out(out, "place", 1000, episodes, out.with_suffix(".jsonl"))


def main():
    arguments = trials.parser(__doc__, episodes=50).parse_args()
    trials.demonstrations(arguments.folder, "place", 320)
    names = [*WRONG_OFFSETS, AS_SHIPPED, *WRONG_SKIPS]
    run = partial(measure, arguments.folder, arguments.episodes)
    for name, records in zip(names, trials.in_parallel(arguments.jobs, run, names), strict=True):
        succeeded = trials.successes(records)
        print(name)
        print("  success", trials.success_rate(records), "failures:", trials.failures(records))
        print("  rad/s², RMS", trials.mean([each["rms_acceleration"] for each in succeeded]))
        print("  seconds", trials.mean([each["duration_s"] for each in succeeded]))


if __name__ == "__main__":
    main()
