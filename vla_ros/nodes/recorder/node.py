"""The subscriptions of `vla-ros record`. Every message reaches the splitter still serialised."""

import time
from collections.abc import Mapping
from functools import partial
from typing import Any

from rclpy.qos import QoSProfile, ReliabilityPolicy
from std_msgs.msg import String

from vla_ros import names
from vla_ros.config import Config
from vla_ros.messages.inputs import WRENCH, AnyType, Reader, input_types
from vla_ros.messages.standard import FLOAT_ARRAY, JOINT_TRAJECTORY, STRING, Message, string
from vla_ros.messages.status import MotionStatus, offset_topic
from vla_ros.names import absolute
from vla_ros.nodes.common.polling import PollingNode
from vla_ros.nodes.common.runtime import every, latched
from vla_ros.nodes.common.subscriptions import Subscriptions, message_class
from vla_ros.recordings.recorder.episode_splitter import INSTRUCTION, STATE, EpisodeSplitter

_DEPTH = 1000
_TICK_S = 0.02
_LOOK_PERIOD_S = 0.25


class Recorder(PollingNode):
    """With `manual`, motion_node's state and tare are not listened to."""

    def __init__(self, config: Config, splitter: EpisodeSplitter, manual: bool) -> None:
        super().__init__("recorder")
        self._splitter = splitter
        self._instructed = self._state_heard = False
        inputs = {topic: self._readers(topic, own) for topic, own in input_types(config).items()}
        Subscriptions(self, inputs, batched=(), after=lambda: None)

        self._commands: dict[str, tuple[tuple[str, ReliabilityPolicy], Any] | None]
        self._commands = dict.fromkeys(config.command_topics)
        self._listen(names.ACTION_CHUNK, JOINT_TRAJECTORY, _DEPTH)
        self._listen(names.COMMANDED_TRAJECTORY, JOINT_TRAJECTORY, _DEPTH)
        if config.planner:
            self._listen(names.PLAN_DETAILS, STRING, _DEPTH)
        # These are sent just before a state, and an executor may hand them over just after it.
        self.polled += (
            self._listen(names.INSTRUCTION, STRING, _DEPTH),
            self._listen(names.OUTCOME, STRING, _DEPTH),
        )
        if not manual:
            for name in config.force_sensors:
                self.polled += (self._listen(offset_topic(name), WRENCH, latched(_DEPTH)),)
            self.create_subscription(String, names.MOTION_STATUS, self._on_status, 1)
            # Last, so that a state shows that motion_node has discovered all of the above.
            self._listen(names.STATE, STRING, latched(_DEPTH))
        every(self, _TICK_S, self._tick)
        every(self, _LOOK_PERIOD_S, self._match_commands)

    @property
    def awaits_motion_node(self) -> bool:
        """Whether there is a motion_node that has yet to discover this node."""
        return not self._state_heard and self.count_publishers(names.MOTION_STATUS) > 0

    def _readers(self, topic: str, types: tuple[str, ...]) -> Mapping[str, Reader]:
        def reader(type_name: str) -> Reader:
            return partial(self._add, absolute(topic), type_name)

        return {kind: reader(kind) for kind in types} if types else AnyType(reader)

    def _add(self, topic: str, type_name: str, data: bytes, arrival_ns: int) -> None:
        self._splitter.add(Message(topic, type_name, arrival_ns, data))

    def _listen(self, name: str, type_name: str, qos: QoSProfile | int) -> Any:
        topic = absolute(name)

        def on_message(data: bytes) -> None:
            if topic == STATE:
                self._state_heard = True
                self.poll()
            self._instructed |= topic == INSTRUCTION
            self._add(topic, type_name, data, time.time_ns())

        return self.create_subscription(message_class(type_name), topic, on_message, qos, raw=True)

    def _on_status(self, message: String) -> None:
        """Learn an instruction that was published before this node was there."""
        if self._instructed:
            return
        instruction = MotionStatus.model_validate_json(message.data).instruction
        if instruction is not None:
            self._instructed = True
            self._splitter.add(string(INSTRUCTION, time.time_ns(), instruction))

    def _tick(self) -> None:
        self.poll()
        self._splitter.advance(time.time_ns())

    def _match_commands(self) -> None:
        for topic, current in self._commands.items():
            publishers = self.get_publishers_info_by_topic(absolute(topic))
            # The controller shows the type early enough to catch a new publisher's first command.
            ends = publishers or self.get_subscriptions_info_by_topic(absolute(topic))
            types = [e.topic_type for e in ends if e.topic_type in (JOINT_TRAJECTORY, FLOAT_ARRAY)]
            if not types:
                continue
            offered = {publisher.qos_profile.reliability for publisher in publishers}
            lossy = ReliabilityPolicy.BEST_EFFORT
            wanted = (types[0], lossy if lossy in offered else ReliabilityPolicy.RELIABLE)
            if current is None or current[0] != wanted:
                if current is not None:
                    self.destroy_subscription(current[1])
                qos = QoSProfile(depth=_DEPTH, reliability=wanted[1])
                self._commands[topic] = (wanted, self._listen(topic, types[0], qos))
