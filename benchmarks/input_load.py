"""Publishes the load of inputs.py and latency.py, on ur5e_sim's topics.

Arguments: `cameras`, `arm` or `both`; how late images are, in ms. For each image it prints the
topic, the stamp and the time just before it was published.

Stamps lie on a grid of whole milliseconds, so a subscriber can count what it should have had.
"""

import sys
import time
from contextlib import suppress

import numpy as np
import rclpy

from vla_ros.config import load_config
from vla_ros.messages import standard
from vla_ros.nodes.common.subscriptions import message_class

MS = 1_000_000
RATE_HZ = 30
CONFIG = load_config("ur5e_sim")
LEAD, FOLLOWER = (camera.topic for camera in CONFIG.cameras.values())
CAMERAS = {LEAD: 5, FOLLOWER: 16}  # phase, ms
JOINTS, FORCE = CONFIG.joint_states["arm"].topic, CONFIG.force.topic
NAMES, POSITIONS = CONFIG.joints, np.array([*CONFIG.arm.home, 0])
PIXELS = np.random.default_rng(0).integers(0, 256, (480, 640, 3), dtype=np.uint8)
GIVE_UP_S = 600


def force_at(ms):
    """Under a newton, and different for each sample of a run."""
    return ms % 2**20 / 2**20


def arm_at(ms, late_ms):
    yield standard.wrench(FORCE, ms * MS, "tool0", (force_at(ms), 0, 0, 0, 0, 0))
    if ms % 2 == 0:
        yield standard.joint_state(JOINTS, ms * MS, NAMES, POSITIONS, 0 * POSITIONS)


def cameras_at(ms, late_ms):
    for topic, phase in CAMERAS.items():
        if (ms - late_ms - phase) * RATE_HZ % 1000 < RATE_HZ:
            yield standard.rgb_image(topic, (ms - late_ms) * MS, "camera", PIXELS)


def main():
    drivers = {"cameras": [cameras_at], "arm": [arm_at], "both": [arm_at, cameras_at]}[sys.argv[1]]
    late_ms = int(sys.argv[2])
    rclpy.init(signal_handler_options=rclpy.SignalHandlerOptions.NO)
    node, publishers = rclpy.create_node("load"), {}
    start = time.time_ns() // MS
    for ms in range(start, start + 1000 * GIVE_UP_S):
        for message in [each for driver in drivers for each in driver(ms, late_ms)]:
            if message.topic not in publishers:
                depth = 10 if message.topic in CAMERAS else 100
                kind = message_class(message.type)
                publishers[message.topic] = node.create_publisher(kind, message.topic, depth)
            if (early_ns := ms * MS - time.time_ns()) > 0:
                time.sleep(early_ns / 1e9)
            sent_ns = time.time_ns()
            publishers[message.topic].publish(message.data)
            if message.topic in CAMERAS:
                print(message.topic, message.time_ns, sent_ns, flush=True)


if __name__ == "__main__":
    with suppress(KeyboardInterrupt):  # so that it frees its shared memory
        main()
