"""Writes the draft: a robot's file that loads, with every guess and placeholder marked."""

import math
import re
from collections.abc import Sequence
from typing import Any

import yaml

from vla_ros.config import CameraStream, Stream
from vla_ros.config.guards import MAX_FORCE_N, MAX_TORQUE_NM
from vla_ros.config.joint_limits import MAX_ANGLE_RAD, MAX_UNCONFIRMED
from vla_ros.diagnostics.topic_statistics import Timing, TopicStatistics
from vla_ros.messages.inputs import COMPRESSED_IMAGE, IMAGE, JOINT_STATE, WRENCH
from vla_ros.recordings.bags import Bag
from vla_ros.recordings.draft import choices
from vla_ros.recordings.draft.movement import Movement, Travel

_VALID_TOPIC = re.compile(r"(/[A-Za-z_][A-Za-z0-9_]*)+")
# Below these rates a joint stream is not awaited. The arm's is worth a longer wait than the others.
_SLOW_ARM_HZ = 9
_SLOW_HZ = 25
# Exposure and transfer seldom take longer. It is also where `doctor` begins to object.
_MAX_CAMERA_DELAY_S = 0.25
# Stands for a joint that the bag does not show: with its margins, half a turn each way.
_UNSEEN = Travel(0.0, -3.04, 3.04, 0.0, 0.5)
_INTRODUCTION = """\
# A robot's file drafted by `vla-ros inspect`. docs/reference/config.md describes every key.
# A GUESS comes from what one recording happened to show. A PLACEHOLDER stands for what it lacked.
# Check every one against the robot before you set dry_run to false.
/**:
  ros__parameters:"""
_FENCE = """\
      # A real arm stays in a dry run until it has a fence: tool_link, with workspace_min_m and
      # workspace_max_m or with floor_m. To move it without one, say so:
      # workspace: none"""


class Draft:
    """`text` is the file, and `missing` has a sentence for each thing that the bag lacked."""

    def __init__(self, bag: Bag, statistics: Sequence[TopicStatistics]) -> None:
        self.missing: list[str] = []
        self._lines = [_INTRODUCTION]
        topics = []
        for topic in statistics:
            if _VALID_TOPIC.fullmatch(topic.topic):
                topics += [topic] * (2 * topic.unusable < topic.timing.count)
            elif topic.type in (IMAGE, COMPRESSED_IMAGE, JOINT_STATE, WRENCH):
                self.missing.append(f"{topic.topic!r} is not a ROS 2 topic name, and is left out.")
        sources, wrench = choices.joint_sources(topics), choices.wrench(topics)
        read = {*choices.command_topics(topics), *(source.topic for source in sources)}
        read |= {wrench.topic} if wrench else set()
        types = {topic.topic: topic.type for topic in sorted(topics, key=_count)}
        movement = Movement(m for m in bag.messages(read) if m.type == types[m.topic])
        arm_joints, command_topic = choices.arm(sources, movement)
        gripper = choices.gripper(arm_joints, movement)

        self._set("version", 1)
        self._set("dry_run", True)
        self._set("policy", "compact")
        self._set("checkpoint", "pick", "PLACEHOLDER: this one knows only the simulated cell")
        self._cameras(choices.cameras(topics))
        self._joint_states(sources, [*arm_joints, *([gripper.joint] if gripper else [])])
        if wrench:
            self._force(wrench, movement)
        self._arm(arm_joints, command_topic, movement)
        if gripper:
            self._gripper(gripper)
        self.text = "\n".join(self._lines) + "\n"

    def _cameras(self, cameras: dict[str, TopicStatistics]) -> None:
        self._section("cameras", "GUESS: each name must be the one in the checkpoint")
        for name, camera in cameras.items():
            self._section(f"cameras.{name}")
            self._stream(f"cameras.{name}", camera.topic, camera.timing, CameraStream)
        if not cameras:
            self._section("cameras.scene")
            self._lacks("cameras.scene.topic", "/placeholder/image_raw", "usable camera")

    def _joint_states(self, sources: list[choices.JointSource], joints: list[str]) -> None:
        self._section("joint_states")
        used = [source for source in sources if set(source.joints) & set(joints)]
        used.sort(key=lambda source: joints[0] not in source.joints)
        for number, source in enumerate(used):
            supplied = [name for name in joints if name in source.joints]
            name = "gripper" if supplied == joints[-1:] else f"arm_{number + 1}"
            key = f"joint_states.{name if number else 'arm'}"
            self._section(key)
            rate_hz = source.timing.rate_hz
            slow_hz = _SLOW_HZ if number else _SLOW_ARM_HZ
            lag_s = min(1.5 / rate_hz, 20) if rate_hz and rate_hz < slow_hz else 0
            self._stream(key, source.topic, source.timing, Stream)
            if len(used) > 1:
                self._set(f"{key}.joints", supplied)
            if lag_s:
                why = f"GUESS: at {rate_hz:.3g} Hz it is too slow to wait for"
                self._set(f"{key}.slow_lag_s", round(lag_s, 3), why)
        if not used:
            self._section("joint_states.arm")
            self._lacks("joint_states.arm.topic", "/placeholder/joint_states", "joint states")

    def _force(self, wrench: TopicStatistics, movement: Movement) -> None:
        self._section("force")
        self._stream("force", wrench.topic, wrench.timing, Stream)
        for key, peak, least, most in (
            ("max_force_n", movement.peak_force_n, 10.0, MAX_FORCE_N),
            ("max_torque_nm", movement.peak_torque_nm, 1.0, MAX_TORQUE_NM),
        ):
            why = f"GUESS: the recording's peak was {peak:.3g}"
            self._set(f"force.{key}", round(min(max(1.5 * peak, least), most), 1), why)

    def _arm(self, joints: list[str], command_topic: str, movement: Movement) -> None:
        self._section("arm")
        if not command_topic:
            self._lacks("arm.command_topic", "/placeholder/joint_trajectory", "arm commands")
        elif movement.commands[command_topic].joints:
            self._set("arm.command_topic", command_topic)
        else:
            why = "GUESS: forward commands serve eval; the nodes need a trajectory controller"
            self._set("arm.command_topic", command_topic, why)
        if not joints:
            joints = ["placeholder_joint"]
            self._lacks("arm.joints", joints, "joint names")
        elif command_topic and movement.commands[command_topic].joints:
            self._set("arm.joints", joints)
        else:
            self._set("arm.joints", joints, "GUESS: they must be the controller's, in its order")
        travels = [movement.joints.get(name, _UNSEEN) for name in joints]
        if any(max(-travel.low, travel.high) + 0.11 > MAX_ANGLE_RAD for travel in travels):
            travels = [_UNSEEN] * len(joints)
            self.missing.append(
                "The bag's joints go beyond two turns, so they may not be in radians. The arm's "
                "limits are placeholders."
            )
        speed = round(max(0.1, *(1.5 * travel.peak_speed for travel in travels)), 2)
        speed = min(speed, MAX_UNCONFIRMED["max_velocity"])
        seen = _UNSEEN not in travels
        for key, value, why in (
            ("min_position", [round(t.low - 0.1, 2) for t in travels], "the lowest seen, less 0.1"),
            ("max_position", [round(t.high + 0.1, 2) for t in travels], "the highest, plus 0.1"),
            ("max_velocity", speed, "1.5 times the fastest seen"),
            ("max_acceleration", round(5 * speed, 2), "full speed in 0.2 s"),
            ("max_jerk", round(60 * speed, 2), "full acceleration in 0.08 s"),
        ):
            self._set(f"arm.{key}", value, f"GUESS: {why}" if seen else "PLACEHOLDER")
        self._lines.append(_FENCE)

    def _gripper(self, gripper: choices.GripperChoice) -> None:
        self._section("gripper")
        self._set("gripper.joint", gripper.joint, "GUESS")
        if gripper.command_topic:
            self._set("gripper.command_topic", gripper.command_topic, "GUESS")
        else:
            self._lacks("gripper.command_topic", "/placeholder/gripper", "gripper commands")
        travel = gripper.travel
        ends = sorted((travel.low, travel.high), key=lambda end: abs(end - travel.first))
        opened, closed = (round(end, 4) + 0.0 for end in ends)
        self._set("gripper.open", opened, "GUESS: the end of its travel at which it began")
        if abs(closed - opened) > 1e-3:
            self._set("gripper.closed", closed, "GUESS: the other end")
        else:
            self._lacks("gripper.closed", round(opened + 1, 4), "movement of the gripper")

    def _stream(self, key: str, topic: str, timing: Timing, kind: type[Stream]) -> None:
        rate_hz, delays_s = timing.rate_hz, timing.delays.seconds()
        delay_s = delays_s["median"] if delays_s else 0.0
        self._set(f"{key}.topic", topic, f"{rate_hz:.3g} Hz" if rate_hz else "")
        # A simulation's first stamp is rightly zero.
        if timing.zero_stamps > max(0.1 * timing.count, 1) or not delays_s:
            fault = "are zero"
        elif timing.stuck_stamps > 0.1 * timing.count:
            fault = "repeat or go back"
        elif not -0.1 < delay_s < 1:
            fault = f"are {abs(delay_s):.3g} s off the recorder's clock"
        elif kind is CameraStream and delay_s > _MAX_CAMERA_DELAY_S:
            fault = f"are {delay_s:.2g} s early, as usb_cam's can be. GUESS: it is not so slow"
        else:
            fault = ""
        if fault:
            self._set(f"{key}.stamp", "arrival", f"its stamps {fault}")
        stale_s = (0 if fault else delay_s) + 3 / (rate_hz or math.inf)
        if stale_s > kind.model_fields["stale_s"].default:
            why = "GUESS: its delay and three periods"
            self._set(f"{key}.stale_s", round(min(stale_s, 60.0), 2), why)

    def _lacks(self, key: str, value: Any, what: str) -> None:
        self._set(key, value, f"PLACEHOLDER: the bag has no {what}")
        self.missing.append(f"The bag has no {what}, so {key} is a placeholder.")

    def _section(self, key: str, comment: str = "") -> None:
        self._lines += [""] * ("." not in key)
        self._line(key, "", comment)

    def _set(self, key: str, value: Any, comment: str = "") -> None:
        self._line(key, f" {_yaml(value)}", comment)

    def _line(self, key: str, value: str, comment: str) -> None:
        indent, name = "  " * (2 + key.count(".")), _yaml(key.rpartition(".")[2])
        self._lines.append(f"{indent}{name}:{value}" + f"  # {comment}" * bool(comment))


def _count(topic: TopicStatistics) -> int:
    return topic.timing.count


def _yaml(value: Any) -> str:
    """Return a value as YAML, quoted where a name would otherwise be read as something else."""
    return str(yaml.safe_dump([value], default_flow_style=True, width=math.inf)).strip()[1:-1]
