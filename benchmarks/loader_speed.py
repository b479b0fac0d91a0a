"""FrameSkipDataset against LeRobotDataset: the same videos, frames and core, taking turns.

Both serve 2 frames of each camera, 3 apart, their states, and 16 actions, in a random order.
Then the loader's memory is measured on one copy of a dataset, and on ten.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import numpy as np
from scipy import stats

from vla_ros.recordings.datasets import open_dataset
from vla_ros.recordings.lerobot_writer import DatasetWriter, Row

SIDE, EPISODES, ROWS = 96, 4, 150
REPEATS, TURN_S = 5, 0.4


@contextmanager
def server(python: str, scratch: Path) -> Iterator:
    """Yield a function that asks a new process, on one core, for something."""
    script, core = Path(__file__).with_name("loader_speed_server.py"), min(os.sched_getaffinity(0))
    local = {"HF_HUB_OFFLINE": "1", "HF_HOME": str(scratch / "hub"), "OMP_NUM_THREADS": "1"}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([python, script, str(core)], env=os.environ | local, **pipes) as process:

        def ask(verb: str, **arguments):
            print(json.dumps([verb, arguments], default=str), file=process.stdin, flush=True)
            return json.loads(process.stdout.readline() or sys.exit(f"{python} failed: see above."))

        yield ask


def write_small_dataset(folder: Path) -> Path:
    """Two cameras that pan over a texture, stored at the size served: LeRobot's easiest case."""
    rng, joints = np.random.default_rng(0), [f"joint_{number}" for number in range(7)]
    writer = DatasetWriter(folder, 30, {"observation.state": joints, "action": joints})
    for _ in range(EPISODES):
        texture = cv2.resize(rng.integers(0, 256, (24, 32, 3), np.uint8), (SIDE + ROWS, 2 * SIDE))
        path = rng.normal(0, 0.01, (ROWS + 1, 7)).cumsum(axis=0).astype(np.float32)
        rows = []
        for row in range(ROWS):
            scene, wrist = np.vsplit(texture[:, row : row + SIDE].copy(), 2)
            images = {"observation.images.scene": scene, "observation.images.wrist": wrist}
            rows.append(
                Row("go", images, {"observation.state": path[row], "action": path[row + 1]})
            )
        writer.add_episode(rows, {})
    writer.finish()
    return folder


def interval(values: list[float]) -> str:
    """Return the geometric mean with its 95% interval."""
    logs = np.log(values)
    half = stats.t.ppf(0.975, len(logs) - 1) * stats.sem(logs)
    mean, low, high = np.exp(logs.mean() + np.array([0, -half, half]))
    return f"{mean:.0f} ({low:.0f} to {high:.0f})"


def pixel_difference(ours, theirs, scratch: Path) -> float:
    """Check that both serve the same sample, and return the mean difference of its pixels."""
    for ask, name in ((ours, "ours.npz"), (theirs, "theirs.npz")):
        ask("save", path=scratch / name, index=20)
    with np.load(scratch / "ours.npz") as a, np.load(scratch / "theirs.npz") as b:
        state, actions, *images = (np.abs(a[k] - b[k].astype(float)).mean() for k in a.files)
    assert state == actions == 0, "the loaders serve different rows"
    return max(images)


def compare(ours, theirs, path: Path, size: tuple[int, int], scratch: Path) -> None:
    built = ours("ours", paths=[path], size=size, cache=scratch / "cache")
    trials = {}
    for backend in ("torchcodec", "pyav"):
        theirs("lerobot", path=path, size=size, backend=backend)
        trials[backend] = [theirs("serve", seed=0, seconds=TURN_S) for _ in range(2)][-1]["cpu"]
    other = theirs("lerobot", path=path, size=size, backend=max(trials, key=trials.get))
    assert other["samples"] == built["samples"]
    difference = pixel_difference(ours, theirs, scratch)
    # The first turn warms both up.
    _, *turns = (
        [ask("serve", seed=seed, seconds=TURN_S) for ask in (ours, theirs)]
        for seed in range(REPEATS + 1)
    )
    cache_mb = sum(file.stat().st_size for file in (scratch / "cache").iterdir()) / 1e6
    shutil.rmtree(scratch / "cache")
    print(
        f"\n{path.name}, {built['samples']} samples served at {size[0]}x{size[1]}. The cache took "
        f"{built['cpu_s']:.1f} CPU s and {cache_mb:.0f} MB. Pixels differ by {difference:.2f}. "
        f"Trials: {', '.join(f'{backend} {rate:.0f}' for backend, rate in trials.items())}."
    )
    for clock in ("cpu", "wall"):
        a, b = (np.array([turn[side][clock] for turn in turns]) for side in (0, 1))
        print(
            f"  Samples a {clock} second: {built['name']} {interval(a)}; {other['name']} "
            f"{interval(b)}; times as many: {interval(a / b)}",
            flush=True,
        )


def memory(small: Path, scratch: Path) -> None:
    """Each process builds its cache, and then serves every sample."""
    print()
    for copies in (1, 10):
        paths = [shutil.copytree(small, scratch / f"{copies}/{n}") for n in range(copies)]
        with server(sys.executable, scratch) as ask:
            built = ask("ours", paths=paths, size=(SIDE, SIDE), cache=scratch / "cache")
            served = ask("serve", seed=0, seconds=None)
        print(f"Peak memory with {built['samples']} samples: {served['peak_mb']:.1f} MB")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("python", help="an interpreter that has lerobot[dataset] and torchcodec")
    parser.add_argument("--dataset", type=Path, help="a LeRobot v3.0 video dataset to measure too")
    options = parser.parse_args()
    with TemporaryDirectory() as folder:
        scratch = Path(folder)
        small = write_small_dataset(scratch / "synthetic")
        cases = [(small, (SIDE, SIDE))]
        if options.dataset:
            full_size = next(iter(open_dataset(options.dataset).cameras.values()))
            cases += [(options.dataset, size) for size in ((SIDE, SIDE), full_size)]
        with server(sys.executable, scratch) as ours, server(options.python, scratch) as theirs:
            for path, size in cases:
                compare(ours, theirs, path, size, scratch)
        memory(small, scratch)
