"""The learned wipe policy on ros2_control's admittance controller, and on stiff control.

    python benchmarks/real_wipes.py [--episodes 15] [--real-time-factor 0.5]

Both meet the same layouts, through the real nodes and the real trajectory controller, on simulated
time. The force is the simulator's own, without the sensor's bias and noise, and includes the
braking after a fault. Exits with 1 if the arm that yields has a fault.
"""

import argparse
import sys
from collections import Counter
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1] / "test"))

from real_controller.wipes import wiping

from vla_ros.launching.isolation import claim_domain, isolate_this_process


def run(name, stiff, episodes, real_time_factor):
    """Print the figures, and return how many faults there were."""
    with wiping(episodes, stiff, real_time_factor) as onlooker:
        outcomes = onlooker.outcomes_to_the_end(episodes)
    for outcome in outcomes:
        print(f"  {outcome}; peak {outcome.peak_force_n:.1f} N")
    for state, count in Counter(s for s in onlooker.states if s.startswith("holding")).items():
        print(f"  {count} times {state}")
    results = Counter(outcome.result for outcome in outcomes)
    peaks_n = [outcome.peak_force_n for outcome in outcomes]
    print(
        f"{name}: {results['success']} of {episodes} succeeded, with {results['fault']} faults. An "
        f"attempt's peak force: median {np.median(peaks_n):.0f} N, at most {max(peaks_n):.0f} N.",
        flush=True,
    )
    return results["fault"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--episodes", type=int, default=15)
    parser.add_argument("--real-time-factor", type=float, default=0.5)
    arguments = parser.parse_args()
    isolate_this_process(claim_domain())
    faults = run("admittance_controller", False, arguments.episodes, arguments.real_time_factor)
    run("stiff", True, arguments.episodes, arguments.real_time_factor)
    sys.exit(1 if faults else 0)


if __name__ == "__main__":
    main()
