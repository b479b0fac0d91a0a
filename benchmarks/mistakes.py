"""What it costs on `place` to deploy with the wrong skip, or to train with actions a frame off.

python benchmarks/mistakes.py [--episodes 40] [--folder out/trials]
"""

import shutil
from functools import partial

import trials

from vla_ros import Contract

# A config that contradicts the contract is refused, so the contract itself is falsified.
WRONG_SKIPS = {
    "history_skip 1 for 3": {"history_skip": 1},
    "action_skip 1 for 2": {"action_skip": 1},
    "action_skip 4 for 2": {"action_skip": 4},
}
RIGHT = "right"
OFFSETS = {RIGHT: 0, "actions from a frame later": 1, "actions from a frame earlier": -1}
RECIPE = ("--image-size", 64, "--batch-size", 32, "--steps", 3000, "--validation", 40)
RECIPE += ("--sample-skip", 1)


def checkpoint(folder, name):
    return folder / ("place_" + name.replace(" ", "_"))


def measure(folder, bags, episodes, name):
    out = checkpoint(folder, name)
    if name in OFFSETS:
        trials.train(bags, out, *RECIPE, f"--action-offset={OFFSETS[name]}")
    else:
        shutil.copytree(checkpoint(folder, RIGHT), out, dirs_exist_ok=True)
        Contract.load(out).model_copy(update=WRONG_SKIPS[name]).save(out)
    return trials.roll_out(out, "place", 1000, episodes, out.with_suffix(".jsonl"))


def main():
    arguments = trials.parser(__doc__, episodes=40).parse_args()
    bags = trials.demonstrations(arguments.folder, "place", 320)
    run = partial(measure, arguments.folder, bags, arguments.episodes)
    results = {}
    for names in (OFFSETS, WRONG_SKIPS):
        results |= zip(names, trials.in_parallel(arguments.jobs, run, names), strict=True)
    for name, records in results.items():
        succeeded = trials.successes(records)
        print(name)
        print("  success", trials.success_rate(records), "failures:", trials.failures(records))
        print("  points above the right one", trials.paired_gain(records, results[RIGHT]))
        print("  rad/s², RMS", trials.mean([each["rms_acceleration"] for each in succeeded]))
        print("  seconds", trials.mean([each["duration_s"] for each in succeeded]))


if __name__ == "__main__":
    main()
