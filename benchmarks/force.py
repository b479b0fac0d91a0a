"""What force windows are worth on `press`, beside one sample a frame and no force.

python benchmarks/force.py [--episodes 100] [--folder out/trials]
"""

from functools import partial

import trials

DEMONSTRATIONS, STEPS, LAYOUTS_SEED = 300, 3000, 1000
SAMPLING = ("--history", 2, "--history-skip", 3, "--decision-skip", 2, "--action-skip", 2)
CONDITIONS = {"windows": "force windows", "last": "one sample a frame", "none": "no force"}


def measure(folder, bags, episodes, force):
    out = folder / f"press_{force}"
    flags = ("--steps", STEPS, "--validation", 20, "--sample-skip", 1, "--force", force)
    trials.train(
        bags, out, "--image-size", 48, "--batch-size", 32, "--chunk-length", 4, *SAMPLING, *flags
    )
    return trials.roll_out(out, "press", LAYOUTS_SEED, episodes, out.with_suffix(".jsonl"))


def main():
    arguments = trials.parser(__doc__, episodes=100).parse_args()
    bags = trials.demonstrations(arguments.folder, "press", DEMONSTRATIONS)
    run = partial(measure, arguments.folder, bags, arguments.episodes)
    results = trials.in_parallel(arguments.jobs, run, CONDITIONS)
    for name, records in zip(CONDITIONS.values(), results, strict=True):
        print(name)
        print("  success", trials.success_rate(records), "failures:", trials.failures(records))
        print("  points by which windows lead", trials.paired_gain(results[0], records))


if __name__ == "__main__":
    main()
