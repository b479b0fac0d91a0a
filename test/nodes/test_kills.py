"""A node dies or freezes while the arm moves. `pytest -s` prints the times to rest.

The judge is the simulated controller, given each command at the time that it is stamped with.
"""

import signal
from pathlib import Path

import numpy as np
import pytest

from vla_ros import names

from support.bench import CYCLE
from support.fault_scenarios import FaultScenarios
from support.reference import assert_goes_on_without_a_jump, reference, seconds_to_rest
from support.rig import SHORT_LEASE, rigged

pytestmark = pytest.mark.live

HORIZON_S = 0.5


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("robot") / "faults; $(of) 'ours'"


@pytest.fixture(scope="module")
def nodes(folder):
    # A new policy_node may take longer to start than a hold lasts by default.
    settings = {"motion.max_hold_s": 600, "motion.fault_dir": str(folder)}
    with rigged(dds_profile=SHORT_LEASE, **settings) as rig:
        yield rig


@pytest.fixture
def rig(nodes):
    nodes.start_from_home()
    return nodes


def waited_for_a_core_s(process):
    return int(Path(f"/proc/{process.pid}/schedstat").read_text().split()[1]) / 1e9


def assert_rests_after(rig, node, number):
    """Send a signal, and return the time at which it was sent."""
    motion, probe = rig.processes["motion_node"], rig.probe
    waited_s = -waited_for_a_core_s(motion)
    signal_ns = rig.signal(node, number)
    probe.wait(0.3)
    # Only policy_node's death needs motion_node to act, which it cannot do without a core.
    waited_s = waited_s + waited_for_a_core_s(motion) if node == "policy_node" else 0
    probe.wait(0.5)
    probe.wait_for(lambda: probe.speed < 0.002, 30)
    if (last := probe.commands[-1]).points != rig.plans[-1][1].points:
        # The signal came between a command and its copy on /vla/commanded_trajectory.
        rig.plans.append((signal_ns, last))
    path = reference(rig, signal_ns)
    rest_s, speed = seconds_to_rest(path), np.abs(path[1] - path[0]).max() * 1e9 / CYCLE
    print(f"\n{number.name} of {node} at {speed:.2f} rad/s: at rest after {rest_s:.3f} s")
    if number != signal.SIGINT:  # which asks for a stop, and so is timed by the node
        assert rest_s <= HORIZON_S + waited_s
    np.testing.assert_allclose(rig.probe.position, path[-1], atol=0.01)
    return signal_ns


@pytest.mark.parametrize("node", ["policy_node", "motion_node"])
def test_a_frozen_node_leaves_the_arm_at_rest_and_resumes_smoothly(rig, node):
    try:
        signal_ns = assert_rests_after(rig, node, signal.SIGSTOP)
    finally:
        rig.processes[node].send_signal(signal.SIGCONT)
    rig.probe.wait_for(lambda: rig.probe.states[-2].startswith("holding"))
    assert_goes_on_without_a_jump(rig, signal_ns)


def test_a_killed_policy_node_leaves_the_arm_at_rest_until_another_is_up(rig):
    signal_ns = assert_rests_after(rig, "policy_node", signal.SIGKILL)
    rig.launch("policy_node")
    rig.probe.wait_for_state("holding: no heartbeat")
    assert_goes_on_without_a_jump(rig, signal_ns)


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGINT], ids=lambda each: each.name)
def test_after_motion_node_ends_the_arm_rests_and_another_waits_for_start(rig, number):
    signal_ns = assert_rests_after(rig, "motion_node", number)
    assert rig.processes["motion_node"].wait(60) == (0 if number == signal.SIGINT else -number)
    probe, plans, commands = rig.probe, len(rig.plans), len(rig.probe.commands)
    probe.state = ""
    rig.launch("motion_node")
    probe.wait_for(lambda: probe.state == "idle")
    probe.wait_until_known_to("motion_node")
    chunks = len(probe.chunks)
    probe.wait_for(lambda: len(probe.chunks) > chunks + 1)
    assert (len(rig.plans), len(probe.commands)) == (plans, commands)
    rig.ask(names.START)
    assert_goes_on_without_a_jump(rig, signal_ns)


class TestFaultBags(FaultScenarios):
    pass
