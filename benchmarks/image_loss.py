"""How many images of a best-effort camera arrive, at a plain rclpy node and at ours.

Ours depends on net.core.rmem_max. Exits with 1 if that is large enough, and a tenth is still lost.
"""

import subprocess
import sys
import time
from contextlib import nullcontext
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "test"))

import rclpy

from vla_ros.doctor.examination import Examination
from vla_ros.launching.fastdds import IMAGE_BUFFER_BYTES, largest_buffer
from vla_ros.launching.isolation import claim_domain, isolate_this_process
from vla_ros.nodes.common.runtime import ros_context
from vla_ros.nodes.doctor.live_probe import LiveProbe

from support.camera_driver import TOPIC, camera_driver
from support.streams import make_config

SECONDS = 5
SENT = 30 * SECONDS


def listen(ours: bool) -> None:
    """Fast DDS takes its settings once, so each count needs a process of its own."""
    exam = Examination(make_config(), None)
    with ros_context(arguments=[]) if ours else nullcontext(rclpy.init(args=[])):
        node = LiveProbe(exam)
        while not node.count_publishers(TOPIC):
            time.sleep(0.1)
        node.examine(SECONDS)
        node.destroy_node()
    print(sum(source.timing.count for source in exam.sources.values()))


def received(size: tuple[int, int], subscriber: str, with_profile: bool = False) -> int:
    with camera_driver(*size, with_profile):
        return int(subprocess.check_output([sys.executable, __file__, subscriber]).split()[-1])


def main() -> None:
    isolate_this_process(claim_domain())
    print(f"Frames received of about {SENT}, with a socket buffer of {largest_buffer()} bytes")
    met = True
    for size in (640, 480), (1280, 720), (1920, 1080):
        ours = received(size, "ours")
        print(
            f"{size}: plain rclpy {received(size, 'plain')}, vla_ros {ours}, "
            f"vla_ros with the driver's profile {received(size, 'ours', with_profile=True)}",
            flush=True,
        )
        met &= ours >= 0.9 * SENT or largest_buffer() < IMAGE_BUFFER_BYTES
    sys.exit(0 if met else 1)


if __name__ == "__main__":
    listen(sys.argv[1] == "ours") if sys.argv[1:] else main()
