"""Publishes the load of inputs.py.

Arguments: `cameras`, `arm` or `both`; how late images are, in ms.

Stamps lie on a grid of whole milliseconds, so a subscriber can count what it should have had.
"""

import sys
import time

import numpy as np
import rclpy

from vla_ros.messages import standard
from vla_ros.nodes.subscriptions import message_class

MS = 1_000_000
RATE_HZ = 30
CAMERAS = {"/scene/image_raw": 5, "/wrist/image_raw": 16}  # phase, ms
JOINTS = "/joint_states"
FORCE = "/force_torque_sensor_broadcaster/wrench"
NAMES = [f"joint_{number}" for number in range(7)]
PIXELS = np.random.default_rng(0).integers(0, 256, (480, 640, 3), dtype=np.uint8)
GIVE_UP_S = 600


def arm_at(ms, late_ms):
    yield standard.wrench(FORCE, ms * MS, "tool0", (float(ms), 0, 0, 0, 0, 0))
    if ms % 2 == 0:
        yield standard.joint_state(JOINTS, ms * MS, NAMES, np.zeros(7), np.zeros(7))


def cameras_at(ms, late_ms):
    for topic, phase in CAMERAS.items():
        if (ms - late_ms - phase) * RATE_HZ % 1000 < RATE_HZ:
            yield standard.rgb_image(topic, (ms - late_ms) * MS, "camera", PIXELS)


def main():
    drivers = {"cameras": [cameras_at], "arm": [arm_at], "both": [arm_at, cameras_at]}[sys.argv[1]]
    late_ms = int(sys.argv[2])
    rclpy.init()
    node, publishers = rclpy.create_node("load"), {}
    start = time.time_ns() // MS
    for ms in range(start, start + 1000 * GIVE_UP_S):
        time.sleep(max(ms * MS - time.time_ns(), 0) / 1e9)
        for message in (each for driver in drivers for each in driver(ms, late_ms)):
            if message.topic not in publishers:
                kind, depth = (
                    message_class(message.type),
                    10 if message.topic in CAMERAS else 100,
                )
                publishers[message.topic] = node.create_publisher(kind, message.topic, depth)
            publishers[message.topic].publish(message.data)


if __name__ == "__main__":
    main()
