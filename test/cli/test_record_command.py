"""`vla-ros record` as a process on real DDS."""

import json
import os
import resource
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from importlib import import_module

import pytest
import yaml
from action_msgs.msg import GoalStatusArray
from geometry_msgs.msg import Twist, WrenchStamped
from rclpy.qos import qos_profile_sensor_data
from rosbags.highlevel import AnyReader
from sensor_msgs.msg import Image, JointState
from std_msgs.msg import Float64, Float64MultiArray, String

from vla_ros import names
from vla_ros.launching.isolation import claim_domain
from vla_ros.messages import control, standard
from vla_ros.messages.commands import read_command
from vla_ros.messages.status import MotionStatus
from vla_ros.nodes.common.runtime import latched
from vla_ros.recordings.bags import open_bag, read_bag
from vla_ros.recordings.free_motion import recorded_urdfs
from vla_ros.recordings.labels.topics import ActionTopics
from vla_ros.recordings.writer import write_bag

from support.demonstrations import ACTION_GRIPPER
from support.probe import probing
from support.recorded import FORCE_OFFSET, NOISE, OUTCOME, STATE, said
from support.stand_in_grippers import HAS_CONTROL_MSGS, NO_CONTROL_MSGS
from support.streams import MS, T0, make_config

S = 1000 * MS


class Rig:
    """A robot that numbers its samples, and `vla-ros record` beside it."""

    def __init__(self, folder, probe, domain, **settings):
        self.probe, self.out, self.sent = probe, folder / "bags", 0
        self._folder, self._domain, self.process = folder, domain, None
        parameters = make_config(sim=not settings, **settings).model_dump(
            mode="json", exclude_defaults=True
        )
        (folder / "robot.yaml").write_text(yaml.dump({"/**": {"ros__parameters": parameters}}))
        advertise = probe.node.create_publisher
        self.state = advertise(String, STATE, latched())
        self.offset = advertise(WrenchStamped, FORCE_OFFSET, latched())
        self.outcome = advertise(String, OUTCOME, 10)
        self.status = advertise(String, names.MOTION_STATUS, 10)
        self._cameras = [advertise(Image, topic, 10) for topic in ("/lead", "/side")]
        self._joints = advertise(JointState, "/joints", qos_profile_sensor_data)
        self._force = advertise(WrenchStamped, "/force", 1000)
        self._arm = advertise(Float64MultiArray, "/command", qos_profile_sensor_data)
        self.state.publish(String(data="idle"))
        self.sensors = probe.node.create_timer(0.04, self._publish)

    def _publish(self):
        now = time.time_ns()
        for camera in self._cameras:
            camera.publish(standard.rgb_image("", now, "", NOISE[self.sent // 20 % 100]).data)
        self._joints.publish(standard.joint_state("", now, "abg", [0, 0, 0]).data)
        self._arm.publish(Float64MultiArray(data=[0.1, 0.2]))
        for sample in range(20):
            self._force.publish(standard.wrench("", now + sample, "", [self.sent, *[0] * 5]).data)
            self.sent += 1

    def start(self, *options):
        command = [sys.executable, "-m", "vla_ros.cli", "record", "--out", self.out, "--json"]
        command += ["--config", self._folder / "robot.yaml", "--domain-id", str(self._domain)]
        with (self._folder / "log").open("w") as log:
            self.process = subprocess.Popen(
                [*command, *options], stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=log
            )

    @property
    def log(self):
        return (self._folder / "log").read_text()

    def wait_for(self, text):
        self.probe.wait_for(lambda: text in self.log or self.process.poll() is not None)
        assert text in self.log

    def wait_for_a_recorded_command(self):
        """The recorder subscribes once it has found the publisher, so a match here is mutual."""
        self.probe.wait_for(self._arm.get_subscription_count)
        sent = self.sent
        self.probe.wait_for(lambda: self.sent > sent)

    def answer(self, question, text=""):
        self.wait_for(question)
        os.write(self.process.stdin.fileno(), f"{text}\n".encode())

    def finish(self):
        self.probe.wait_for(lambda: self.process.poll() is not None)
        return self.process.returncode, json.loads(self.process.communicate()[0] or "null")


@contextmanager
def recording(folder, *options, **settings):
    with probing(domain := claim_domain()) as probe:
        rig = Rig(folder, probe, domain, **settings)
        rig.start(*options)
        try:
            yield rig
        finally:
            rig.process.kill()
            rig.process.wait()


def numbers(bag):
    """Return the numbers of the force samples, of which none may be missing."""
    found = [int(message.deserialise().wrench.force.x) for message in read_bag(bag, ["/force"])]
    assert found == list(range(found[0], found[-1] + 1))
    return found


@pytest.mark.live
def test_an_episode_is_recorded_whole_and_a_kill_leaves_the_next_readable(tmp_path):
    with recording(tmp_path) as rig:
        urdf = "<robot><joint name='a'/></robot>"
        description = rig.probe.node.create_publisher(String, names.ROBOT_DESCRIPTION, latched())
        description.publish(String(data=urdf))
        rig.wait_for("Ready")
        rig.wait_for_a_recorded_command()
        rig.status.publish(
            String(data=MotionStatus(state="idle", instruction="<b>").model_dump_json())
        )
        rig.probe.wait(0.2)
        rig.offset.publish(standard.wrench("", 0, "", range(6)).data)
        rig.state.publish(String(data="running"))
        rig.probe.wait(0.3)
        rig.outcome.publish(String(data="success: lifted"))
        rig.state.publish(String(data="idle"))
        sent = rig.sent
        rig.wait_for("Saved")
        first = rig.out / "episode_00000"
        assert said(first) == ["<b>", "running", "success: lifted", "idle"]
        with open_bag(first) as bag:
            assert recorded_urdfs(bag, make_config()) == [urdf]
        assert numbers(first)[-1] >= sent - 1
        messages = list(read_bag(first))
        topics = [message.topic for message in messages]
        start = topics.index(STATE)
        assert {FORCE_OFFSET, "/lead", "/side", "/joints", "/command"} <= set(topics[:start])
        assert messages[start].time_ns - messages[topics.index("/force")].time_ns >= 2 * S

        # Too little follows to fill a chunk, so only a flush can put it on the disk.
        rig.state.publish(String(data="running"))
        second, sent = rig.out / "episode_00001", rig.sent
        rig.probe.wait_for(lambda: any(file.stat().st_size > 10**5 for file in second.glob("*")))
        rig.probe.wait_for(lambda: rig.sent > sent + 100)
        rig.sensors.cancel()
        rig.probe.wait_for(lambda: numbers(second)[-1] == rig.sent - 1)
        rig.process.kill()
        assert rig.finish() == (-signal.SIGKILL, None)
        assert numbers(second)[-1] == rig.sent - 1
        with open_bag(second) as bag:
            assert "cut short" in " ".join(bag.warnings)

        rig.start()
        rig.wait_for("Waiting for every input")
        rig.process.terminate()
        assert rig.finish()[1]["cut_short"] == [str(second)]
        assert f"{second} was cut short" in rig.log


@pytest.mark.live
def test_a_full_disk_stops_the_recording_and_what_fitted_is_readable(tmp_path):
    with recording(tmp_path) as rig:
        rig.wait_for("Ready")
        resource.prlimit(rig.process.pid, resource.RLIMIT_FSIZE, (1_500_000, 1_500_000))
        rig.state.publish(String(data="running"))
        assert rig.finish() == (2, None)
        assert "File too large" in rig.log
        assert "cut short" in rig.log
        assert "Traceback" not in rig.log
    with open_bag(bag := rig.out / "episode_00000") as opened:
        assert "cut short" in " ".join(opened.warnings)
    assert said(bag) == ["go", "running"]
    assert len(numbers(bag)) > 100


@pytest.mark.live
def test_enter_marks_an_episode_and_numbering_continues(tmp_path):
    (tmp_path / "bags").mkdir()
    write_bag(tmp_path / "bags/episode_00041", [standard.string(STATE, T0, "older")])
    with recording(tmp_path, "--manual", "--episodes", "1", "--instruction", "pour") as rig:
        rig.answer("Enter to start")
        rig.answer("Enter to end")
        rig.answer("Did it succeed", "N: spilled")
        status, figures = rig.finish()
    assert (status, figures["episodes"], figures["cut_short"]) == (0, 1, [])
    assert figures["bags"][0]["bag"] == str(rig.out / "episode_00042")
    assert said(rig.out / "episode_00042") == ["pour", "running", "idle", "failure: spilled"]
    assert said(rig.out / "episode_00041") == ["older"]


PLANNER = {
    "kind": "vlm",
    "views": ["lead"],
    "question": "The belt runs at {belt}. Is the way clear?",
    "values": {"belt": {"topic": "/belt"}},
    "vocabulary": {"way": ["clear", "blocked"]},
    "speeds": {"way": {"clear": 1.0, "blocked": 0.0}},
}
SECOND_ARM = {
    "joints": ["c"],
    "command_topic": "/twist",
    "min_position": -1,
    "max_position": 1,
    "max_velocity": 1,
    "max_acceleration": 5,
    "max_jerk": 60,
}


@pytest.mark.live
def test_commands_of_any_type_and_the_planners_values_are_recorded(tmp_path):
    second = {"joint": "h", "command_topic": "/fingers", "open": 1, "closed": 0}
    settings = {"gripper": ACTION_GRIPPER, "second_arm": SECOND_ARM, "second_gripper": second}
    with recording(tmp_path, "--manual", "--episodes=1", planner=PLANNER, **settings) as rig:
        advertise = rig.probe.node.create_publisher
        advertise(Float64, "/belt", latched()).publish(Float64(data=0.5))
        sent = {
            "/hand/target": Float64MultiArray(data=[0.02]),
            "/hand/_action/status": GoalStatusArray(),
            "/fingers": JointState(name=["h"], position=[0.3]),
            "/twist": Twist(),
        }
        publishers = {topic: advertise(type(message), topic, 10) for topic, message in sent.items()}
        rig.probe.wait_for(lambda: all(p.get_subscription_count() for p in publishers.values()))
        publishers.pop("/hand/target").publish(sent["/hand/target"])  # only on a change
        rig.answer("Enter to start")
        rig.wait_for("Enter to end")
        for topic, publisher in publishers.items():
            publisher.publish(sent[topic])
        rig.probe.wait(0.1)
        rig.answer("Enter to end")
        rig.answer("Did it succeed", "y")
        (saved,) = rig.finish()[1]["bags"]
    assert any("/twist is a geometry_msgs/msg/Twist" in warning for warning in saved["warnings"])
    kept = {m.topic: m.deserialise() for m in read_bag(rig.out / "episode_00000", [*sent, "/belt"])}
    assert kept.keys() == {*sent, "/belt"}
    assert (kept["/belt"].data, kept["/hand/target"].data[0]) == (0.5, 0.02)
    assert kept["/fingers"].position[0] == 0.3


@pytest.mark.live
@pytest.mark.skipif(not HAS_CONTROL_MSGS, reason=NO_CONTROL_MSGS)
@pytest.mark.parametrize("name", ["GripperCommand", "ParallelGripperCommand"])
def test_an_actions_goal_events_and_feedback_are_recorded_as_ros_serialises_them(name, tmp_path):
    action = getattr(import_module("control_msgs.action"), name)
    if not hasattr(service := action.Impl.SendGoalService, "Event"):
        pytest.skip("needs service introspection, which came after Humble")
    request, feedback = service.Request(), action.Impl.FeedbackMessage()
    request.goal.command.position = 0.01 if name == "GripperCommand" else [0.01]
    if name == "GripperCommand":
        feedback.feedback.stalled = True
    topics = ActionTopics.of("/hand")
    with recording(tmp_path, "--manual", "--episodes=1", gripper=ACTION_GRIPPER) as rig:
        events = rig.probe.publisher(service.Event, topics.goal_events)
        events.publish(service.Event(request=[request]))
        events.publish(service.Event(response=[service.Response(accepted=True)]))
        feedbacks = rig.probe.node.create_publisher(type(feedback), topics.feedback, 10)
        rig.probe.node.create_timer(0.05, lambda: feedbacks.publish(feedback))
        for question in ("Enter to start", "Enter to end", "Did it succeed"):
            rig.answer(question)
        rig.finish()
    (event,) = read_bag(bag := rig.out / "episode_00000", [topics.goal_events])
    assert read_command(event, ["g"]).positions.tolist() == [[0.01]]
    stalls = {control.deserialise(m).feedback.stalled for m in read_bag(bag, [topics.feedback])}
    assert stalls == ({True} if name == "GripperCommand" else set())
    with AnyReader([bag]) as reader:
        assert topics.goal_events in reader.topics


def test_a_simulation_is_not_recorded_without_its_domain(tmp_path):
    command = [sys.executable, "-m", "vla_ros.cli", "record", "--out", tmp_path / "bags"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert (done.returncode, list(tmp_path.iterdir())) == (2, [])
    assert "--domain-id" in done.stderr
