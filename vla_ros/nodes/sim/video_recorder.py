"""Watches a simulated run from outside, through its topics, for `vla-ros demo`."""

from collections import deque
from collections.abc import Callable
from functools import partial

from geometry_msgs.msg import WrenchStamped
from rclpy.node import Node
from rclpy.parameter import Parameter
from sensor_msgs.msg import Image
from std_msgs.msg import String
from trajectory_msgs.msg import JointTrajectory

from vla_ros import names
from vla_ros.evaluation.simulated.video import Clip
from vla_ros.messages import cdr
from vla_ros.messages.images import decode_image
from vla_ros.messages.inputs import nanoseconds
from vla_ros.nodes.common.runtime import clock_of, latched
from vla_ros.sim.judging import EpisodeReport, Outcome
from vla_ros.sim.robot import CAMERAS, FORCE
from vla_ros.sim.tasks import TASKS

# Twice the longest episode, so that none is cut short by the time between two.
_KEPT_S = 2 * max(task.judge.timeout_ns for task in TASKS.values()) // 1_000_000_000


class VideoRecorder(Node):
    """Collects each episode's report, and the cameras and force of the first `clips` of them.

    Attributes:
        latencies_ms: For each chunk, the time from its camera frame until it was received.
    """

    def __init__(
        self, clips: int, on_episode: Callable[[EpisodeReport], None], use_sim_time: bool = False
    ) -> None:
        super().__init__(
            "demo", parameter_overrides=[Parameter("use_sim_time", value=use_sim_time)]
        )
        self._now_ns = clock_of(self)
        self.outcomes: list[Outcome] = []
        self.clips: list[Clip] = []
        self.latencies_ms: list[float] = []
        self._wanted_clips, self._on_episode = clips, on_episode
        self._images: dict[str, deque[bytes]] = {n: deque(maxlen=15 * _KEPT_S) for n in CAMERAS}
        self._wrenches: deque[bytes] = deque(maxlen=500 * _KEPT_S)
        self.create_subscription(String, names.EPISODE, self._on_report, latched(10))
        self.create_subscription(JointTrajectory, names.ACTION_CHUNK, self._on_chunk, 10)
        sources = [(Image, topic, self._images[name]) for name, topic in CAMERAS.items()]
        sources.append((WrenchStamped, FORCE, self._wrenches))
        self._filming = [
            self.create_subscription(kind, topic, partial(_keep, kept), 100, raw=True)
            for kind, topic, kept in (sources if clips else [])
        ]

    def _on_chunk(self, message: JointTrajectory) -> None:
        self.latencies_ms.append((self._now_ns() - nanoseconds(message.header.stamp)) / 1e6)

    def _on_report(self, message: String) -> None:
        report = EpisodeReport.model_validate_json(message.data)
        self.outcomes.append(report.outcome)
        self._on_episode(report)
        if not self._filming:
            return
        cameras = {
            name: [(stamp_ns, decode_image(image)) for stamp_ns, image in map(cdr.read_image, kept)]
            for name, kept in self._images.items()
        }
        self.clips.append(Clip(report, cameras, [cdr.read_wrench(w) for w in self._wrenches]))
        if len(self.clips) == self._wanted_clips:
            while self._filming:
                self.destroy_subscription(self._filming.pop())


def _keep(kept: deque[bytes], message: bytes) -> None:
    kept.append(message)
