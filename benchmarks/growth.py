"""How the input side's time and memory grow with ten times the pixels, and ten times the history.

    python benchmarks/growth.py [--seconds 12]

The load of inputs.py goes, serialised and in simulated time, through the readers and the timeline
into observations of the shipped contract. Each case has a process of its own. Time is CPU time, and
includes a copy of each frame, as DDS would make. Memory is the rise of the peak over the run.
Exits with 1 if either grows over 15 times. eval_speed.py does the same for ten times the bag.
"""

import argparse
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import cv2
import numpy as np
from input_load import CAMERAS, CONFIG, MS, RATE_HZ, arm_at

from vla_ros.contract import SHIPPED_CHECKPOINTS, Contract
from vla_ros.messages import standard
from vla_ros.messages.inputs import IMAGE, timeline_inputs
from vla_ros.timeline import Timeline

CASES = {
    "640x480, 2 slots": (640, 480, 2),
    "2024x1518, 2 slots": (2024, 1518, 2),
    "640x480, 20 slots": (640, 480, 20),
}
MOST_GROWTH = 15


def status_mb(key):
    status = dict(line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines())
    return int(status[key].split()[0]) / 1024


def measure(width, height, history, seconds):
    """Return the milliseconds for a second of input once the history is full, and the MB."""
    cv2.setNumThreads(1)
    contract = Contract.load(SHIPPED_CHECKPOINTS / "pick").model_copy(update={"history": history})
    timeline = Timeline(contract, CONFIG)
    inputs = timeline_inputs(timeline)
    pixels = np.random.default_rng(0).integers(256, size=(height, width, 3), dtype=np.uint8)
    after_stamp = memoryview(standard.rgb_image("", 0, "camera", pixels).data)[12:]
    arm = [list(arm_at(ms, 0)) for ms in range(1000 * seconds)]
    before_mb, marks, decisions = status_mb("VmRSS"), [], 0
    for ms, messages in enumerate(arm):
        if ms % 1000 == 0:
            marks.append(time.process_time())
        for message in messages:
            inputs[message.topic][message.type](message.data, ms * MS)
        for topic, phase in CAMERAS.items():
            if (ms - phase) * RATE_HZ % 1000 < RATE_HZ:
                inputs[topic][IMAGE](messages[0].data[:12] + after_stamp, ms * MS)
                for snapshot in timeline.advance(ms * MS):
                    snapshot.observation()
                    decisions += 1
    if decisions < seconds * 1e9 / contract.decision_period_ns - 2:
        raise RuntimeError(f"Only {decisions} decisions: {timeline.refusals}")
    return 1e3 * np.median(np.diff(marks)[seconds // 2 :]), status_mb("VmHWM") - before_mb


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=int, default=12)
    seconds, figures = parser.parse_args().seconds, []
    for label, case in CASES.items():
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:
            figures.append(pool.submit(measure, *case, seconds).result())
        (ms, mb), (time_grew, memory_grew) = figures[-1], np.divide(figures[-1], figures[0])
        print(f"{label:<20}{ms:5.0f} ms/s (x{time_grew:.1f}){mb:6.0f} MB (x{memory_grew:.1f})")
    sys.exit(bool(np.divide(figures, figures[0]).max() > MOST_GROWTH))


if __name__ == "__main__":
    main()
