"""What stays in force however long ago it was published, and so belongs in each episode's bag."""

from contextlib import suppress
from dataclasses import replace

from vla_ros import names
from vla_ros.config import Config
from vla_ros.errors import MessageError
from vla_ros.messages.commands import GOAL_EVENT_TYPES, read_command
from vla_ros.messages.inputs import JOINT_STATE, input_types
from vla_ros.messages.standard import Message
from vla_ros.recordings.labels.topics import ActionTopics


def value_topics(config: Config) -> list[str]:
    """Return the topics that fill the blanks of the planner's question, but for sensors' own."""
    values = config.planner.values.values() if config.planner else ()
    recorded = {*input_types(config), *config.command_topics}
    return [topic for topic in dict.fromkeys(v.topic for v in values) if topic not in recorded]


def gripper_command_topics(config: Config) -> list[str]:
    """Return the topics that carry a gripper's commands alone. Those may come only on a change."""
    arms = {arm.command_topic for arm in config.arms}
    topics = [topic for topic in config.command_topics if topic not in arms]
    for action in map(ActionTopics.of, config.gripper_actions):
        topics += [action.target, action.goal_events]
    return topics


def is_empty_event(message: Message) -> bool:
    """Whether it is an action's event that holds no goal, such as the server's answer."""
    with suppress(MessageError):
        return message.type in GOAL_EVENT_TYPES and read_command(message, ()) is None
    return False


class Descriptions:
    """Keeps each arm's last published URDF. A gripper's driver may publish its own there too."""

    def __init__(self, config: Config) -> None:
        self.topic = config.full_name(names.ROBOT_DESCRIPTION)
        self._joints = [arm.joints[0].encode() for arm in config.arms]
        self._last: dict[bytes, Message] = {}

    def add(self, message: Message) -> bool:
        """Return whether the message describes an arm."""
        named = [joint for joint in self._joints if joint in message.data]
        # Without its time, so that it opens a bag even after the clock has been set back.
        self._last |= dict.fromkeys(named, replace(message, time_ns=0))
        return bool(named)

    def messages(self) -> list[Message]:
        return list(dict.fromkeys(self._last.values()))


class RestingGrippers:
    """Keeps the last reading of each gripper whose driver may publish it only while it moves."""

    def __init__(self, config: Config) -> None:
        self._topics = {stream.topic for stream in config.joint_states.values()}
        self._arm_joints = [_serialised(arm.joints[0]) for arm in config.arms]
        self._last: dict[bytes, Message | None] = {
            _serialised(gripper.joint): None
            for gripper in config.grippers
            if gripper.silent_at_rest is not False
        }

    def add(self, message: Message) -> None:
        """Take a message that has become too old for the pre-roll."""
        if message.type != JOINT_STATE or message.topic not in self._topics:
            return
        for name in self._last:
            if name in message.data:
                with_arm = any(joint in message.data for joint in self._arm_joints)
                self._last[name] = None if with_arm else message

    def messages(self) -> list[Message]:
        return [message for message in dict.fromkeys(self._last.values()) if message]

    def forget(self) -> None:
        self._last = dict.fromkeys(self._last)


def _serialised(name: str) -> bytes:
    """Return a joint's name as it stands in a message, to be found without parsing that."""
    return b"\0" + name.encode() + b"\0"
