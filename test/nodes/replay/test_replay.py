"""Bags through the live nodes, as processes over DDS."""

import os
import pty
import re
import shutil
import subprocess
import sys
import termios
from contextlib import contextmanager
from pathlib import Path

import pytest
from std_msgs.msg import Bool
from trajectory_msgs.msg import JointTrajectory

from vla_ros import names
from vla_ros.config import load_config
from vla_ros.errors import RecordingError
from vla_ros.launching.isolation import claim_domain
from vla_ros.launching.replay import PAUSE, RESUME
from vla_ros.messages.inputs import nanoseconds
from vla_ros.names import CLOCK
from vla_ros.nodes.common.subscriptions import message_class
from vla_ros.nodes.replay.checks import check_replay
from vla_ros.parameter_file import find_config
from vla_ros.recordings.bags import open_bag
from vla_ros.recordings.writer import write_bag
from vla_ros.sim.robot import ARM_COMMAND, GRIPPER_COMMAND, JOINT_STATES, SENSOR_TYPES
from vla_ros.training.collect import collect_episode, episode_path

from support.paths import ROOT
from support.probe import PATIENCE_S, children, probing
from support.recorded import INSTRUCTION

RUN = [sys.executable, "-m", "vla_ros.cli", "run"]
LAUNCH_FILE = ROOT / "launch" / "replay.launch.py"
# Makes standard input the controlling terminal, and then becomes the command that follows.
ON_A_TERMINAL = [
    sys.executable,
    "-c",
    "import fcntl, os, sys, termios; fcntl.ioctl(0, termios.TIOCSCTTY, 0); "
    "os.execv(sys.argv[1], sys.argv[1:])",
]


@pytest.fixture(scope="module")
def bag(tmp_path_factory):
    """A demonstration, recorded commands included, under an awkward name."""
    folder = tmp_path_factory.mktemp("bags")
    collect_episode(folder, 0, 0)
    return episode_path(folder, 0, 0).rename(folder / "a:=b $(x) {y} 'é'")


@contextmanager
def started(command, **keywords):
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, **keywords) as process:
        try:
            yield process
        finally:
            process.terminate()


def announced_domain(process):
    return int(re.search(r"loopback only, in ROS domain (\d+)", process.stderr.readline())[1])


@pytest.mark.live
def test_a_bag_plays_to_its_end_and_is_summed_up(bag):
    with started([*RUN, "--bag", str(bag), "--policy", "sweep"]) as process:
        _, output = process.communicate(timeout=PATIENCE_S)
    assert process.returncode == 0, output
    summary = re.search(r"^Replayed \S+ s: action chunks (\d+), holds \d+, faults 0", output, re.M)
    assert summary, output
    assert int(summary[1]) > 0


@pytest.mark.live
def test_a_real_robots_config_pauses_loops_and_recovers_and_commands_nothing(bag, tmp_path):
    config = tmp_path / "real.yaml"
    text = find_config("ur5e_sim").read_text().replace("sim: true", "sim: false")
    config.write_text(f"{text}\n    motion:\n      max_hold_s: 1.0\n")
    command = [*RUN, "--bag", str(bag), "--loop", "--config", str(config), "--instruction", "lift"]
    command += ["--policy", "sweep"]
    keyboard, terminal = pty.openpty()
    settings = termios.tcgetattr(terminal)
    with (
        started([*ON_A_TERMINAL, *command], stdin=terminal, start_new_session=True) as process,
        probing(announced_domain(process)) as probe,
    ):
        commanded = []
        node = probe.node
        node.create_subscription(
            JointTrajectory, names.COMMANDED_TRAJECTORY, lambda m: commanded.append(m), 10
        )
        probe.wait_for(lambda: probe.state == "running" and commanded)
        probe.wait_for(lambda: probe.chunks and probe.joints)
        # Each is made after any publisher of the same node that must be absent, and so found after.
        published = (names.STATE, names.ACTION_CHUNK, CLOCK, JOINT_STATES)
        probe.wait_for(lambda: all(map(node.count_publishers, published)))
        probe.wait_for(lambda: "replay_node" in node.get_node_names())
        nodes = children(process.pid)
        for topic in (ARM_COMMAND, GRIPPER_COMMAND, INSTRUCTION):
            assert node.count_publishers(topic) == 0
        for topic in published:
            assert node.count_publishers(topic) == 1

        assert probe.call(PAUSE).success
        probe.wait(0.5)
        stamp, states = probe.joints.header.stamp, len(probe.states)
        probe.wait(1.5)  # longer than a stream may be silent, and than a hold may last
        assert (probe.joints.header.stamp, len(probe.states)) == (stamp, states)
        os.write(keyboard, b" ")
        probe.wait_for(lambda: probe.joints.header.stamp != stamp)
        assert probe.call(RESUME).success

        probe.publisher(Bool, names.HALT, listeners=2).publish(Bool(data=True))
        probe.wait_for(lambda: any("fault: halted" in state for state in probe.states))
        probe.wait_for(lambda: probe.state == "running")
        chunks, commands = len(probe.chunks), len(commanded)
        probe.wait_for(lambda: len(probe.chunks) > chunks + 2 and len(commanded) > commands + 2)
        stamps = [nanoseconds(chunk.header.stamp) for chunk in probe.chunks]
        assert stamps != sorted(stamps)
        assert not probe.commands

        os.write(keyboard, b"\x03")
        _, output = process.communicate(timeout=PATIENCE_S)
    assert re.search(r"passes: .* faults 1 \(the last: halted", output), output
    assert "Traceback" not in output
    assert len(nodes) == 4
    assert not any(Path(f"/proc/{pid}").exists() for pid in nodes)
    assert termios.tcgetattr(terminal) == settings
    os.close(keyboard)
    os.close(terminal)


@pytest.mark.parametrize("verb", ["run", "player_node"])
@pytest.mark.live
def test_a_chosen_domain_with_a_controller_or_a_driver_is_refused(bag, verb):
    domain = claim_domain()
    with probing(domain) as probe:  # which listens to the arm's commands
        command, sign = [*RUN, "--bag"], f"listens to {ARM_COMMAND}"
        if verb == "player_node":
            (listener,) = (s for s in probe.node.subscriptions if s.topic_name == ARM_COMMAND)
            probe.node.destroy_subscription(listener)
            kind = message_class(SENSOR_TYPES[JOINT_STATES])
            probe.node.create_publisher(kind, JOINT_STATES, 1)
            command = [sys.executable, "-m", "vla_ros.nodes.player_node"]
            sign = f"publishes {JOINT_STATES}"
        with started([*command, str(bag), "--domain-id", str(domain)]) as process:
            probe.wait_for(lambda: process.poll() is not None)
            output = process.stderr.read()
    assert process.returncode == 2
    assert sign in output
    assert "may be a real robot" in output
    assert probe.joints is None
    assert not probe.states


def test_a_missing_input_is_refused_with_the_near_name(bag):
    config = load_config(overrides={"cameras.wrist.topic": "/wrist/image"})
    with pytest.raises(RecordingError, match=r"/wrist/image\. Did you mean '/wrist/image_raw'"):
        check_replay(config, bag, listen=False)


def test_recorded_commands_cannot_pass_for_an_input(bag):
    config = load_config(overrides={"force.topic": ARM_COMMAND})
    with pytest.raises(RecordingError, match="has the type trajectory_msgs/msg/JointTrajectory"):
        check_replay(config, bag, listen=False)


def test_a_bag_without_an_instruction_needs_one(bag, tmp_path):
    with open_bag(bag) as source:
        write_bag(tmp_path / "mute", source.messages(SENSOR_TYPES))
    with pytest.raises(RecordingError, match="--instruction"):
        check_replay(load_config(), tmp_path / "mute", listen=False)
    check_replay(load_config(overrides={"instruction": "lift"}), tmp_path / "mute", listen=False)


def test_a_bags_warnings_are_shown(bag, tmp_path, capsys):
    copy = shutil.copytree(bag, tmp_path / "copy")
    (file,) = copy.glob("*.mcap")
    os.truncate(file, file.stat().st_size * 9 // 10)
    check_replay(load_config(), copy, listen=False)
    assert "Warning: " in capsys.readouterr().err


@pytest.mark.live
def test_the_launch_file_plays_a_bag_with_rosbag2(bag):
    pytest.importorskip("ros2bag", reason="needs rosbag2; the wheels have none")
    command = ["ros2", "launch", str(LAUNCH_FILE), f"bag:={bag}"]
    result = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE_S)
    assert result.returncode == 0
    assert re.search(r"action chunks [1-9]\d*, holds", result.stdout)
