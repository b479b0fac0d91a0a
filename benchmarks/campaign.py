"""Seeded fault and benign scenarios in simulated time. Exits with 1 on any violation.

python benchmarks/campaign.py [--faults 1000] [--benign 200] [--seed 0] [--jobs 1] [--real]

Scenario i has the seed --seed + i, so `--faults 1 --benign 0 --seed N` repeats one. With
--real, every scenario runs on the installed joint_trajectory_controller, which must be Jazzy's.
"""

import argparse
import gc
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "test"))

from campaign import real_controller
from campaign.run import failures, judge, summary


def collect_garbage_seldom():
    """A scenario keeps nearly all that it makes until its end, so searching that is wasted."""
    gc.freeze()
    gc.set_threshold(300_000, 1, 1)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--faults", type=int, default=1000)
    parser.add_argument("--benign", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--real", action="store_true")
    arguments = parser.parse_args()
    faults, benign, first = arguments.faults, arguments.benign, arguments.seed
    if min(faults, benign, first) < 0 or faults + benign == 0 or arguments.jobs < 1:
        parser.error("expected no negative number, at least one scenario and at least one job")

    if arguments.real:
        if not real_controller.is_installed():
            parser.error("--real needs ros2_controllers; source a distribution that has it")
        real_controller.program()

    play = partial(judge, real_controller=arguments.real)
    seeds = [*range(first, first + faults), *range(first, first + benign)]
    started, verdicts = time.monotonic(), []
    with ProcessPoolExecutor(arguments.jobs, initializer=collect_garbage_seldom) as pool:
        for verdict in pool.map(play, seeds, [False] * faults + [True] * benign, chunksize=4):
            verdicts.append(verdict)
            if len(verdicts) % 500 == 0:
                print(f"{len(verdicts)} played", file=sys.stderr, flush=True)
            for failure in failures([verdict]):
                print(failure, flush=True)
    print(*summary(verdicts), f"\n{time.monotonic() - started:.0f} s", sep="\n")
    return int(any(verdict.violations for verdict in verdicts))


if __name__ == "__main__":
    sys.exit(main())
