"""Picks by the scripted expert when it speaks Bridge's and LIBERO's actions. No model is involved.

python benchmarks/cartesian.py [--episodes 50]
"""

import argparse
import sys
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1] / "test"))

from vla_ros.config import load_config
from vla_ros.policies.presets import PRESETS
from vla_ros.sim.judging import tally

from support.cartesian_expert import CartesianExpert


def measure(style, episodes, seed):
    config = load_config(overrides={"simulation.seed": seed})
    outcomes, misses = [], []
    for episode in range(episodes):
        expert = CartesianExpert(style, PRESETS[style].contract, config, episode)
        outcomes.append(expert.play())
        misses += expert.misses
    total, durations = tally(outcomes), [outcome.duration_s for outcome in outcomes]
    miss_m, miss_rad = np.max(misses, axis=0)
    return (
        f"{style:<8}{total['successes']:>3}/{episodes}   wrong block {total['wrong_object']}"
        f"   faults {total['faults']}   rejected {total['rejected_trajectories']}"
        f"   median {np.median(durations):.1f} s   longest {max(durations):.1f} s"
        f"   worst miss {1e3 * miss_m:.1f} mm, {miss_rad:.3f} rad"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--episodes", type=int, default=50)
    parser.add_argument("--seed", type=int, default=100)
    arguments = parser.parse_args()
    for style in ("bridge", "libero"):
        print(measure(style, arguments.episodes, arguments.seed), flush=True)


if __name__ == "__main__":
    main()
