"""The nodes drive the simulated arm through `vla-ros serve`, which dies, freezes and comes back."""

import signal
import subprocess
import sys
import time
from contextlib import ExitStack

import numpy as np
import pytest

from vla_ros.messages.inputs import nanoseconds

from support.reference import assert_goes_on_without_a_jump, reference, seconds_to_rest
from support.rig import rigged

pytestmark = pytest.mark.live


def serve(stack, port=0):
    command = [sys.executable, "-m", "vla_ros.cli", "serve", "--policy", "sweep", f"--port={port}"]
    server = stack.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE, text=True))
    stack.callback(server.kill)
    return server, server.stdout.readline().split()[-1]


def assert_holds(rig, server, number, reason):
    rig.probe.wait(0.2)  # for the messages that came while the last path was judged
    rig.catch_the_arm_moving()
    server.send_signal(number)
    signal_ns = time.time_ns()
    rig.probe.wait_for(lambda: rig.probe.state.startswith("holding") and reason in rig.probe.state)
    rig.probe.assert_comes_to_rest()
    rest_s = seconds_to_rest(reference(rig, signal_ns))
    print(f"\n{number.name} of the server: at rest after {rest_s:.2f} s")
    return signal_ns


def test_without_its_server_the_arm_holds_and_with_it_goes_on_without_a_jump():
    with ExitStack() as stack:
        server, address = serve(stack)
        settings = {"policy": "remote", "checkpoint": address, "motion.max_hold_s": 600}
        rig = stack.enter_context(rigged(**settings))
        rig.start_from_home()

        signal_ns = assert_holds(rig, server, signal.SIGKILL, address)
        server, _ = serve(stack, address.rpartition(":")[2])
        assert_goes_on_without_a_jump(rig, signal_ns)

        signal_ns = assert_holds(rig, server, signal.SIGSTOP, "has taken over 1 s")
        chunks, plans, woken_ns = len(rig.probe.chunks), len(rig.plans), time.time_ns()
        server.send_signal(signal.SIGCONT)
        assert_goes_on_without_a_jump(rig, signal_ns)
        # The answer that was owed comes, but the arm waits for one to a new observation.
        stamps_ns = np.array([nanoseconds(chunk.header.stamp) for chunk in rig.probe.chunks])
        first_move_ns = rig.plans[plans][0]
        assert first_move_ns > stamps_ns[chunks:][stamps_ns[chunks:] > woken_ns][0]
