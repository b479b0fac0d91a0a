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
from vla_ros.doctor.report import Environment
from vla_ros.messages.definitions import installed_class
from vla_ros.messages.inputs import input_types
from vla_ros.messages.standard import Message
from vla_ros.names import CLOCK, ROBOT_DESCRIPTION
from vla_ros.nodes.common.graph import GraphReader, type_and_reliability
from vla_ros.nodes.common.polling import PollingNode
from vla_ros.nodes.common.robot_clock import is_on_simulated_time, use_simulated_time
from vla_ros.nodes.common.runtime import Stopped, clock_of, latched
from vla_ros.nodes.doctor import graph_survey

# How long discovery, and then a driver's first message, may take.
PATIENCE_S = 4.0
# How often the subscriptions are emptied, and how often the graph is searched for publishers.
_POLL_S = 0.005
_LOOK_PERIOD_S = 0.1
# Deep enough that this process loses nothing itself.
_DEPTH = 1000


def _ignore(_: object) -> None:
    pass


class _InputSubscription:
    """One input's subscription. Sequence numbers count what a lone publisher sent."""

    def __init__(self, topic: str, type_name: str, subscription: Any) -> None:
        self.topic, self.type, self.subscription = topic, type_name, subscription
        self.heard = False
        self.numbers: list[int] = []

    def take(self, robot_time: Callable[[int], int]) -> list[Message]:
        """Return the messages that wait. `robot_time` converts from the system's clock."""
        messages = []
        for data, info in PollingNode.waiting_in(self.subscription):
            # The middleware's own time of arrival does not suffer when this process is busy.
            arrival_ns = info.get("received_timestamp") or time.time_ns()
            messages.append(Message(self.topic, self.type, robot_time(arrival_ns), data))
            if number := info.get("publication_sequence_number"):
                self.numbers.append(number)
        self.heard |= bool(messages)
        return messages

    def lost_share(self) -> float | None:
        numbers = self.numbers
        if len(numbers) < 2 or numbers != sorted(set(numbers)):
            return None
        return 1 - len(numbers) / (numbers[-1] - numbers[0] + 1)


def _after(seconds: float) -> Stopped:
    end_s = time.monotonic() + seconds
    return lambda: time.monotonic() > end_s


class LiveProbe(PollingNode):
    """Feeds an examination from a live robot, on that robot's clock."""

    def __init__(self, exam: Examination) -> None:
        config = exam.config
        super().__init__(
            "vla_ros_doctor",
            namespace=config.namespace,
            enable_rosout=False,
            start_parameter_services=False,
        )
        self._exam, self._environment = exam, Environment()
        self._simulated = is_on_simulated_time(config, _after(PATIENCE_S)) and self._join_clock()
        self._now_ns = clock_of(self) if self._simulated else time.time_ns
        self._inputs: dict[str, _InputSubscription] = {}
        self._types = input_types(config)
        self._scaling: dict[str, float] = {}
        self._polled_ns, self._polled_system_ns = self._now_ns(), time.time_ns()
        self._states = graph_survey.ControllerStates(self, exam.config)
        self._listen(String, ROBOT_DESCRIPTION, self._on_urdf, latched(10))
        for topic in filter(None, (arm.speed_scaling_topic for arm in exam.config.arms)):
            on_scaling = partial(self._on_scaling, topic)
            self._listen(Float64, topic, on_scaling, qos_profile_sensor_data)

    def examine(self, seconds: float) -> Environment:
        """Wait for the inputs to begin, and then feed the examination for `seconds`."""
        exam, environment, inputs = self._exam, self._environment, self._inputs
        self._serve(PATIENCE_S, _ignore, lambda: len(inputs) == len(self._types))
        self._serve(PATIENCE_S, _ignore, lambda: all(each.heard for each in inputs.values()))
        for each in inputs.values():
            each.numbers.clear()
        start_ns = self._now_ns()
        self._serve(seconds, exam.add, lambda: False)
        if self._simulated:
            pace = (self._now_ns() - start_ns) / 1e9 / seconds
            environment.findings.append(self._simulated_time(pace))
        exam.finish(self._polled_ns)

        environment.graph = graph = graph_survey.survey(self, exam.config)
        graph.inactive, graph.speed_scaling = self._states.inactive(), self._scaling
        environment.offered = {
            t: {end.type for end in ends} for t, ends in graph.publishers.items()
        }
        for topic, each in inputs.items():
            share = each.lost_share()
            if share is not None and len(graph.publishers.get(topic, ())) == 1:
                exam.transport_loss[topic] = share
        if not environment.offered:
            environment.findings.append(self._nothing_published())
        return environment

    def _join_clock(self) -> bool:
        """Go by /clock, and return whether it gives a time."""
        use_simulated_time(self, _after(PATIENCE_S))
        if not clock_of(self)():
            text = f"use_sim_time is true, but no time came on {CLOCK}."
            cure = "Start the simulator and let it run, or set use_sim_time to false."
            self._environment.findings.append(Finding("clock", text, cure))
        return bool(clock_of(self)())

    def _simulated_time(self, pace: float) -> Finding:
        """`pace` is the simulated time that passed in each second of real time."""
        if pace <= 0:
            text = f"Simulated time stood still on {CLOCK}, or went back."
            return Finding("clock", text, "Let the simulator run while doctor listens.")
        text = f"The robot is on simulated time, at {pace:.2f} of real time. Rates are by {CLOCK}."
        cure = "" if self._exam.config.use_sim_time else "The nodes need use_sim_time too."
        return Finding("clock", text, cure, note=True)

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
            robot_time = self._read_clocks()
            messages = [m for each in self._inputs.values() for m in each.take(robot_time)]
            for message in sorted(messages, key=attrgetter("time_ns")):
                add(message)

    def _read_clocks(self) -> Callable[[int], int]:
        """Return what turns a system time since the last call into the robot's time."""
        before_ns, system_before_ns = self._polled_ns, self._polled_system_ns
        self._polled_ns, self._polled_system_ns = self._now_ns(), time.time_ns()
        if not self._simulated:
            return lambda system_ns: system_ns
        pace = (self._polled_ns - before_ns) / max(self._polled_system_ns - system_before_ns, 1)
        return lambda system_ns: before_ns + round(pace * max(system_ns - system_before_ns, 0))

    def _subscribe(self) -> None:
        """Choose the type and reliability that the nodes would, so as to lose what they would."""
        for topic in self._types.keys() - self._inputs.keys():
            publishers = GraphReader(self).publishers(topic)
            if wanted := type_and_reliability(publishers, self._types[topic]):
                if (kind := installed_class(wanted[0])) is None:
                    text = f"{topic} has the type {wanted[0]}, which is not installed."
                    self._environment.findings.append(
                        Finding("topic", text, "Source its workspace.")
                    )
                    del self._types[topic]
                    continue
                qos = QoSProfile(depth=_DEPTH, reliability=wanted[1])
                subscription = self.create_subscription(kind, topic, _ignore, qos, raw=True)
                self._inputs[topic] = _InputSubscription(topic, wanted[0], subscription)

    def _listen(self, kind: Any, topic: str, callback: Callable[[Any], None], qos: Any) -> None:
        self.polled += (self.create_subscription(kind, topic, callback, qos),)

    def _on_urdf(self, message: String) -> None:
        self._environment.urdfs.append(message.data)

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
