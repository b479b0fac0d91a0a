"""A process dies, freezes or is doubled while the arm moves. `pytest -s` prints the times to rest.

The judge is the simulated controller, given each command at the time that it is stamped with.
"""

import os
import signal
import time
from pathlib import Path

import numpy as np
import pytest
from geometry_msgs.msg import WrenchStamped

from vla_ros import names
from vla_ros.messages import standard
from vla_ros.sim.robot import FORCE

from support.bench import CYCLE
from support.fault_scenarios import FaultScenarios
from support.freezing import freeze_while_receiving
from support.reference import assert_goes_on_without_a_jump, reference, seconds_to_rest
from support.rig import rigged
from support.viewer import COMMANDS

pytestmark = pytest.mark.live

HORIZON_S = 0.5


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("robot") / "faults; $(of) 'ours'"


@pytest.fixture(scope="module")
def nodes(folder):
    # A new policy_node may take longer to start than a hold lasts by default.
    settings = {"motion.max_hold_s": 600, "motion.fault_dir": str(folder)}
    with rigged(**settings) as rig:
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
    if number in (signal.SIGSTOP, signal.SIGKILL):  # the others ask, and are timed by the node
        assert rest_s <= HORIZON_S + waited_s
    np.testing.assert_allclose(rig.probe.position, path[-1], atol=0.01)
    return signal_ns


def test_a_frozen_policy_node_leaves_the_arm_at_rest_and_resumes_smoothly(rig):
    try:
        signal_ns = assert_rests_after(rig, "policy_node", signal.SIGSTOP)
    finally:
        rig.processes["policy_node"].send_signal(signal.SIGCONT)
    rig.probe.wait_for(lambda: rig.probe.states[-2].startswith("holding"))
    assert_goes_on_without_a_jump(rig, signal_ns)


@pytest.mark.parametrize(
    ("node", "number"),
    [
        ("motion_node", signal.SIGSTOP),
        ("motion_node", signal.SIGTSTP),
        ("policy_node", signal.SIGTSTP),
    ],
)
def test_a_suspended_node_leaves_the_arm_at_rest_until_it_is_started_again(rig, node, number):
    process = rig.processes[node]
    try:
        signal_ns = assert_rests_after(rig, node, number)
        # A shell would be waiting for this.
        rig.probe.wait_for(lambda: os.waitid(os.P_PID, process.pid, os.WSTOPPED | os.WNOHANG))
    finally:
        process.send_signal(signal.SIGCONT)
    rest = rig.probe.position
    rig.probe.wait_for_state("fault: a node, or the program that started it, was suspended")
    rig.probe.wait(0.5)
    np.testing.assert_allclose(rig.probe.position, rest, atol=0.005)
    rig.ask(names.RESET)
    rig.ask(names.START)
    assert_goes_on_without_a_jump(rig, signal_ns)


def test_a_second_policy_node_is_a_fault_until_one_has_ended(rig):
    probe = rig.probe
    with rig.beside({"policy_node": rig.commands["policy_node"]}):
        probe.wait_for_state("fault: two policy_nodes")
        rig.ask(names.RESET)
        assert "two policy_nodes" in probe.call(names.START).message
    rig.ask(names.START)
    rig.catch_the_arm_moving()


def test_a_frozen_subscriber_delays_no_force_stop(rig):
    probe = rig.probe
    assert "/dev/shm/fast" not in Path(f"/proc/{rig.processes['motion_node'].pid}/maps").read_text()
    wrenches = probe.publisher(WrenchStamped, FORCE, listeners=2)
    probe.meet("motion_node")
    with rig.beside(COMMANDS) as others:
        probe.wait_for(lambda: {"viewer", "source"} <= set(probe.node.get_node_names()))
        for _ in range(3):
            freeze_while_receiving(others["viewer"].pid)
            try:
                rig.catch_the_arm_moving()
                sent_ns = time.time_ns()
                wrenches.publish(standard.wrench(FORCE, sent_ns, "", [0, 0, -200, 0, 0, 0]).data)
                probe.wait_for_state("is over force.max_force_n")
                # A blocked publisher waits for a second or more. The benchmark has the real bound.
                assert rig.plans[-1][0] - sent_ns < 500_000_000
            finally:
                others["viewer"].send_signal(signal.SIGCONT)
            rig.ask(names.RESET)
            rig.ask(names.START)


def test_a_killed_policy_node_leaves_the_arm_at_rest_until_another_is_up(rig):
    signal_ns = assert_rests_after(rig, "policy_node", signal.SIGKILL)
    rig.launch("policy_node")
    rig.probe.wait_for_state("holding: no heartbeat")
    assert_goes_on_without_a_jump(rig, signal_ns)


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGHUP], ids=lambda each: each.name)
def test_after_motion_node_ends_the_arm_rests_and_another_waits_for_start(rig, number):
    signal_ns = assert_rests_after(rig, "motion_node", number)
    assert rig.processes["motion_node"].wait(60) == (0 if number == signal.SIGHUP else -number)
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
