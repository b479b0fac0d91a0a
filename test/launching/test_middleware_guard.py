"""No simulation runs on a middleware, or with a setting, that could take it off this machine."""

import os
import subprocess
import sys
from dataclasses import replace

import pytest

from vla_ros.errors import ConfigError
from vla_ros.launching import isolation
from vla_ros.launching.description import describe
from vla_ros.launching.fastdds import ISOLATED, RANGE
from vla_ros.launching.processes import running

from support.probe import PATIENCE_S, probing

ZENOH, FAST_DDS, CYCLONE = "rmw_zenoh_cpp", "rmw_fastrtps_cpp", "rmw_cyclonedds_cpp"
LOCAL = {RANGE: "LOCALHOST", "SKIP_DEFAULT_XML_FILE": "1"}
# No wheel has rmw_zenoh, so ROS is made to say that it has loaded it.
AS_ON_ZENOH = (
    f"import rclpy, runpy, sys; rclpy.get_rmw_implementation_identifier = lambda: '{ZENOH}'; "
    "runpy.run_module(sys.argv.pop(1), run_name='__main__')"
)


def distribution_with(folder, *middlewares):
    index = folder / "share/ament_index/resource_index/rmw_typesupport"
    index.mkdir(parents=True)
    for name in ("rmw_implementation", *middlewares):
        (index / name).touch()
    return {"AMENT_PREFIX_PATH": str(folder)}


@pytest.mark.parametrize(
    ("installed", "chosen"),
    [((), FAST_DDS), ((ZENOH, CYCLONE, FAST_DDS), FAST_DDS), ((ZENOH, CYCLONE), CYCLONE)],
)
def test_a_simulation_names_its_middleware_whatever_the_default_is(installed, chosen, tmp_path):
    environment = distribution_with(tmp_path, *installed)
    assert isolation.isolated(environment, 50)["RMW_IMPLEMENTATION"] == chosen


def test_with_zenoh_alone_a_simulation_is_refused_and_a_robot_is_not(tmp_path, monkeypatch):
    monkeypatch.setenv("AMENT_PREFIX_PATH", distribution_with(tmp_path, ZENOH)["AMENT_PREFIX_PATH"])
    monkeypatch.delenv("RMW_IMPLEMENTATION")
    with pytest.raises(ConfigError, match="rmw_zenoh_cpp cannot"):
        describe("ur5e_sim", {})
    assert not isolation.on_loopback()
    assert describe("ur5e_sim", {"sim": False}).commands


@pytest.mark.parametrize(
    "name", ["ROS_STATIC_PEERS", "ROS_DISCOVERY_SERVER", "ROS2_EASY_MODE", "CYCLONEDDS_URI"]
)
def test_a_setting_that_overrules_the_range_is_a_route_out(name):
    assert isolation.route_out(LOCAL, [FAST_DDS, CYCLONE], 2) is None
    assert name in isolation.route_out({**LOCAL, name: "robot.invalid"}, [FAST_DDS], 2)


def test_a_profile_with_a_peer_is_a_route_out(tmp_path):
    peer = "<initialPeersList><locator><udpv4><address>robot.invalid</address></udpv4></locator>"
    (file := tmp_path / "lab.xml").write_text(f"<profiles>{peer}</initialPeersList></profiles>")
    environment = {**LOCAL, "FASTDDS_DEFAULT_PROFILES_FILE": str(file)}
    assert "profile" in isolation.route_out(environment, [FAST_DDS], 3)


@pytest.mark.parametrize(
    "words",
    [
        ["vla_ros.nodes.motion_node"],
        ["vla_ros.nodes.sim_node", "--domain-id", os.environ["ROS_DOMAIN_ID"]],
        ["vla_ros.cli", "record", "--out", "bags", "--domain-id", os.environ["ROS_DOMAIN_ID"]],
    ],
    ids=lambda words: words[0],
)
def test_a_simulations_config_started_by_hand_on_zenoh_is_refused(words, tmp_path):
    done = subprocess.run(
        [sys.executable, "-c", AS_ON_ZENOH, *words],
        env={key: value for key, value in os.environ.items() if key != ISOLATED},
        cwd=tmp_path,
        capture_output=True,
        text=True,
        timeout=PATIENCE_S,
    )
    assert done.returncode == 2
    assert f"its middleware, {ZENOH}, is not known" in done.stderr


@pytest.mark.live
def test_the_users_middleware_is_not_loaded_before_the_simulation_chooses_its_own():
    cell = describe("ur5e_sim", {"simulation.episodes": 0})
    environment = {**cell.environment, "RMW_IMPLEMENTATION": ZENOH}
    by_hand = replace(cell, commands={"sim": cell.commands["sim_node"]}, environment=environment)
    with running(by_hand) as processes, probing(cell.isolated_domain) as probe:
        probe.wait_for(lambda: probe.joints or processes["sim"].poll() is not None)
        assert probe.joints
