"""A motion_node that starts with the tool pressing knows it from the one before."""

import signal
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
from geometry_msgs.msg import WrenchStamped
from sensor_msgs.msg import JointState
from std_msgs.msg import Float64MultiArray, String

from vla_ros import names
from vla_ros.errors import ConfigError
from vla_ros.launching.description import Description, node_command, node_environment
from vla_ros.launching.isolation import claim_domain, isolated
from vla_ros.launching.processes import running
from vla_ros.messages import standard
from vla_ros.messages.status import Heartbeat
from vla_ros.motion.supervisor import RefusedError
from vla_ros.nodes.motion.remembered_zeros import RememberedZeros

from support.bench import Bench
from support.probe import probing
from support.streams import make_config
from support.two_arms import config_file
from support.weighed_arm import CENTER_M, DOWN, Tool, WeighedArm
from support.weighed_arm import config_file as config_file_with_payload

KEPT = Path(__file__).parents[2] / "kept" / "force_zeros"
FREE, PRESSING = (3.0, 0, -20.0, 0, 0, 0), (3.0, 0, 35.0, 0, 0, 0)


@pytest.fixture(autouse=True)
def _own_home(monkeypatch, tmp_path):
    monkeypatch.setenv("ROS_HOME", str(tmp_path / "home"))


def restarted(wrench, domain_id=0):
    bench = Bench(start=False)
    zeros = RememberedZeros(bench.supervisor.arms, domain_id)
    bench.wrench = wrench
    bench.run(0.3)
    return bench, zeros


def started(wrench, domain_id=0):
    bench, zeros = restarted(wrench, domain_id)
    bench.supervisor.start(bench.now)
    zeros.save()
    return bench, zeros


def test_the_contact_is_remembered_through_any_number_of_restarts_until_a_tare():
    started(FREE)
    for _ in range(2):
        bench, zeros = restarted(PRESSING)
        zeros.forget_if_unloaded()
        for request in (bench.supervisor.start, bench.supervisor.back_off):
            with pytest.raises(RefusedError, match=r"under load|by hand"):
                request(bench.now)
    assert started(PRESSING, domain_id=1)[0].state == "running"  # another robot's
    bench.supervisor.tare(bench.now)
    zeros.save()
    assert started(PRESSING)[0].state == "running"


def test_an_arm_that_was_left_free_may_have_any_bias_next_time():
    _, zeros = started(FREE)
    zeros.forget_if_unloaded()
    assert started(PRESSING)[0].state == "running"


@pytest.mark.parametrize("version", [1, 2])
def test_each_version_of_the_file_is_read(version, tmp_path):
    started(PRESSING)
    (file,) = (tmp_path / "home").rglob("*.json")
    file.write_bytes((KEPT / f"version_{version}.json").read_bytes())
    assert restarted(PRESSING)[0].supervisor.sensors.loaded()
    assert restarted(FREE)[0].supervisor.sensors.unloaded()


def test_the_weight_at_another_tilt_is_no_load_for_the_next_node(tmp_path):
    config = config_file_with_payload(tmp_path, {"mass_kg": 3.0, "center_m": list(CENTER_M)})
    first = WeighedArm(Tool(3.0), config)
    free = first.supervisor.sensors.free
    zeros = RememberedZeros(first.supervisor.arms, 0)
    first.supervisor.sensors.free = free
    zeros.save()
    second = WeighedArm(Tool(3.0), config, DOWN + np.array([0, 0, 0, 1.5, 0, 0]), start=False)
    RememberedZeros(second.supervisor.arms, 0)
    assert second.supervisor.sensors.unloaded()
    second.physics.contact_n = -3.0 * second.weight_change()  # it reads as remembered again
    second.run(0.25)
    assert second.supervisor.sensors.loaded()


def test_a_folder_that_cannot_be_written_or_a_damaged_file_is_named(tmp_path):
    (tmp_path / "home").touch()
    with pytest.raises(RefusedError, match="Set ROS_HOME"):
        started(FREE)
    (tmp_path / "home").unlink()
    started(FREE)
    (file,) = (tmp_path / "home").rglob("*.json")
    file.write_text("{")
    with pytest.raises(ConfigError, match="See that the tool is free"):
        restarted(FREE)


@pytest.mark.live
def test_a_node_that_is_killed_after_a_force_stop_does_not_let_the_next_press_harder(tmp_path):
    config = make_config(**{"arm.controller": "forward", "motion.heartbeat_timeout_s": 5.0})
    settings = config.model_dump(mode="json", exclude_defaults=True)
    command = node_command(
        sys.executable, "motion_node", [], {"config": config_file(tmp_path, settings)}
    )
    domain, wrench = claim_domain(), list(FREE)

    @contextmanager
    def motion_node():
        environment = isolated(node_environment(), domain)
        with running(Description({"motion_node": command}, environment, domain)) as processes:
            yield processes["motion_node"]

    with probing(domain) as probe:
        joints = probe.node.create_publisher(JointState, "/joints", 100)
        force = probe.node.create_publisher(WrenchStamped, "/force", 100)
        beats = probe.node.create_publisher(String, names.HEARTBEAT, 10)
        for topic in ("/command", "/grip"):
            probe.node.create_subscription(Float64MultiArray, topic, lambda _: None, 10)

        def publish():
            joints.publish(standard.joint_state("", time.time_ns(), "abg", [0, 0, 0]).data)
            force.publish(standard.wrench("", time.time_ns(), "", wrench).data)
            beats.publish(String(data=Heartbeat().model_dump_json()))

        probe.node.create_timer(0.01, publish)
        with motion_node() as first:
            probe.wait_for(lambda: probe.call(names.START).success)
            wrench[:] = PRESSING
            probe.wait_for_state("over force.max_force_n")
            first.send_signal(signal.SIGKILL)
        with motion_node():
            probe.wait_for_state("the tool is under load")
            wrench[:] = FREE
            probe.wait_for(lambda: probe.state == "idle")
