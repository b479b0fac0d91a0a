"""Speed and memory of `vla-ros eval` without a model, beside only reading the bag.

    python benchmarks/eval_speed.py [--seconds 20] [--folder DIR]

The bags hold two 640x480 rgb8 cameras at 30 Hz, joints at 500 Hz, a wrench at 1 kHz and commands
at 30 Hz. The second is ten times as long as the first. The policy has the shipped contract, and
answers with a fixed sweep, so that motion has real work.
"""

import argparse
import heapq
import json
import subprocess
import sys
import time
from operator import attrgetter
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from rosbags import rosbag2

import vla_ros
from vla_ros import Contract, Policy
from vla_ros.config import load_config
from vla_ros.evaluation.metrics import figures
from vla_ros.evaluation.offline import Conditions, evaluate_bag
from vla_ros.messages import standard
from vla_ros.messages.trajectory import Trajectory

CONFIG = load_config()
START_NS = 1_700_000_000 * 10**9


class Sweep(Policy):
    contract = Contract.load(Path(vla_ros.__file__).parent / "checkpoints" / "pick")

    def predict(self, observation):
        return np.outer(np.arange(1, 9), np.full(7, 0.02 * np.cos(observation.stamp_ns / 1e9)))


def messages(seconds):
    rng = np.random.default_rng(0)
    pixels = rng.integers(256, size=(480, 640, 3), dtype=np.uint8)

    def pose(now):
        return 0.2 * np.sin((now - START_NS) / 1e9 + np.arange(7))

    def command(now):
        row = Trajectory(0, CONFIG.arm.joints, np.array([33_333_333]), pose(now)[None, :6])
        return standard.joint_trajectory(CONFIG.arm.command_topic, now, row)

    def every(hz, make, phase_ns=0):
        return map(make, range(START_NS + phase_ns, START_NS + seconds * 10**9, 10**9 // hz))

    scene, wrist = (camera.topic for camera in CONFIG.cameras.values())
    return heapq.merge(
        every(30, lambda now: standard.rgb_image(scene, now, "scene", pixels)),
        every(30, lambda now: standard.rgb_image(wrist, now, "wrist", pixels), 11_000_000),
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


def measure(job, path):
    started = time.perf_counter()
    if job == "eval":
        count = figures([evaluate_bag(path, Sweep(), CONFIG, Conditions("go"))], CONFIG).decisions
    else:
        with rosbag2.Reader(path) as reader:
            count = sum(1 for _ in reader.messages())
    elapsed = time.perf_counter() - started
    status = dict(line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines())
    print(json.dumps([elapsed, int(status["VmHWM"].split()[0]) / 1024, count]))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=int, default=20, help="of the shorter bag")
    parser.add_argument("--folder", help="with 0.6 GB of room for each of --seconds")
    parser.add_argument("--measure", nargs=2, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.measure:
        return measure(arguments.measure[0], Path(arguments.measure[1]))
    for seconds in (arguments.seconds, 10 * arguments.seconds):
        with TemporaryDirectory(dir=arguments.folder) as folder:
            write(Path(folder, "bag"), seconds)
            for job, label, unit in (
                ("read", "rosbags, reading", "messages"),
                ("eval", "eval", "decisions"),
            ):
                command = [sys.executable, __file__, "--measure", job, f"{folder}/bag"]
                elapsed, peak_mb, count = json.loads(subprocess.check_output(command))
                print(
                    f"{seconds:>4} s bag, {label:<17}{seconds / elapsed:6.1f} times real time,"
                    f" peak {peak_mb:4.0f} MB, {count} {unit}",
                    flush=True,
                )


if __name__ == "__main__":
    main()
