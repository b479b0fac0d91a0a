"""Our transports reach as far as the user's settings would have, and no further."""

import json
import os
import shutil
import subprocess
import sys
from xml.etree import ElementTree

import pytest

from vla_ros.diagnostics import timing
from vla_ros.errors import ConfigError
from vla_ros.launching import fastdds
from vla_ros.launching.fastdds import RANGE, Needs, settings_for
from vla_ros.parameter_file import find_config

MOTION = Needs(images=False, prompt_replies=True)
LOCAL = {RANGE: "LOCALHOST"}
LARGE_IMAGES = find_config("ur5e_sim").with_name(timing.PROFILE)
# Its comment and its first line are not XML, but Fast DDS takes them.
THEIRS = """
<?xml version="1.0"?><!-- for --ros-args -->
<dds xmlns="http://www.eprosima.com"><profiles>
  <transport_descriptors>
    <transport_descriptor><transport_id>ring</transport_id><type>SHM</type></transport_descriptor>
    <transport_descriptor><transport_id>wire</transport_id><type>UDPv4</type>
      <interfaceWhiteList><address>127.0.0.1</address></interfaceWhiteList></transport_descriptor>
  </transport_descriptors>
  <participant profile_name="lab" is_default_profile="true"><rtps>
    <userTransports>{}</userTransports><useBuiltinTransports>false</useBuiltinTransports>
    <port><portBase>{}</portBase></port>
  </rtps></participant>
  <data_reader profile_name="/lab/topic"/>
</profiles></dds>
"""
# Prints the ports that a node listens on, and whether it has shared memory.
REPORT = """
import json, os, rclpy
from vla_ros.nodes.common.middleware import NO_IMAGES, ros_context, uses_shared_memory
{before}
with ros_context([], NO_IMAGES):
    node = rclpy.create_node("sockets")
    own = [os.readlink(e.path) for e in os.scandir("/proc/self/fd") if e.is_symlink()]
    rows = [line.split() for line in open("/proc/self/net/udp")]
    bound = [row[1].split(":") for row in rows if f"socket:[{{row[9]}}]" in own]
    print(json.dumps([[(host, int(port, 16)) for host, port in bound], uses_shared_memory()]))
    node.destroy_node()
"""
LOOPBACK = "0100007F"


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def their_profile(folder, *transports, port=7400, name="lab.xml"):
    listed = "".join(f"<transport_id>{each}</transport_id>" for each in transports)
    (folder / name).write_text(THEIRS.format(listed, port))
    return {"FASTRTPS_DEFAULT_PROFILES_FILE": str(folder / name)}


def texts(settings, path):
    return [each.text for each in ElementTree.fromstring(settings.profile).findall(f".//{path}")]


def transports(settings):
    return texts(settings, "userTransports/transport_id")


@pytest.mark.parametrize("reach", ["", "SUBNET", "SYSTEM_DEFAULT"])
def test_on_a_network_only_the_transport_changes(reach):
    settings = settings_for(MOTION, {RANGE: reach, "ROS_STATIC_PEERS": "robot.invalid"}, 2)
    assert transports(settings) == ["vla_ros_UDPv4"]
    assert not settings.ros_variables
    assert not texts(settings, "builtin") + texts(settings, "interfaceWhiteList")


@pytest.mark.parametrize(
    ("environment", "peers"),
    [
        (LOCAL, []),
        ({RANGE: "localhost"}, []),  # rcl takes what it does not know for LOCALHOST
        ({**LOCAL, "ROS_STATIC_PEERS": "127.0.0.2;127.0.0.3"}, ["127.0.0.2", "127.0.0.3"]),
        ({"ROS_LOCALHOST_ONLY": "1", "ROS_STATIC_PEERS": "127.0.0.2"}, []),
    ],
)
def test_the_localhost_range_has_its_peers_and_no_multicast(environment, peers):
    settings = settings_for(MOTION, environment, 2)
    assert texts(settings, "initialPeersList//address") == [*peers, "127.0.0.1"]
    assert len(texts(settings, "metatrafficUnicastLocatorList/locator")) == 1
    assert settings.ros_variables[RANGE] == "SYSTEM_DEFAULT"


def test_each_distribution_heeds_only_its_own_switch():
    humble, old_switch = {"ROS_DISTRO": "humble"}, {"ROS_LOCALHOST_ONLY": "1"}
    confined = settings_for(MOTION, humble | old_switch, 2)
    assert texts(confined, "interfaceWhiteList/address") == ["127.0.0.1"]
    assert not settings_for(MOTION, humble | LOCAL, 2).ros_variables
    assert not settings_for(MOTION, old_switch, 3).ros_variables


@pytest.mark.parametrize(
    "environment",
    [
        {RANGE: "OFF"},
        {"ROS2_EASY_MODE": "127.0.0.1"},
        {"FASTDDS_BUILTIN_TRANSPORTS": "SHM"},
        {"FASTDDS_BUILTIN_TRANSPORTS": "LARGE_DATA?max_msg_size=1MB"},
    ],
)
def test_a_choice_of_other_transports_is_left_alone(environment):
    assert settings_for(MOTION, environment, 3) is None


def test_a_profile_keeps_all_but_its_shared_memory_and_gains_no_network(tmp_path):
    settings = settings_for(MOTION, their_profile(tmp_path, "ring", "wire"), 2)
    assert transports(settings) == ["wire"]
    assert texts(settings, "portBase") == ["7400"]
    assert texts(settings, "data_reader[@profile_name='/lab/topic']")
    assert settings_for(MOTION, their_profile(tmp_path, "ring"), 2) is None


def test_the_working_folders_profile_counts_as_it_does_for_fast_dds(tmp_path):
    their_profile(tmp_path, "wire", name="DEFAULT_FASTDDS_PROFILES.xml")
    assert transports(settings_for(MOTION, {}, 3)) == ["wire"]
    assert "wire" not in transports(settings_for(MOTION, {}, 2))
    assert "wire" not in transports(settings_for(MOTION, {"SKIP_DEFAULT_XML_FILE": "1"}, 3))


def test_a_profile_that_cannot_be_read_is_refused_by_name(tmp_path):
    (tmp_path / "cut.xml").write_text("<profiles>")
    with pytest.raises(ConfigError, match=r"cut\.xml"):
        settings_for(MOTION, {"FASTDDS_DEFAULT_PROFILES_FILE": "cut.xml"}, 3)


@pytest.mark.parametrize("allowed", [212_992, 4 << 20])
def test_images_keep_shared_memory_where_sockets_are_too_small(allowed, monkeypatch):
    for module in (fastdds, timing):
        monkeypatch.setattr(module, "largest_buffer", lambda _="r": allowed)
    small, settings = allowed < 1 << 20, settings_for(Needs(), {}, 2)
    assert ("vla_ros_SHM" in transports(settings)) == small
    assert texts(settings, "receiveBufferSize") == [str(allowed)]
    assert transports(settings_for(MOTION, {}, 2)) == ["vla_ros_UDPv4"]
    assert "rmem_max" in timing.image_loss_cure()
    assert (timing.PROFILE in timing.image_loss_cure()) == small


def test_images_keep_the_shared_memory_that_a_profile_asks_for():
    environment = {"FASTRTPS_DEFAULT_PROFILES_FILE": str(LARGE_IMAGES)}
    assert "large_shared_memory" in transports(settings_for(Needs(), environment, 2))
    assert "large_shared_memory" not in transports(settings_for(MOTION, environment, 2))


def report(environment, before="", prefix=()):
    command = [*prefix, sys.executable, "-c", REPORT.format(before=before)]
    return subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)


def sockets(environment, before=""):
    if "fastrtps" not in os.environ["RMW_IMPLEMENTATION"]:
        pytest.skip("the middleware is not Fast DDS")
    done = report(environment, before)
    assert done.returncode == 0, done.stderr
    assert "Error" not in done.stdout
    return json.loads(done.stdout.splitlines()[-1])


def first_port(base=7400):
    """That of multicast discovery."""
    return base + 250 * int(os.environ["ROS_DOMAIN_ID"])


def test_a_simulations_node_has_sockets_on_loopback_alone():
    bound, shared = sockets({})
    assert not shared
    assert {host for host, port in bound if port - first_port() in range(1, 250)} == {LOOPBACK}


@pytest.mark.skipif(os.environ.get("ROS_DISTRO") == "humble", reason="it has multicast on loopback")
def test_a_node_on_localhost_obeys_its_profile_and_joins_no_multicast(tmp_path):
    profile = their_profile(tmp_path, "ring", port=7500)
    bound, shared = sockets({fastdds.ISOLATED: "", **profile})
    offsets = [port - first_port(7500) for _, port in bound]
    assert not shared
    assert 0 not in offsets
    assert any(offset in range(10, 74) for offset in offsets)


@pytest.mark.skipif(os.environ.get("ROS_DISTRO") == "humble", reason="it has multicast on loopback")
def test_a_process_that_has_had_a_node_keeps_the_range_that_ros_gives_it():
    before = "rclpy.init(args=[]); rclpy.create_node('first').destroy_node(); rclpy.shutdown()"
    bound, shared = sockets({}, before)
    assert shared
    assert first_port() not in [port for _, port in bound]


def test_a_profile_that_fast_dds_rejects_leaves_no_transport(tmp_path):
    without_network = ["unshare", "--map-root-user", "--net"]
    if not shutil.which("unshare") or subprocess.call([*without_network, "true"]):
        pytest.skip("no network namespace can be made, and a failure here would send multicast")
    done = report(their_profile(tmp_path, "wire", port="many"), prefix=without_network)
    assert done.returncode != 0
    assert "error creating node" in done.stderr
