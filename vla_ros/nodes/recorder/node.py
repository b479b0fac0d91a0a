"""The subscriptions of `vla-ros record`. Every message reaches the splitter still serialised."""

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
from vla_ros.nodes.common.graph import GraphReader, type_and_reliability
from vla_ros.nodes.common.polling import PollingNode
from vla_ros.nodes.common.robot_clock import is_on_simulated_time, use_simulated_time
from vla_ros.nodes.common.runtime import Stopped, clock_of, every_real, latched
from vla_ros.nodes.common.subscriptions import Subscriptions, message_class
from vla_ros.recordings.recorder.episode_splitter import EpisodeSplitter

# Deep enough that no command at 1 kHz is lost while the process is held up for a second.
_DEPTH = 1000
# How often an episode's end is looked for, when no message comes to show it.
_TICK_S = 0.02
# How often the graph is searched for the command topics' types.
_LOOK_PERIOD_S = 0.25
_COMMAND_TYPES = (JOINT_TRAJECTORY, FLOAT_ARRAY)


class Recorder(PollingNode):
    """Logs each message at its arrival on the robot's clock, as `ros2 bag record --use-sim-time`
    would for a simulator. Construction waits until it knows which clock that is.

    Args:
        config: Says what to record, and in which namespace.
        splitter: Is given every message.
        manual: Whether an operator marks the episodes. motion_node's state and tare are then not
            listened to.
        stopped: Ends the wait.
    """

    def __init__(
        self, config: Config, splitter: EpisodeSplitter, manual: bool, stopped: Stopped
    ) -> None:
        super().__init__("recorder", namespace=config.namespace)
        if is_on_simulated_time(config, stopped):
            self.get_logger().info(f"Recording on simulated time, from {names.CLOCK}.")
            use_simulated_time(self, stopped)
        self.now_ns = clock_of(self)
        self._splitter, self._graph = splitter, GraphReader(self)
        self._state_topic = config.full_name(names.STATE)
        self._instruction_topic = config.full_name(names.INSTRUCTION)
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
        every_real(self, _TICK_S, self._tick)
        every_real(self, _LOOK_PERIOD_S, self._match_commands)

    @property
    def awaits_motion_node(self) -> bool:
        """Whether there is a motion_node that has yet to discover this node."""
        return not self._state_heard and self._graph.publisher_count(names.MOTION_STATUS) > 0

    def _readers(self, topic: str, types: tuple[str, ...]) -> Mapping[str, Reader]:
        def reader(type_name: str) -> Reader:
            return partial(self._add, topic, type_name)

        return {kind: reader(kind) for kind in types} if types else AnyType(reader)

    def _add(self, topic: str, type_name: str, data: bytes, arrival_ns: int) -> None:
        self._splitter.add(Message(topic, type_name, arrival_ns, data))

    def _listen(self, name: str, type_name: str, qos: QoSProfile | int) -> Any:
        topic = names.absolute(name, self.get_namespace())

        def on_message(data: bytes) -> None:
            if topic == self._state_topic:
                self._state_heard = True
                self.poll()
            self._instructed |= topic == self._instruction_topic
            self._add(topic, type_name, data, self.now_ns())

        return self.create_subscription(message_class(type_name), topic, on_message, qos, raw=True)

    def _on_status(self, message: String) -> None:
        """Learn an instruction that was published before this node was there."""
        if self._instructed:
            return
        instruction = MotionStatus.model_validate_json(message.data).instruction
        if instruction is not None:
            self._instructed = True
            self._splitter.add(string(self._instruction_topic, self.now_ns(), instruction))

    def _tick(self) -> None:
        self.poll()
        self._splitter.advance(self.now_ns())

    def _match_commands(self) -> None:
        for topic, current in self._commands.items():
            if publishers := self._graph.publishers(topic):
                wanted = type_and_reliability(publishers, _COMMAND_TYPES)
            else:
                # The controller shows the type early enough to catch a publisher's first command.
                types = (subscriber.type for subscriber in self._graph.subscribers(topic))
                usable = (kind for kind in types if kind in _COMMAND_TYPES)
                wanted = next(((kind, ReliabilityPolicy.RELIABLE) for kind in usable), None)
            if wanted and (current is None or current[0] != wanted):
                if current is not None:
                    self.destroy_subscription(current[1])
                qos = QoSProfile(depth=_DEPTH, reliability=wanted[1])
                self._commands[topic] = (wanted, self._listen(topic, wanted[0], qos))
