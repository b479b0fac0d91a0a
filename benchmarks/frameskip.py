"""What each FrameSkip strategy is worth on `place`, at an equal and small training budget.

python benchmarks/frameskip.py [--episodes 40] [--folder out/trials]
"""

from functools import partial
from itertools import product

import numpy as np
import trials

DEMONSTRATIONS, VALIDATION, STEPS, SEEDS = 320, 40, 1200, (0, 1, 2)
FIXED = ("--image-size", 64, "--batch-size", 32, "--decision-skip", 2, "--action-skip", 2)
# K_h, K_s, and the share that importance sampling keeps
CONDITIONS = {
    "dense": (1, 1, 1),
    "K_h=3": (3, 1, 1),
    "K_h=3, K_s=2": (3, 2, 1),
    "K_h=3, K_s=5": (3, 5, 1),
    "K_h=3, importance 20%": (3, 1, 0.2),
}


def measure(folder, bags, episodes, run):
    seed, name = run
    history_skip, sample_skip, keep = CONDITIONS[name]
    out = folder / f"place_h{history_skip}_s{sample_skip}_keep{100 * keep:.0f}_seed{seed}"
    flags = ("--history-skip", history_skip, "--sample-skip", sample_skip, "--keep", keep)
    budget = ("--steps", STEPS, "--validation", VALIDATION, "--seed", seed)
    figures = trials.train(bags, out, *FIXED, *flags, *budget)
    # The conditions of one seed meet the same layouts.
    return figures, trials.roll_out(out, "place", 2000 + seed, episodes, out.with_suffix(".jsonl"))


def main():
    arguments = trials.parser(__doc__, episodes=40).parse_args()
    bags = trials.demonstrations(arguments.folder, "place", DEMONSTRATIONS)
    runs = list(product(SEEDS, CONDITIONS))
    run = partial(measure, arguments.folder, bags, arguments.episodes)
    results = dict(zip(runs, trials.in_parallel(arguments.jobs, run, runs), strict=True))
    dense = [record for seed in SEEDS for record in results[seed, "dense"][1]]
    for name in CONDITIONS:
        figures, by_seed = zip(*(results[seed, name] for seed in SEEDS), strict=True)
        records = [record for each in by_seed for record in each]
        succeeded = trials.successes(records)
        print(name)
        print("  success", trials.success_rate(records), "failures:", trials.failures(records))
        print("  by seed", [len(trials.successes(each)) for each in by_seed])
        print("  points above dense", trials.paired_gain(records, dense))
        print("  rad/s², RMS", trials.mean([each["rms_acceleration"] for each in succeeded]))
        print("  seconds", trials.mean([each["duration_s"] for each in succeeded]))
        print("  samples/s", sorted(round(each["samples_per_s"]) for each in figures))
        print("  validation loss", np.round([each["validation_loss"] for each in figures], 3))


if __name__ == "__main__":
    main()
