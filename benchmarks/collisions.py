"""Policies that aim at the arm itself, its twin, the floor and obstacles, judged by MuJoCo.

python benchmarks/collisions.py [--count 10000] [--seed 0] [--unchecked] [--log FILE]

Exits with 1 on any collision. Scenario i has the seed --seed + i, so `--count 1 --seed N` repeats
one. --unchecked plays them with collision checking off, each until its first contact. --log adds
each verdict to a file as a line of JSON, and does not play again the seeds that it has already.
test/campaign/collisions describes the scenarios.
"""

import argparse
import gc
import json
import os
import sys
import time
from dataclasses import asdict
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "test"))

from campaign.collisions.run import Verdict, failure, summary, verdicts_of


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=10_000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--unchecked", action="store_true")
    parser.add_argument("--log", type=Path, default=Path(os.devnull))
    arguments = parser.parse_args()
    if arguments.count < 1 or arguments.seed < 0:
        parser.error("expected at least one scenario, and no negative seed")

    seeds = range(arguments.seed, arguments.seed + arguments.count)
    with arguments.log.open("a+", buffering=1) as log:
        log.seek(0)
        logged = (Verdict(**json.loads(line)) for line in log)
        verdicts = {verdict.seed: verdict for verdict in logged if verdict.seed in seeds}
        left = [seed for seed in seeds if seed not in verdicts]
        gc.freeze()  # little becomes garbage before its scenario ends, so look for it seldom
        gc.set_threshold(100_000, 1, 1)
        started = time.process_time()
        for verdict in verdicts_of(left, checking=not arguments.unchecked):
            verdicts[verdict.seed] = verdict
            print(json.dumps(asdict(verdict)), file=log)
            if verdict.error or (verdict.collisions and not arguments.unchecked):
                print(failure(verdict), flush=True)
    print(*summary(list(verdicts.values())), sep="\n")
    print(f"{len(left)} played now, in {time.process_time() - started:.0f} s of CPU")
    return int(not arguments.unchecked and any(map(failure, verdicts.values())))


if __name__ == "__main__":
    sys.exit(main())
