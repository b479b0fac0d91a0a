"""Guesses which of a bag's topics and joints are the cameras, the arm and the gripper."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from vla_ros import names
from vla_ros.diagnostics.topic_statistics import Timing, TopicStatistics
from vla_ros.messages.inputs import COMPRESSED_IMAGE, IMAGE, JOINT_STATE, WRENCH
from vla_ros.messages.standard import FLOAT_ARRAY, JOINT_TRAJECTORY
from vla_ros.recordings.draft.movement import MAX_JOINTS, Movement, Travel

Topics = Sequence[TopicStatistics]

# The most cameras, or joint topics, that a config may have.
_MAX_STREAMS = 32
_GRIPPER = re.compile("finger|grip|knuckle|jaw|claw|hand", re.IGNORECASE)
_NOT_ARM = re.compile("wheel|caster|head_|bellows", re.IGNORECASE)
_NOT_MEASURED = re.compile("command|cmd|target|desired|goal|leader|action", re.IGNORECASE)
_NOT_POSITION = re.compile("velocit|effort|torque", re.IGNORECASE)
_NOT_COLOUR = re.compile("mono|8UC1")
_FORM = re.compile("(/image(_raw|_rect|_color|_rect_color)?)?(/compressed)?$")
# A forward command is a position if the joints stay this near to it on average, in radians.
_FOLLOWING = 0.3


@dataclass(frozen=True)
class JointSource:
    topic: str
    joints: list[str]
    timing: Timing


@dataclass(frozen=True)
class GripperChoice:
    joint: str
    command_topic: str
    travel: Travel


def cameras(topics: Topics) -> dict[str, TopicStatistics]:
    """Return the colour cameras by name, or else the grey ones. Each counts in one form only."""
    usable = [topic for topic in topics if topic.type in (IMAGE, COMPRESSED_IMAGE)]
    colour = [topic for topic in usable if not _NOT_COLOUR.match(topic.images[0].encoding)]
    fullest: dict[str, TopicStatistics] = {}
    for topic in colour or usable:
        device = _FORM.sub("", topic.topic)
        if device not in fullest or topic.timing.count > 1.1 * fullest[device].timing.count:
            fullest[device] = topic
    chosen: dict[str, TopicStatistics] = {}
    for device, topic in list(fullest.items())[:_MAX_STREAMS]:
        words = (word for word in device.split("/") if word not in ("", "camera", "color", "rgb"))
        name = "_".join(dict.fromkeys(words)) or "camera"
        chosen[f"{name}_{len(chosen) + 1}" if name in chosen else name] = topic
    return chosen


def wrench(topics: Topics) -> TopicStatistics | None:
    wrenches = [topic for topic in topics if topic.type == WRENCH]
    return max(wrenches, key=_preference, default=None)


def joint_sources(topics: Topics) -> list[JointSource]:
    """Give each joint to one publisher: the busiest that seems to measure it."""
    groups = [
        (topic, joints, timing)
        for topic in topics
        if topic.type == JOINT_STATE
        for joints, timing in topic.joint_groups.values()
    ]
    groups = [group for group in groups if _preference(group[0])[0]] or groups
    sources: list[JointSource] = []
    for topic, joints, timing in sorted(groups, key=lambda group: -group[2].count):
        taken = {name for source in sources for name in source.joints}
        if new := [name for name in dict.fromkeys(joints) if name not in taken]:
            sources.append(JointSource(topic.topic, new, timing))
    return sources[:_MAX_STREAMS]


def command_topics(topics: Topics) -> list[str]:
    """Return the topics that may command positions, the busiest first, and none of our own."""
    return [
        topic.topic
        for topic in sorted(topics, key=lambda topic: -topic.timing.count)
        if not topic.topic.endswith((names.ACTION_CHUNK, names.COMMANDED_TRAJECTORY))
        and (
            topic.type == JOINT_TRAJECTORY
            or (
                topic.type in (FLOAT_ARRAY, "std_msgs/msg/Float64")
                and not _NOT_POSITION.search(topic.topic)
            )
        )
    ]


def arm(sources: list[JointSource], movement: Movement) -> tuple[list[str], str]:
    """Return the arm's joints in its controller's order, and its command topic if there is one."""
    measured = [name for source in sources for name in source.joints]
    options = []
    for topic, commands in movement.commands.items():
        joints, distance = list(dict.fromkeys(commands.joints)), 0.0
        if not joints and len(commands.columns) > 1:
            joints, distance = commands.followers(measured)
        known = not measured or set(joints) <= set(measured)
        if known and distance < _FOLLOWING and _arm_like(joints) and len(joints) <= MAX_JOINTS:
            options.append((len(_arm_like(joints)), -distance, joints, topic))
    if options:
        return max(options, key=lambda option: option[:2])[2:]
    joints = max((_arm_like(source.joints) for source in sources), key=len, default=[])
    return (joints or measured)[:MAX_JOINTS], ""


def gripper(arm_joints: list[str], movement: Movement) -> GripperChoice | None:
    """Prefer a joint that follows a command of its own, and then the one that moved most."""
    others = {name: travel for name, travel in movement.joints.items() if name not in arm_joints}
    options = []
    for topic, commands in movement.commands.items():
        for name, travel in others.items():
            if not _GRIPPER.search(f"{name} {topic}"):
                continue
            if name in commands.joints:
                options.append((0.0, GripperChoice(name, topic, travel)))
            elif len(commands.columns) == 1:
                # The commands' range is the better one: an object stops the fingers short.
                asked, distance = commands.columns[0], commands.distance(0, name)
                if distance <= max((asked.high - asked.low) / 2, 1e-3) and (
                    asked.high - asked.low <= 5 * (travel.high - travel.low) + 1e-3
                ):
                    widest = max(asked, travel, key=lambda each: each.high - each.low)
                    options.append((distance, GripperChoice(name, topic, widest)))
    if options:
        return min(options, key=lambda option: option[0])[1]
    likely = [name for name in others if _GRIPPER.search(name)]
    if not likely:
        return None
    name = max(likely, key=lambda name: others[name].high - others[name].low)
    return GripperChoice(name, "", others[name])


def _arm_like(joints: list[str]) -> list[str]:
    return [name for name in joints if not _GRIPPER.search(name) and not _NOT_ARM.search(name)]


def _preference(topic: TopicStatistics) -> tuple[bool, int]:
    return not _NOT_MEASURED.search(topic.topic), topic.timing.count
