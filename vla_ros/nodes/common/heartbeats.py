"""Publishes a node's heartbeats, signed, and with word of Ctrl-Z."""

import time
from uuid import uuid4

from rclpy.node import Node
from std_msgs.msg import String

from vla_ros.messages.status import Heartbeat
from vla_ros.nodes.common.job_control import JobControl

# A suspension is told in several heartbeats, in case one is lost.
_TOLD_FOR_S = 0.25


class Heartbeats:
    """`sender` is this node's signature."""

    def __init__(self, node: Node, topic: str) -> None:
        self.sender = uuid4().hex
        self._publisher = node.create_publisher(String, topic, 10)
        self._job: JobControl | None = None
        self._tell_until_s = 0.0

    def send(self, heartbeat: Heartbeat) -> None:
        # Made only now, so that Ctrl-Z need not wait while the first model loads.
        self._job = self._job or JobControl()
        if self._job.was_suspended():
            self._tell_until_s = time.monotonic() + _TOLD_FOR_S
        news = {"sender": self.sender, "suspended": time.monotonic() < self._tell_until_s}
        self._publisher.publish(String(data=heartbeat.model_copy(update=news).model_dump_json()))
        self._job.obey()
