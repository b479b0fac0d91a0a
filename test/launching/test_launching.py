import os
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest

from vla_ros.config import load_config
from vla_ros.errors import ConfigError
from vla_ros.launching import isolation
from vla_ros.launching.description import describe
from vla_ros.launching.replay import describe_replay
from vla_ros.sim.robot import SENSOR_TYPES

from support.probe import PATIENCE_S

ROUTES_OUT = {
    "ROS_DOMAIN_ID": "42",
    "ROS_AUTOMATIC_DISCOVERY_RANGE": "SUBNET",
    "ROS_STATIC_PEERS": "robot.invalid",
    "ROS_DISCOVERY_SERVER": "robot.invalid:11811",
    "FASTRTPS_DEFAULT_PROFILES_FILE": "lab.xml",
    "CYCLONEDDS_URI": "lab.xml",
    "RMW_IMPLEMENTATION": "rmw_zenoh_cpp",
    "ROS_LOCALHOST_ONLY": "0",
}


@pytest.fixture
def lab_network(monkeypatch):
    """These tests only describe processes; none is started in this environment."""
    for key, value in ROUTES_OUT.items():
        monkeypatch.setenv(key, value)


@pytest.mark.usefixtures("lab_network")
@pytest.mark.parametrize("sim", [None, True, "true", "True", "yes", "on", "1"])
def test_a_simulation_is_isolated_whatever_the_environment_says(sim):
    assert sim is None or load_config(overrides={"sim": sim}).sim
    description = describe("ur5e_sim", {"sim": sim})
    environment = description.environment
    assert "sim_node" in description.commands
    assert environment["ROS_DOMAIN_ID"] == str(description.isolated_domain) != "42"
    assert environment["ROS_AUTOMATIC_DISCOVERY_RANGE"] == "LOCALHOST"
    assert not ROUTES_OUT.items() & environment.items()


def test_humble_gets_its_own_loopback_switch():
    assert isolation.isolated({"ROS_DISTRO": "humble"}, 5)["ROS_LOCALHOST_ONLY"] == "1"


@pytest.mark.usefixtures("lab_network")
def test_a_real_robot_keeps_its_network_and_has_nothing_that_starts_it():
    description = describe("ur5e_sim", {"sim": "false"})
    assert list(description.commands) == ["policy_node", "motion_node"]
    assert ROUTES_OUT.items() <= description.environment.items()


def test_a_domain_that_is_claimed_or_in_use_is_passed_over(monkeypatch):
    claimed = isolation.claim_domain()
    used = isolation.claim_domain()
    isolation._claims.pop().close()
    monkeypatch.setattr(isolation, "_DOMAINS", [claimed, used, int(os.environ["ROS_DOMAIN_ID"])])
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as participant:
        participant.bind(("127.0.0.1", 7410 + 250 * used))
        with pytest.raises(ConfigError, match="in use"):
            isolation.claim_domain()
    assert isolation.claim_domain() == used


@pytest.mark.parametrize("domain", [-1, 233, "seven"])
def test_a_bad_domain_is_refused(domain):
    with pytest.raises(ConfigError, match="0 to 232"):
        describe("ur5e_sim", {}, domain)


@pytest.mark.usefixtures("lab_network")
@pytest.mark.parametrize("rosbag2", [False, True])
@pytest.mark.parametrize("sim", [False, True])
def test_a_replay_is_an_isolated_dry_run_whatever_it_is_told(sim, rosbag2):
    overrides = {"sim": sim, "dry_run": False}
    replay = describe_replay("ur5e_sim", overrides, Path("bag"), rosbag2=rosbag2)
    commands, environment = replay.nodes.commands, replay.nodes.environment
    assert environment["ROS_DOMAIN_ID"] == str(replay.domain) != "42"
    assert environment["ROS_AUTOMATIC_DISCOVERY_RANGE"] == "LOCALHOST"
    assert not ROUTES_OUT.items() & environment.items()
    assert "sim_node" not in commands
    assert {"dry_run:=true", "use_sim_time:=true"} <= set(commands["motion_node"])
    assert "dry_run:=false" not in commands["motion_node"]


@pytest.mark.parametrize(("instruction", "extra"), [("", {"/vla/instruction"}), ("lift", set())])
def test_rosbag2_is_given_only_the_inputs(instruction, extra):
    replay = describe_replay("ur5e_sim", {"instruction": instruction}, Path("-l"), rosbag2=True)
    command = replay.nodes.commands["rosbag2_player"]
    assert command[:4] == ["ros2", "bag", "play", str(Path.cwd() / "-l")]
    assert set(command[command.index("--topics") + 1 :]) == {*SENSOR_TYPES, *extra}


def test_a_node_ends_under_a_hail_of_signals():
    """The kernel sends one for each thread of a parent that is killed."""
    script = """
import time
from vla_ros.nodes.common.runtime import run_node

def body(stopped):
    print("ready", flush=True)
    end_s = time.monotonic() + 0.5
    while time.monotonic() < end_s or not stopped():
        pass
    print("stopped", flush=True)

run_node("node", body)
"""
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE) as node:
        try:
            assert node.stdout.readline() == b"ready\n"
            deadline_s = time.monotonic() + PATIENCE_S
            while node.poll() is None and time.monotonic() < deadline_s:
                node.terminate()
        finally:
            node.kill()
        assert node.stdout.read() == b"stopped\n"


def test_a_real_robot_ignores_the_simulations_arguments():
    robot = describe("ur5e", {"simulation.controller": "scaled_joint_trajectory_controller"})
    assert "scaled" not in " ".join(robot.commands["motion_node"])
