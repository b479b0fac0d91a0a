"""The launch files and the nodes under the real `ros2 launch`, `param` and `lifecycle`."""

import os
import re
import shutil
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path

import pytest
import yaml

from vla_ros.launching.description import Description, node_environment
from vla_ros.launching.isolation import claim_domain, isolated
from vla_ros.launching.processes import running

from support.paths import ROOT
from support.probe import PATIENCE_S, children

TOOLS = ("launch_ros", "ros2launch", "ros2param", "ros2lifecycle")
pytestmark = [
    pytest.mark.live,
    pytest.mark.skipif(
        not shutil.which("ros2") or not all(map(find_spec, TOOLS)),
        reason="needs launch_ros and the ros2 command with its verbs; the wheels have none",
    ),
]

GRASP = ROOT / "launch" / "grasp.launch.py"
INSTRUCTION = """it's: "red", $(var x) # [1]"""
# Two robots with no simulator, so that they share the launch's own domain. Neither is commanded.
PARENT = f"""
from launch import LaunchDescription
from launch.actions import GroupAction, IncludeLaunchDescription, LogInfo
from launch.substitutions import LaunchConfiguration
from launch_ros.actions import PushRosNamespace, SetParameter

def robot(**arguments):
    arguments = dict(sim="false", dry_run="true", policy="sweep", **arguments)
    return IncludeLaunchDescription({str(GRASP)!r}, launch_arguments=arguments.items())

def generate_launch_description():
    return LaunchDescription([
        GroupAction([
            PushRosNamespace("cell"),
            SetParameter("use_sim_time", True),
            robot(namespace="left", instruction={INSTRUCTION!r}),
        ]),
        robot(namespace="right", checkpoint="1e3"),
        LogInfo(msg=["config is ", LaunchConfiguration("config", default="the parent's own")]),
    ])
"""


class Launch:
    """A running `ros2 launch`, and the `ros2` command in its domain."""

    def __init__(self, process, log, environment):
        self.process, self.log, self.environment = process, log, environment

    def ros2(self, *words):
        """Ask again until the command succeeds, since the nodes may still be starting."""
        deadline_s = time.monotonic() + PATIENCE_S
        while True:
            command = ["ros2", *words[:2], "--no-daemon", "--spin-time", "2", *words[2:]]
            try:
                done = subprocess.run(
                    command, env=self.environment, capture_output=True, text=True, timeout=20
                )
            except subprocess.TimeoutExpired:  # it loses a reply that beats discovery
                done = None
            if done and done.returncode == 0:
                return done.stdout + done.stderr
            assert time.monotonic() < deadline_s, (done, self.log.read_text())

    def dump(self, node):
        while "version" not in (text := self.ros2("param", "dump", node)):
            assert self.process.poll() is None  # the node was up, but had not yet read its config
        return yaml.safe_load(text)[node]["ros__parameters"]

    def nodes(self, *words):
        """Return the ids of the child processes whose command lines have all of these words."""
        found = children(self.process.pid).items()
        return [pid for pid, line in found if set(words) <= set(line.split("\0"))]

    def wait_for(self, condition):
        deadline_s = time.monotonic() + PATIENCE_S
        while not condition():
            assert time.monotonic() < deadline_s, self.log.read_text()
            time.sleep(0.1)


@contextmanager
def launched(folder, *words):
    environment, log = isolated(os.environ, claim_domain()), folder / "launch.log"
    environment["PYTHONUNBUFFERED"] = "1"
    command = ["ros2", "launch", "--noninteractive", *map(str, words)]
    with (
        log.open("w") as out,
        subprocess.Popen(command, env=environment, stdout=out, stderr=out) as process,
    ):
        try:
            yield Launch(process, log, environment)
        finally:
            process.send_signal(signal.SIGINT)


@pytest.fixture(scope="module")
def two_robots(tmp_path_factory):
    folder = tmp_path_factory.mktemp("parent")
    (parent := folder / "parent.launch.py").write_text(PARENT)
    with launched(folder, parent) as launch:
        yield launch


def test_each_include_has_its_own_arguments(two_robots):
    left, right = map(two_robots.dump, ("/cell/left/motion_node", "/right/motion_node"))
    assert (left["instruction"], left["use_sim_time"]) == (INSTRUCTION, True)
    assert (right["instruction"], right["use_sim_time"]) == ("", False)
    assert left["force"]["topic"] == "/cell/left/force_torque_sensor_broadcaster/wrench"
    assert "String value is: 1e3" in two_robots.ros2(
        "param", "get", "/right/motion_node", "checkpoint"
    )
    assert "config is the parent's own" in two_robots.log.read_text()


def test_ros2_param_lists_describes_and_refuses(two_robots):
    ros2, node = two_robots.ros2, "/right/policy_node"
    two_robots.dump(node)
    assert {"motion.mode", "second_arm.joints"} <= set(ros2("param", "list", node).split())
    assert "not set" in ros2("param", "get", node, "motion.mode")
    described = ros2("param", "describe", node, "motion.horizon_s", "motion.mode")
    for words in ("ends at rest", "Read only: true", "Min value: 0.3", "'synchronous'"):
        assert words in described
    assert "Read only" not in ros2("param", "describe", node, "checkpoint")
    assert "read-only" in ros2("param", "set", node, "dry_run", "false")


def test_a_dump_starts_a_node_with_the_same_parameters(two_robots, tmp_path):
    before = two_robots.dump("/cell/left/motion_node")
    text = two_robots.ros2("param", "dump", "/cell/left/motion_node")
    (file := tmp_path / "dump.yaml").write_text(text.replace("/cell/left/motion_node:", "/**:"))
    command = [
        sys.executable,
        "-m",
        "vla_ros.nodes.motion_node",
        "--ros-args",
        "-r",
        "__ns:=/again",
    ]
    command += ["--params-file", str(file)]
    environment = node_environment() | two_robots.environment
    with running(Description({"motion_node": command}, environment, None)):
        assert two_robots.dump("/again/motion_node") == before


def test_ros2_lifecycle_manages_the_policy(two_robots):
    ros2, node = two_robots.ros2, "/right/policy_node"
    two_robots.wait_for(lambda: ros2("lifecycle", "get", node).startswith("active"))
    assert "successful" in ros2("lifecycle", "set", node, "deactivate")
    assert ros2("lifecycle", "get", node).startswith("inactive")


def test_the_end_of_one_robot_leaves_the_parent_and_the_other_running(two_robots):
    for node in ("/cell/left/motion_node", "/right/motion_node"):
        two_robots.dump(node)
    (left_policy,) = two_robots.nodes("vla_ros.nodes.policy_node", "__ns:=/cell/left")
    (right_motion,) = two_robots.nodes("vla_ros.nodes.motion_node", "__ns:=/right")
    os.kill(left_policy, signal.SIGKILL)
    os.kill(right_motion, signal.SIGKILL)
    two_robots.wait_for(lambda: not two_robots.nodes("__ns:=/right"))
    assert two_robots.dump("/cell/left/motion_node")  # it stays, to brake and to say why
    assert two_robots.process.poll() is None


def test_a_bad_setting_ends_the_launch_with_a_failure(tmp_path):
    with launched(tmp_path, GRASP, "task:=juggle") as launch:
        assert launch.process.wait(PATIENCE_S) == 1
    assert "simulation.task: Input should be" in launch.log.read_text()


def test_the_launch_of_a_simulation_stays_out_of_the_users_domain(tmp_path):
    with launched(tmp_path, GRASP, "policy:=sweep", "episodes:=0") as launch:
        launch.wait_for(lambda: "The model is warm" in launch.log.read_text())
        domain = re.search(r"in ROS domain (\d+)", launch.log.read_text())[1]
        assert domain != launch.environment["ROS_DOMAIN_ID"]
        for pid in launch.nodes("-m"):
            assert f"ROS_DOMAIN_ID={domain}" in Path(f"/proc/{pid}/environ").read_text().split("\0")
        seen = launch.ros2("node", "list", "--all").split()
        assert [node for node in seen if not node.startswith("/_ros2cli")] == []
