"""A best-effort camera at 30 Hz, in a process of its own so as to have its own DDS profile."""

import signal
import sys
import time
from contextlib import contextmanager, suppress
from itertools import count

import numpy as np
import rclpy
from rclpy.qos import qos_profile_sensor_data
from rclpy.signals import SignalHandlerOptions
from sensor_msgs.msg import Image

from vla_ros.diagnostics.timing import PROFILE
from vla_ros.launching.description import Description, node_environment
from vla_ros.launching.processes import running
from vla_ros.messages import standard
from vla_ros.parameter_file import find_config

TOPIC = "/lead"


@contextmanager
def camera_driver(width, height, with_profile):
    environment = node_environment()
    if with_profile:
        profile = str(find_config("ur5e_sim").with_name(PROFILE))
        environment |= {f"{n}_DEFAULT_PROFILES_FILE": profile for n in ("FASTDDS", "FASTRTPS")}
    command = [sys.executable, __file__, str(width), str(height)]
    with running(Description({"camera": command}, environment, None)) as processes:
        yield processes["camera"]


if __name__ == "__main__":
    rclpy.init(signal_handler_options=SignalHandlerOptions.NO)
    node = rclpy.create_node("camera")
    publisher = node.create_publisher(Image, TOPIC, qos_profile_sensor_data)
    size = (int(sys.argv[2]), int(sys.argv[1]), 3)
    pixels = np.random.default_rng(0).integers(256, size=size, dtype=np.uint8)
    with suppress(KeyboardInterrupt):
        signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that it frees /dev/shm
        for number in count():
            time.sleep(1 / 30 - time.time() % (1 / 30))
            publisher.publish(standard.rgb_image("", time.time_ns(), str(number), pixels).data)
    node.destroy_node()
    rclpy.shutdown()
