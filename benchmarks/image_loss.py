"""How many best-effort images Fast DDS loses, without the shipped profile and with it."""

import sys
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "test"))

from vla_ros.doctor.examination import Examination
from vla_ros.launching.isolation import claim_domain, isolate_this_process
from vla_ros.nodes.common.runtime import ros_context
from vla_ros.nodes.doctor.live_probe import LiveProbe

from support.camera_driver import TOPIC, camera_driver
from support.streams import make_config

SECONDS = 5


def received(width: int, height: int, with_profile: bool) -> str:
    exam = Examination(make_config(), None)
    with camera_driver(width, height, with_profile), ros_context(arguments=[]):
        node = LiveProbe(exam)
        while not node.count_publishers(TOPIC):
            time.sleep(0.1)
        node.examine(SECONDS)
        node.destroy_node()
    count = sum(source.timing.count for source in exam.sources.values())
    return f"{count} of about {30 * SECONDS}"


if __name__ == "__main__":
    isolate_this_process(claim_domain())
    for size in (640, 480), (1280, 720), (1920, 1080):
        print(f"{size}: default {received(*size, False)}, profile {received(*size, True)}")
