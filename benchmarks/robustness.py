"""Success of the shipped policy in `vla-ros rollout`, beside the plain case, as things change.

python benchmarks/robustness.py [--episodes 200]
"""

import argparse
import json
import os
import subprocess
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

# None of these verbs occurs in vla_ros.sim.tasks.pick's demonstration phrasings.
UNSEEN_PHRASINGS = [
    "fetch the {color} brick",
    "could you hand me the {color} piece?",
    "seize the {color} item",
    "Bring the {color} thing up off the surface.",
    "I need the {color} toy",
    "snatch the cube coloured {color}",
    "collect that {color} square",
    "hoist the {color} die into the air",
]
# Each condition's episodes are shared out among its runs.
CONDITIONS = {
    "plain": [[]],
    "unseen phrasings": [["--instruction", text] for text in UNSEEN_PHRASINGS],
    "light 0.4": [["--light", "0.4"]],
    "light 1.5": [["--light", "1.5"]],
    "delay 250 ms": [["--delay-ms", "250"]],
    "force withheld": [["--without", "force"]],
    "no colour named (control)": [["--instruction", "pick up the block"]],
}


def measure(name, episodes, seed):
    runs, total = CONDITIONS[name], Counter()
    for index, options in enumerate(runs):
        command = [sys.executable, "-m", "vla_ros.cli", "rollout", "--json", *options]
        command += ["--episodes", str(episodes // len(runs)), "--seed", str(seed + index)]
        environment = {**os.environ, "OMP_NUM_THREADS": "1"}
        done = subprocess.run(command, env=environment, capture_output=True, check=True)
        total.update(json.loads(done.stdout))
    return (
        f"{name:<28}{total['successes']:>4}/{total['episodes']}"
        f"   wrong block {total['wrong_object']}   faults {total['faults']}"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--episodes", type=int, default=200)
    parser.add_argument("--seed", type=int, default=100)
    arguments = parser.parse_args()
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        for line in pool.map(lambda n: measure(n, arguments.episodes, arguments.seed), CONDITIONS):
            print(line, flush=True)


if __name__ == "__main__":
    main()
