"""What happens to the program that started the nodes, or to its terminal, stops the arm."""

import os
import re
import shutil
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest

from vla_ros import names
from vla_ros.nodes.common.job_control import JobControl

from support.paths import ROOT
from support.probe import PATIENCE_S, children, probing

pytestmark = pytest.mark.live

VLA_ROS = [sys.executable, "-m", "vla_ros.cli"]
GRASP = ["ros2", "launch", "--noninteractive", str(ROOT / "launch" / "grasp.launch.py")]
# As a shell does, this gives the command a process group of its own in the same session.
AS_A_JOB = "import os, sys; os.setpgid(0, 0); os.execvp(sys.argv[1], sys.argv[1:])"
SUSPENDED = "fault: a node, or the program that started it, was suspended"
NEEDS_LAUNCH = pytest.mark.skipif(
    not shutil.which("ros2") or not find_spec("ros2launch"),
    reason="needs `ros2 launch`; the wheels have none",
)


def alive(pid):
    with suppress(OSError):
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    return False


@contextmanager
def job(command, log):
    """Yield the process, and a probe that has seen the simulated arm move."""
    environment = os.environ | {"PYTHONUNBUFFERED": "1"}
    command = [sys.executable, "-c", AS_A_JOB, *command]
    with (
        log.open("w") as out,
        subprocess.Popen(command, stdout=out, stderr=out, env=environment) as process,
    ):
        try:
            while not (found := re.search(r"in ROS domain (\d+)", log.read_text())):
                assert process.poll() is None, log.read_text()
                time.sleep(0.1)
            with probing(int(found[1])) as probe:
                probe.wait_for(lambda: probe.moving)
                yield process, probe
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGCONT)
                process.send_signal(signal.SIGINT)


@pytest.mark.parametrize(
    ("command", "last_signal"),
    [
        pytest.param([*VLA_ROS, "run", "--policy", "sweep"], signal.SIGHUP, id="run"),
        pytest.param([*GRASP, "policy:=sweep"], signal.SIGKILL, id="launch", marks=NEEDS_LAUNCH),
    ],
)
def test_a_suspended_job_stops_the_arm_for_good_and_an_ended_one_leaves_nothing(
    command, last_signal, tmp_path
):
    with job(command, tmp_path / "log") as (process, probe):
        for send, number in ((os.killpg, signal.SIGTSTP), (os.kill, signal.SIGSTOP)):
            send(process.pid, number)
            probe.wait_for_state(SUSPENDED)
            probe.call(names.RESET)
            assert "suspended" in probe.call(names.START).message
            os.killpg(process.pid, signal.SIGCONT)
            probe.assert_comes_to_rest()
            assert probe.state.startswith(SUSPENDED)
            probe.wait_for(
                lambda: probe.call(names.RESET).success and probe.call(names.START).success
            )
            probe.wait_for(lambda: probe.moving)
        nodes = children(process.pid)
        process.send_signal(last_signal)
        probe.wait_for(lambda: not any(map(alive, nodes)), 20)
        assert probe.state.startswith(("stopping", "idle", "fault"))


def test_a_suspended_demo_stages_no_more_episodes(tmp_path):
    command = [*VLA_ROS, "demo", "--policy", "sweep", "--no-video"]
    with job(command, tmp_path / "log") as (process, probe):
        os.killpg(process.pid, signal.SIGTSTP)
        probe.wait_for_state(SUSPENDED)
        probe.wait(0.5)
        np.testing.assert_allclose(probe.commands[-1].points[-1].velocities, 0, atol=1e-9)
        os.killpg(process.pid, signal.SIGCONT)
        assert process.wait(PATIENCE_S) == 2
    assert "the episodes were suspended" in (tmp_path / "log").read_text()


def test_a_freeze_that_sends_no_signal_counts_once_it_is_long(monkeypatch):
    monkeypatch.setattr(signal, "signal", lambda *_: None)
    patient, strict = JobControl(), JobControl(longest_freeze_s=0.05)
    assert not strict.was_suspended()
    time.sleep(0.1)
    assert (patient.was_suspended(), strict.was_suspended()) == (False, True)
