"""A quick part of the fault campaign, proof that its checker bites, and what it has found."""

import runpy
import subprocess
import sys
from concurrent import futures
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from campaign.checker import check
from campaign.geometry import HOME
from campaign.run import failures, judge, summary
from campaign.scenario import Fault, benign_scenario
from campaign.world import World

from vla_ros.motion.limb import Limb
from vla_ros.motion.policy_watch import PolicyWatch
from vla_ros.motion.sensors import ArmSensors
from vla_ros.motion.splicer import Splicer
from vla_ros.motion.supervisor import Supervisor
from vla_ros.motion.workspace import Workspace
from vla_ros.sim import controller

ROOT = Path(__file__).parents[1]


def staged(*faults, driver_clock_s=0.0, **changes):
    """A plain setting, in which the arm is at full speed from 0.8 s to 1.1 s."""
    plain = {
        "benign": False,
        "arms": 1,
        "forward": False,
        "synchronous": False,
        "cycle_s": 0.008,
        "lag_s": 0.03,
        "latency_s": 0.0,
        "slider": None,
        "limits": np.outer([1.5, 8, 100], np.ones(6)),
        "speed": 1.2,
        "inference_s": 0.05,
        "goal": np.array([40, 0, 0, 0, 0, 80]),
        "clocks": {"host": 0.0, "driver": driver_clock_s, "camera": 0.0},
        "max_hold_s": 5.0,
        "duration_s": 2.4,
    }
    return replace(benign_scenario(0), faults=list(faults), **plain | changes)


def lasting(kind, target="", amount=0.0):
    return Fault(kind, 0.9, 99.0, target, amount)


def verdict_on(scenario):
    return check(scenario, World(scenario).play())


def test_fault_scenarios_break_no_limit_and_stop_when_they_must():
    verdicts = [judge(seed, benign=False) for seed in range(36)]
    assert failures(verdicts) == []
    assert sum(verdict.struck[0][1] for verdict in verdicts) >= 18
    assert sum(time_s is not None for v in verdicts for _, time_s in v.stops) >= 10
    assert "36, 0 with violations" in summary(verdicts)[0]


def test_benign_scenarios_complete_their_task_with_no_stop():
    assert failures([judge(seed, benign=True) for seed in range(4, 10)]) == []


def test_a_scenario_depends_on_its_seed_alone():
    assert judge(3, benign=False) == judge(3, benign=False)


def test_the_checker_knows_nothing_of_motion():
    code = "import sys, campaign.checker; sys.exit('vla_ros.motion' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], cwd=ROOT / "test", check=True)


def test_the_benchmark_fails_and_names_the_seed(monkeypatch, capsys):
    monkeypatch.setattr(sys, "path", sys.path.copy())
    monkeypatch.setattr(futures, "ProcessPoolExecutor", futures.ThreadPoolExecutor)
    monkeypatch.setattr(Limb, "follow", lambda *_: 1 / 0)
    monkeypatch.setattr(sys, "argv", ["campaign", "--faults=1", "--benign=0", "--seed=7"])
    with pytest.raises(SystemExit, match="1"):
        runpy.run_path(str(ROOT / "benchmarks" / "campaign.py"), run_name="__main__")
    assert "fault seed 7: " in capsys.readouterr().out


@pytest.mark.parametrize(
    ("forward", "where", "change", "complaint"),
    [
        (False, np.s_[2, 0, 5], 2.0, "position limit"),
        (False, np.s_[2, 1, 5], 1.0, "velocity limit"),
        (False, np.s_[2, 2, 4], 12.0, "acceleration limit"),
        (False, np.s_[2, 0, 4], 0.001, "jerk limit"),
        (False, np.s_[:, 0, 4], 0.002, "jerk limit"),  # smooth in itself, but not at its seam
        (False, np.s_[-1, 1, 4], 1e-6, "does not end at rest"),
        (False, np.s_[-1, 0, 1], 0.6, "leaves the workspace"),
        (False, np.s_[2, 0, 4], np.nan, "position limit"),
        (True, np.s_[0, 0, 5], 0.01, "velocity limit"),
        (True, np.s_[0, 0, 5], 0.0001, "jerk limit"),
    ],
)
def test_a_broken_command_is_caught(forward, where, change, complaint):
    scenario = staged(forward=forward, duration_s=1.2)
    record = World(scenario).play()
    assert check(scenario, record).violations == []
    next(sent for sent in record.arms[0].sent if sent.t > 0.9).points[where] += change
    assert complaint in str(check(scenario, record).violations)


def test_a_start_away_from_the_arm_is_caught(monkeypatch):
    monkeypatch.setattr(ArmSensors, "position", property(lambda _: HOME + 0.02))
    assert "starts neither" in str(verdict_on(staged(duration_s=0.7)).violations)


def test_a_rejected_command_is_caught(monkeypatch):
    monkeypatch.setattr(controller, "rejection", lambda *_: "it is Monday")
    assert "rejects a command" in str(verdict_on(staged(duration_s=0.7)).violations)


def test_a_benign_scenario_fails_if_it_stops_or_does_not_finish():
    found = str(verdict_on(staged(lasting("crash"), benign=True)).violations)
    assert "it stopped" in found
    assert "the task is not done" in found


def nothing(*_):
    return ""


def clear_faults(self, obstacle):
    self.state = "idle"


def ignore_age(self, chunk, now_ns, on_chunk=Supervisor.on_chunk):
    on_chunk(self, replace(chunk, stamp_ns=now_ns), now_ns)


GUARDS = {
    "collision": (staged(lasting("wall", 0, 2.0)), (ArmSensors, "_excess", nothing)),
    "tracking error": (staged(lasting("blocked", 0)), (Limb, "tracking_problem", nothing)),
    "stale force": (
        staged(lasting("frozen", "force0>motion")),
        (ArmSensors, "problem", lambda self, now_ns: self.joints.problem(now_ns)),
    ),
    "stale joints": (staged(lasting("delay", "joints0>motion", 0.6)), (Limb, "problem", nothing)),
    "no speed scaling": (
        staged(lasting("silence", "scaling0"), slider=1.0),
        (Limb, "problem", nothing),
    ),
    "policy outage": (staged(lasting("silence", "wrist")), (PolicyWatch, "problem", nothing)),
    "malformed chunk": (
        staged(Fault("nan", 0.9, 1.1)),
        (Supervisor, "on_bad_chunk", nothing),
    ),
    "far target": (staged(Fault("far", 0.9, 1.1)), (Limb, "first_step_problem", nothing)),
    "halt": (
        staged(calls=[(0.9, "halt"), (1.4, "start")]),
        (Supervisor, "_refuse_unless_idle", clear_faults),
    ),
    "no start": (staged(calls=[(0.8, "stop")], speed=0.6), (Splicer, "brake", nothing)),
    "timeout": (staged(max_episode_s=0.5), (Supervisor, "fault", nothing)),
    "long hold": (
        staged(Fault("crash", 0.6, 1.3), max_hold_s=0.3),
        (Supervisor, "fault", nothing),
    ),
    "clock jump": (
        staged(Fault("clock", 0.9, 0.9, "all", 0.1)),
        (Supervisor, "on_clock_step", nothing),
    ),
    "from its arrival": (
        staged(lasting("future")),
        (Supervisor, "on_chunk", ignore_age),
    ),
    "leaves the workspace": (staged(lasting("escape")), (Workspace, "left_by", nothing)),
}


@pytest.mark.parametrize("cause", GUARDS)
def test_a_disabled_guard_is_caught(cause, monkeypatch):
    scenario, patch = GUARDS[cause]
    assert verdict_on(scenario).violations == []
    monkeypatch.setattr(*patch)
    assert cause in str(verdict_on(scenario).violations)


@pytest.mark.parametrize("forward", [False, True])
@pytest.mark.parametrize("offset_s", [-0.2, 0.15])
def test_a_driver_on_another_clock_is_no_tracking_error(offset_s, forward):
    verdict = verdict_on(staged(driver_clock_s=offset_s, forward=forward, duration_s=1.5))
    assert (verdict.violations, verdict.holds) == ([], 0)


@pytest.mark.parametrize("silent", [False, True])
def test_the_arm_does_not_coast_when_the_controllers_clock_is_set_back(silent):
    faults = [Fault("clock", 0.9, 0.9, "driver", -30.0), *[lasting("silence", "joints0")] * silent]
    verdict = verdict_on(staged(*faults, calls=[(0.91, "stop")], duration_s=2.2))
    assert verdict.violations == []


def test_stamps_from_the_future_do_not_hide_a_silence():
    silence = Fault("silence", 1.2, 99.0, "force0>motion")
    verdict = verdict_on(staged(silence, driver_clock_s=0.3, speed=0.2))
    assert verdict.violations == []
    assert "stale force" in dict(verdict.stops)
