"""What the success benchmarks share: collect, train, roll out, and give an interval.

Each step leaves its result in the work folder, so a benchmark that is run again goes on from there.
"""

import argparse
import json
import os
import subprocess
import sys
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
from scipy.stats import binomtest, sem, t

from vla_ros.config import load_config
from vla_ros.evaluation.simulated.lockstep import LockStep
from vla_ros.policies.loading import load_for_robot
from vla_ros.sim.cell import STEP_NS
from vla_ros.sim.tasks import stage

_CYCLES_A_SAMPLE = 10


class Watched(LockStep):
    """Also keeps the arm's measured velocities, at 50 Hz."""

    def play(self, instruction):
        self.velocities, self._cycles = [], 0
        return super().play(instruction)

    def tick(self):
        super().tick()
        self._cycles += 1
        if self._cycles % _CYCLES_A_SAMPLE == 0 and self.supervisor.active:
            self.velocities.append(self.robot.cell.velocities[:6])

    def rms_acceleration(self):
        accelerations = np.diff(self.velocities, axis=0) / (_CYCLES_A_SAMPLE * STEP_NS / 1e9)
        return float(np.sqrt(np.square(accelerations).sum(axis=1).mean()))


def parser(description, episodes):
    arguments = argparse.ArgumentParser(description=description)
    arguments.add_argument("--folder", type=Path, default=Path("out/trials"))
    arguments.add_argument("--episodes", type=int, default=episodes, help="for each checkpoint")
    arguments.add_argument("--jobs", type=int, default=len(os.sched_getaffinity(0)))
    return arguments


def in_parallel(jobs, function, *columns):
    """Give each call a core of its own."""
    os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")
    with ProcessPoolExecutor(jobs, get_context("spawn")) as pool:
        return list(pool.map(function, *columns))


def vla_ros(*words):
    command = [sys.executable, "-m", "vla_ros.cli", *map(str, words), "--json"]
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout


def demonstrations(folder, task, episodes, *flags):
    out = folder / f"{task}{episodes}"
    if len(list(out.glob("*/metadata.yaml"))) != episodes:
        vla_ros("collect", "--task", task, "--episodes", episodes, "--out", out, *flags)
    return out


def train(bags, out, *flags):
    """Return the figures of `vla-ros train`."""
    figures = out.with_name(f"{out.name}.json")
    if not figures.exists():
        figures.write_text(vla_ros("train", bags, "--out", out, "--device", "cpu", *flags))
    return json.loads(figures.read_text())


def roll_out(checkpoint, task, seed, episodes, log):
    """Return a record for each of the episodes that `vla-ros rollout` would play."""
    records = list(map(json.loads, log.read_text().splitlines())) if log.exists() else []
    if len(records) < episodes:
        settings = {"simulation.task": task, "simulation.seed": seed, "device": "cpu"}
        config = load_config(overrides={"checkpoint": str(checkpoint), **settings})
        policy = load_for_robot(config)
    for number in range(len(records), episodes):
        scene, instruction = stage(config, number)
        loop = Watched(policy, config, scene)
        outcome = loop.play(instruction)
        records.append({**outcome.model_dump(), "rms_acceleration": loop.rms_acceleration()})
        with log.open("a") as file:
            print(json.dumps(records[-1]), file=file)
    return records[:episodes]


def successes(records):
    return [record for record in records if record["result"] == "success"]


def success_rate(records):
    return share(len(successes(records)), len(records))


def share(count, total):
    """Return the share with Wilson's 95% interval."""
    low, high = binomtest(count, total).proportion_ci(method="wilson")
    return f"{count}/{total} = {count / total:.1%} ({low:.0%} to {high:.0%})"


def mean(values, digits=2):
    """Return the mean with Student's 95% interval."""
    if len(values) < 2:
        return "too few"
    half = t.ppf(0.975, len(values) - 1) * sem(values)
    return f"{np.mean(values):.{digits}f} ± {half:.{digits}f}"


def paired_gain(records, baseline):
    """Return how many points more succeeded than in `baseline`, which met the same layouts."""
    won, also = ([each["result"] == "success" for each in rows] for rows in (records, baseline))
    return mean(100 * np.subtract(won, also, dtype=float), digits=0)


def failures(records):
    counts = Counter(record["result"] for record in records if record["result"] != "success")
    return ", ".join(f"{name} {count}" for name, count in counts.most_common()) or "none"
