"""Simulated cells share a domain by their namespaces, and one of them may be its clock."""

import time
from contextlib import contextmanager
from dataclasses import replace

import pytest
from rclpy.qos import qos_profile_sensor_data
from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import JointState

from vla_ros.errors import ConfigError
from vla_ros.launching.description import describe
from vla_ros.launching.isolation import claim_domain, is_marked_isolated
from vla_ros.launching.processes import running
from vla_ros.messages.inputs import nanoseconds

from support.probe import probing

SLOW = {"use_sim_time": True, "simulation.real_time_factor": 0.1}


@contextmanager
def cell(domain, namespace, settings):
    """Give the process of a sim_node that is only a robot."""
    whole = describe(
        "ur5e_sim", {"simulation.episodes": 0, **settings}, domain, namespace=namespace
    )
    with running(replace(whole, commands={"sim_node": whole.commands["sim_node"]})) as processes:
        yield processes["sim_node"]


def latest(probe, kind, topic):
    heard = []
    probe.node.create_subscription(kind, topic, lambda m: heard.append(m), qos_profile_sensor_data)
    probe.wait_for(lambda: heard)
    return heard[-1]


@pytest.mark.live
def test_one_cell_is_the_clock_beside_one_on_real_time_and_a_second_clock_is_refused(capfd):
    domain = claim_domain()
    with (
        probing(domain) as probe,
        cell(domain, "left", SLOW) as left,
        cell(domain, "/", {}) as root,
    ):
        stamp_ns = nanoseconds(latest(probe, JointState, "/left/joint_states").header.stamp)
        assert 0 < stamp_ns <= nanoseconds(latest(probe, Clock, "/clock").clock) < 3600e9
        probe.wait_for(lambda: probe.joints)
        assert probe.joints.header.stamp.sec > time.time() - 3600
        probe.wait_for(
            lambda: {"/left/sim_node: status", "sim_node: status"} <= {*probe.diagnostics}
        )
        assert is_marked_isolated(domain, "/left")

        with cell(domain, "right", SLOW) as right:
            probe.wait_for(lambda: right.poll() is not None)
        assert (left.poll(), root.poll(), right.returncode) == (None, None, 2)
    assert "Run this cell without use_sim_time" in capfd.readouterr().err


@pytest.mark.live
@pytest.mark.parametrize("topic", ["/joint_states", "/left/joint_states"])
def test_a_cell_in_a_namespace_refuses_a_driver_there_or_at_the_root(topic, capfd):
    domain = claim_domain()
    with probing(domain) as probe:
        probe.node.create_publisher(JointState, topic, 1)
        with cell(domain, "left", {}) as left:
            probe.wait_for(lambda: left.poll() is not None)
    assert left.returncode == 2
    assert f"something else publishes {topic}" in capfd.readouterr().err


def test_a_config_with_absolute_topics_starts_no_cell_in_a_namespace():
    with pytest.raises(ConfigError, match="Remove the leading /"):
        describe("ur5e_sim", {"gripper.command_topic": "/gripper/commands"}, namespace="left")
