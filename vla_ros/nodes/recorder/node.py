"""The subscriptions of `vla-ros record`. Every message reaches the splitter still serialised."""

from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

from rclpy.qos import QoSProfile
from std_msgs.msg import String

from vla_ros import names
from vla_ros.config import Config
from vla_ros.errors import InputError
from vla_ros.messages import standard
from vla_ros.messages.commands import COMMAND_TYPES, GOAL_EVENT_TYPES
from vla_ros.messages.control import GOAL_STATUS, GRIPPER_FEEDBACK, control_typestore
from vla_ros.messages.inputs import WRENCH, AnyType, Reader, input_types
from vla_ros.messages.standard import FLOAT_ARRAY, JOINT_TRAJECTORY, STRING, Message, string
from vla_ros.messages.status import MotionStatus, offset_topic
from vla_ros.nodes.common.graph import GraphReader
from vla_ros.nodes.common.polling import PollingNode
from vla_ros.nodes.common.robot_clock import is_on_simulated_time, use_simulated_time
from vla_ros.nodes.common.runtime import Stopped, clock_of, every_real, latched
from vla_ros.nodes.common.subscriptions import Subscriptions, message_class
from vla_ros.nodes.recorder.followers import DEPTH, Follower
from vla_ros.recordings.labels.topics import ActionTopics
from vla_ros.recordings.recorder.episode_splitter import EpisodeSplitter
from vla_ros.recordings.recorder.lasting import value_topics

# How often an episode's end is looked for, when no message comes to show it.
_TICK_S = 0.02
# How often the graph is searched for the command topics' types.
_LOOK_PERIOD_S = 0.25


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
        # Built on first use, these would hold up every subscription for a good part of a second.
        standard.prepare()
        if config.gripper_actions:
            control_typestore()
        self.now_ns = clock_of(self)
        self._splitter, self._graph = splitter, GraphReader(self)
        self._state_topic = config.full_name(names.STATE)
        self._instruction_topic = config.full_name(names.INSTRUCTION)
        self._instructed = self._state_heard = False
        inputs = {topic: self._readers(topic, own) for topic, own in input_types(config).items()}
        Subscriptions(self, inputs, batched=(), after=lambda: None)

        self._followers = [each for each in self._follow(config) if each.topic not in inputs]
        targets = (ActionTopics.of(action).target for action in config.gripper_actions)
        self._command_topics = {*config.command_topics, *targets}
        self._listen(names.ACTION_CHUNK, JOINT_TRAJECTORY, DEPTH)
        self._listen(names.COMMANDED_TRAJECTORY, JOINT_TRAJECTORY, DEPTH)
        if config.planner:
            self._listen(names.PLAN_DETAILS, STRING, DEPTH)
        if not all(arm.urdf for arm in config.arms):
            self._listen(names.ROBOT_DESCRIPTION, STRING, latched(DEPTH))
        # These are sent just before a state, and an executor may hand them over just after it.
        self.polled += (
            self._listen(names.INSTRUCTION, STRING, DEPTH),
            self._listen(names.OUTCOME, STRING, DEPTH),
        )
        if not manual:
            for name in config.force_sensors:
                self.polled += (self._listen(offset_topic(name), WRENCH, latched(DEPTH)),)
            self.create_subscription(String, names.MOTION_STATUS, self._on_status, 1)
            # Last, so that a state shows that motion_node has discovered all of the above.
            self._listen(names.STATE, STRING, latched(DEPTH))
        every_real(self, _TICK_S, self._tick)
        every_real(self, _LOOK_PERIOD_S, self._match_followers)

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

    def _follow(self, config: Config) -> Iterator[Follower]:
        """Yield a follower for each command topic, gripper's action and value of the planner's."""

        def follower(topic: str, *types: str, **options: Any) -> Follower:
            return Follower(self, topic, partial(self._on_followed, topic), types, **options)

        for topic in config.command_topics:
            yield follower(topic, *COMMAND_TYPES)
        for action in map(ActionTopics.of, config.gripper_actions):
            yield follower(action.target, *COMMAND_TYPES, presumed=FLOAT_ARRAY)
            yield follower(action.goal_events, *GOAL_EVENT_TYPES, others=False)
            yield follower(action.status, GOAL_STATUS, others=False)
            yield follower(action.feedback, GRIPPER_FEEDBACK, others=False)
        for topic in value_topics(config):
            yield follower(topic, latched=True)

    def _on_followed(self, topic: str, type_name: str, data: bytes) -> None:
        self._add(topic, type_name, data, self.now_ns())

    def _match_followers(self) -> None:
        for follower in self._followers:
            topic, problem = follower.topic, None
            try:
                if (kind := follower.match()) is None:
                    continue
                if topic in self._command_topics and kind not in COMMAND_TYPES:
                    problem = (
                        f"{topic} is a {kind}, from which no joint positions can be read, so "
                        "training will go by the joint states"
                    )
            except InputError as error:
                problem = f"{topic} is not recorded: {error}"
            self._splitter.set_problem(topic, problem)
