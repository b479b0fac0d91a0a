"""Speed and memory of `vla-ros eval` without a model, beside only reading the bag.

    python benchmarks/eval_speed.py [--seconds 20] [--folder DIR]

The bags hold two 640x480 rgb8 cameras at 30 Hz, joints at 500 Hz, a wrench at 1 kHz and commands
at 30 Hz. The second is ten times as long as the first. The policy has the shipped contract, and
answers with a fixed sweep about the arm's home, so that motion and its workspace check have real
work. Each figure is from the median of three runs. The exit status is 1 if motion did not run
throughout, if any run misses the speed, or if memory grows too much.
"""

import argparse
import heapq
import json
import os
import subprocess
import sys
import time
from itertools import cycle
from operator import attrgetter
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from rosbags import rosbag2

from vla_ros import Contract, Policy
from vla_ros.config import load_config
from vla_ros.contract import SHIPPED_CHECKPOINTS
from vla_ros.evaluation.metrics import figures
from vla_ros.evaluation.offline import Conditions, evaluate_bag
from vla_ros.messages import standard
from vla_ros.messages.trajectory import Trajectory

CONFIG = load_config()
START_NS = 1_700_000_000 * 10**9
LEAST_SPEED, MOST_GROWTH = 10, 0.2
RUNS = 3


class Sweep(Policy):
    contract = Contract.load(SHIPPED_CHECKPOINTS / "pick")

    def predict(self, observation):
        phases = (observation.stamp_ns - START_NS) / 1e9 + np.arange(7)
        return np.outer(np.arange(1, 9), 0.02 * np.cos(phases))


def messages(seconds):
    rng = np.random.default_rng(0)
    # Several, or the camera would be taken for frozen.
    pictures = cycle(rng.integers(256, size=(7, 480, 640, 3), dtype=np.uint8))

    def pose(now):
        sweep = np.sin((now - START_NS) / 1e9 + np.arange(7))
        return np.append(CONFIG.arm.home + 0.15 * sweep[:6], 0.02 + 0.02 * sweep[6])

    def command(now):
        row = Trajectory(0, CONFIG.arm.joints, np.array([33_333_333]), pose(now)[None, :6])
        return standard.joint_trajectory(CONFIG.arm.command_topic, now, row)

    def every(hz, make, phase_ns=0):
        return map(make, range(START_NS + phase_ns, START_NS + seconds * 10**9, 10**9 // hz))

    scene, wrist = (camera.topic for camera in CONFIG.cameras.values())
    return heapq.merge(
        every(30, lambda now: standard.rgb_image(scene, now, "scene", next(pictures))),
        every(30, lambda now: standard.rgb_image(wrist, now, "wrist", next(pictures)), 11_000_000),
        every(
            500, lambda now: standard.joint_state("/joint_states", now, CONFIG.joints, pose(now))
        ),
        every(1000, lambda now: standard.wrench(CONFIG.force.topic, now, "tool0", rng.random(6))),
        every(30, command),
        key=attrgetter("time_ns"),
    )


def write(path, seconds):
    """As `ros2 bag record` writes by default: MCAP without compression."""
    with rosbag2.Writer(path, version=8, storage_plugin=rosbag2.StoragePlugin.MCAP) as writer:
        known = {}
        for message in messages(seconds):
            if message.topic not in known:
                known[message.topic] = writer.add_connection(
                    message.topic, message.type, typestore=standard.typestore()
                )
            writer.write(known[message.topic], message.time_ns, message.data)


def evaluate(path):
    """Return the number of decisions. Motion that has stopped costs little, so that is an error."""
    result = evaluate_bag(path, Sweep(), CONFIG, Conditions("go"))
    run, commanded = figures([result], CONFIG), result.trace.commanded[result.trace.time_s > 1, :6]
    moving = (np.abs(np.diff(commanded, axis=0)).max(axis=1) > 1e-4).all()
    if not moving or run.stops or result.warnings:
        sys.exit(f"Motion did not run throughout: {result.states[:9]} {run.lost} {result.warnings}")
    return run.decisions


def measure(job, path):
    started, started_cpu = time.perf_counter(), time.process_time()
    if job == "eval":
        count = evaluate(path)
    else:
        with rosbag2.Reader(path) as reader:
            count = sum(1 for _ in reader.messages())
    elapsed, cpu = time.perf_counter() - started, time.process_time() - started_cpu
    status = dict(line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines())
    print(json.dumps([elapsed, cpu, int(status["VmHWM"].split()[0]) / 1024, count]))


def measure_apart(job, path):
    command = [sys.executable, __file__, "--measure", job, path]
    child = subprocess.run(command, stdout=subprocess.PIPE, check=False)
    if child.returncode:
        sys.exit(1)
    return json.loads(child.stdout)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=int, default=20, help="of the shorter bag")
    parser.add_argument("--folder", help="with 0.6 GB of room for each of --seconds")
    parser.add_argument("--measure", nargs=2, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.measure:
        return measure(arguments.measure[0], Path(arguments.measure[1]))
    speeds, peaks_mb = [], []
    for seconds in (arguments.seconds, 10 * arguments.seconds):
        with TemporaryDirectory(dir=arguments.folder) as folder:
            write(Path(folder, "bag"), seconds)
            os.sync()  # or the kernel would still be writing it during the runs
            for job, label, unit in (
                ("read", "rosbags, reading", "messages"),
                ("eval", "eval", "decisions"),
            ):
                runs = sorted(measure_apart(job, f"{folder}/bag") for _ in range(RUNS))
                elapsed, cpu, peak_mb, count = runs[RUNS // 2]
                print(
                    f"{seconds:>4} s bag, {label:<17}{seconds / elapsed:6.1f} times real time"
                    f" ({seconds / cpu:.1f} by CPU time), peak {peak_mb:4.0f} MB, {count} {unit};"
                    f" slowest run {seconds / runs[-1][0]:.1f}",
                    flush=True,
                )
        speeds.append(seconds / runs[-1][0])
        peaks_mb.append(peak_mb)
    growth = peaks_mb[1] / peaks_mb[0] - 1
    print(f"The longer bag takes {growth:+.1%} memory.")
    if min(speeds) < LEAST_SPEED or abs(growth) > MOST_GROWTH:
        sys.exit(f"Missed: {LEAST_SPEED} times real time, with memory within {MOST_GROWTH:.0%}.")
    return None


if __name__ == "__main__":
    main()
