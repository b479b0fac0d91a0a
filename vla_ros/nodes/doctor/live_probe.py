"""The live side of `vla-ros doctor`. It listens and asks, and has no publisher of commands."""

import time
from collections.abc import Callable
from functools import partial
from operator import attrgetter
from typing import Any

from rclpy.qos import QoSProfile, qos_profile_sensor_data
from std_msgs.msg import Float64, String

from vla_ros.diagnostics.findings import Finding
from vla_ros.doctor.examination import Examination
from vla_ros.doctor.report import Surroundings
from vla_ros.messages.definitions import installed_class
from vla_ros.messages.inputs import input_types
from vla_ros.messages.standard import Message
from vla_ros.names import absolute
from vla_ros.nodes.common import robot_description
from vla_ros.nodes.common.polling import PollingNode
from vla_ros.nodes.common.runtime import latched
from vla_ros.nodes.common.subscriptions import suiting
from vla_ros.nodes.doctor import graph_survey

# How long discovery, and then a driver's first message, may take.
PATIENCE_S = 4.0
_POLL_S, _LOOK_PERIOD_S = 0.005, 0.1
_DEPTH = 1000


def _ignore(_: object) -> None:
    pass


class _Feed:
    """One input's subscription. Sequence numbers count what a lone publisher sent."""

    def __init__(self, topic: str, type_name: str, subscription: Any) -> None:
        self.topic, self.type, self.subscription = topic, type_name, subscription
        self.heard = False
        self.numbers: list[int] = []

    def take(self) -> list[Message]:
        messages = []
        for data, info in PollingNode.waiting_in(self.subscription):
            # The middleware's own time of arrival does not suffer when this process is busy.
            arrival_ns = info.get("received_timestamp") or time.time_ns()
            messages.append(Message(self.topic, self.type, arrival_ns, data))
            if number := info.get("publication_sequence_number"):
                self.numbers.append(number)
        self.heard |= bool(messages)
        return messages

    def lost_share(self) -> float | None:
        numbers = self.numbers
        if len(numbers) < 2 or numbers != sorted(set(numbers)):
            return None
        return 1 - len(numbers) / (numbers[-1] - numbers[0] + 1)


class LiveProbe(PollingNode):
    def __init__(self, exam: Examination) -> None:
        super().__init__("vla_ros_doctor", enable_rosout=False, start_parameter_services=False)
        self._exam, self._around = exam, Surroundings()
        self._feeds: dict[str, _Feed] = {}
        self._types = {absolute(topic): kinds for topic, kinds in input_types(exam.config).items()}
        self._scaling: dict[str, float] = {}
        self._polled_ns = 0
        self._states = graph_survey.ControllerStates(self, exam.config)
        self._listen(String, robot_description.TOPIC, self._on_urdf, latched(10))
        for topic in filter(None, (arm.speed_scaling_topic for arm in exam.config.arms)):
            on_scaling = partial(self._on_scaling, absolute(topic))
            self._listen(Float64, topic, on_scaling, qos_profile_sensor_data)

    def examine(self, seconds: float) -> Surroundings:
        """Wait for the inputs to begin, and then feed the examination for `seconds`."""
        exam, around, feeds = self._exam, self._around, self._feeds
        self._serve(PATIENCE_S, _ignore, lambda: len(feeds) == len(self._types))
        self._serve(PATIENCE_S, _ignore, lambda: all(feed.heard for feed in feeds.values()))
        for feed in feeds.values():
            feed.numbers.clear()
        self._serve(seconds, exam.add, lambda: False)
        exam.finish(self._polled_ns)

        around.graph = graph = graph_survey.survey(self, exam.config)
        graph.inactive, graph.speed_scaling = self._states.inactive(), self._scaling
        around.offered = {t: {end.type for end in ends} for t, ends in graph.publishers.items()}
        for topic, feed in feeds.items():
            share = feed.lost_share()
            if share is not None and len(graph.publishers.get(topic, ())) == 1:
                exam.transport_loss[topic] = share
        if not around.offered:
            around.findings.append(self._nothing_published())
        return around

    def _serve(
        self, seconds: float, add: Callable[[Message], None], until: Callable[[], bool]
    ) -> None:
        end_s, look_s = time.monotonic() + seconds, 0.0
        while time.monotonic() < end_s and not until():
            time.sleep(_POLL_S)
            if time.monotonic() >= look_s:
                look_s = time.monotonic() + _LOOK_PERIOD_S
                self._subscribe()
                self._states.look()
            self.poll()
            self._polled_ns = time.time_ns()
            messages = [message for feed in self._feeds.values() for message in feed.take()]
            for message in sorted(messages, key=attrgetter("time_ns")):
                add(message)

    def _subscribe(self) -> None:
        """Choose the type and reliability that the nodes would, so as to lose what they would."""
        for topic in self._types.keys() - self._feeds.keys():
            if wanted := suiting(self.get_publishers_info_by_topic(topic), self._types[topic]):
                if (kind := installed_class(wanted[0])) is None:
                    text = f"{topic} has the type {wanted[0]}, which is not installed."
                    self._around.findings.append(Finding("topic", text, "Source its workspace."))
                    del self._types[topic]
                    continue
                qos = QoSProfile(depth=_DEPTH, reliability=wanted[1])
                subscription = self.create_subscription(kind, topic, _ignore, qos, raw=True)
                self._feeds[topic] = _Feed(topic, wanted[0], subscription)

    def _listen(self, kind: Any, topic: str, callback: Callable[[Any], None], qos: Any) -> None:
        self.polled += (self.create_subscription(kind, topic, callback, qos),)

    def _on_urdf(self, message: String) -> None:
        self._around.urdfs.append(message.data)

    def _on_scaling(self, topic: str, message: Float64) -> None:
        self._scaling[topic] = message.data

    def _nothing_published(self) -> Finding:
        text = f"Nothing is published in ROS domain {self.context.get_domain_id()}."
        cure = (
            "Start the drivers. If they are running, give their ROS_DOMAIN_ID as --domain-id, and "
            "compare their RMW_IMPLEMENTATION and ROS_AUTOMATIC_DISCOVERY_RANGE (on Humble, "
            "ROS_LOCALHOST_ONLY) with this shell's."
        )
        if self._exam.config.sim:
            cure = (
                "The config is a simulation's. Start it with `vla-ros run`, and give the domain "
                "that it prints as --domain-id. For a real robot, give its file as --config."
            )
        return Finding("topic", text, cure)
