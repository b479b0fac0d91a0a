"""A quick part of the fault campaign, proof that its checker bites, and what it has found."""

import runpy
import subprocess
import sys
from concurrent import futures
from dataclasses import replace

import numpy as np
import pytest
from campaign import real_controller
from campaign.checker import check
from campaign.geometry import HOME
from campaign.run import failures, judge, scenario_for, summary
from campaign.scenario import OTHER_DRIVERS_FROM, Fault, benign_scenario
from campaign.world import World

from vla_ros.inference.frozen_inputs import FrozenInputs
from vla_ros.kinematics.workspace import Workspace
from vla_ros.motion import arm_checks
from vla_ros.motion.activities.follow_policy import FollowPolicy
from vla_ros.motion.arm_commander import ArmCommander
from vla_ros.motion.collisions import CollisionGuard
from vla_ros.motion.controller import output as motion_output
from vla_ros.motion.controller.confirmed import ConfirmedOutput
from vla_ros.motion.controller.schedule import Schedule
from vla_ros.motion.frozen_sensors import FrozenSensors
from vla_ros.motion.plan_sender import PlanSender
from vla_ros.motion.policy_watch import PolicyWatch
from vla_ros.motion.problems import Kind, problem_of
from vla_ros.motion.sensors import ArmSensors
from vla_ros.motion.stalls import StallWatch
from vla_ros.motion.supervisor import Supervisor
from vla_ros.sim import controller

from support.paths import ROOT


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
        "feedback": True,
        "drops_late": True,
        "variant": "jazzy",
        "duration_s": 2.4,
        "sensors": "noisy",
        "still_wrist": False,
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


def test_a_joint_that_wraps_and_a_shared_gripper_break_no_limit_either():
    seeds = range(OTHER_DRIVERS_FROM, OTHER_DRIVERS_FROM + 3)
    assert failures([judge(seed, benign=False) for seed in seeds]) == []


def test_a_coarse_encoders_flicker_at_the_start_is_not_taken_for_a_missed_plan():
    scenario = benign_scenario(1301)
    assert (scenario.sensors, scenario.feedback) == ("servos", False)
    assert failures([judge(1301, benign=True)]) == []


def test_a_blend_that_replaces_a_lost_one_is_slow_enough_for_the_whole_way():
    scenario = scenario_for(5363, benign=False)
    assert [fault.kind for fault in scenario.faults] == ["blocked", "reordering", "frozen"]
    assert failures([judge(5363, benign=False)]) == []


def test_a_scenario_depends_on_its_seed_alone():
    assert judge(3, benign=False) == judge(3, benign=False)


def test_the_checker_knows_nothing_of_motion():
    code = "import sys, campaign.checker; sys.exit('vla_ros.motion' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], cwd=ROOT / "test", check=True)


def test_the_benchmark_fails_and_names_the_seed(monkeypatch, capsys):
    monkeypatch.setattr(sys, "path", sys.path.copy())
    monkeypatch.setattr(
        futures, "ProcessPoolExecutor", lambda *_, **__: futures.ThreadPoolExecutor()
    )
    monkeypatch.setattr(ArmCommander, "follow", lambda *_: 1 / 0)
    monkeypatch.setattr(sys, "argv", ["campaign", "--faults=1", "--benign=0", "--seed=7"])
    with pytest.raises(SystemExit, match="1"):
        runpy.run_path(str(ROOT / "benchmarks" / "campaign.py"), run_name="__main__")
    assert "fault seed 7: " in capsys.readouterr().out


@pytest.mark.skipif(not real_controller.is_installed(), reason="needs ros2_controllers")
def test_the_real_controller_keeps_the_limits_and_agrees_with_its_imitation():
    for seed in range(12):
        scenario = scenario_for(seed, benign=False, real_controller=True)
        real = World(scenario).play()
        assert check(scenario, real).violations == []
        imitated = World(replace(scenario, real_controller=False)).play()
        outputs = [[cycle[2] for cycle in each.arms[0].cycles] for each in (real, imitated)]
        assert np.abs(np.subtract(*outputs)).max() < 1e-6


@pytest.mark.parametrize("forward", [False, True])
@pytest.mark.parametrize(
    ("joint", "change", "complaint"),
    [
        (5, 2.0, "position limit"),
        (4, np.nan, "position limit"),
        (5, 0.02, "velocity limit"),
        (4, 0.0005, "acceleration limit"),
        (4, 0.00004, "jerk limit"),
        (1, 0.6, "workspace limit"),
    ],
)
def test_one_wrong_cycle_of_the_output_is_caught(forward, joint, change, complaint):
    scenario = staged(forward=forward, drops_late=False, duration_s=1.2)
    record = World(scenario).play()
    assert check(scenario, record).violations == []
    t, scale, output, arm = record.arms[0].cycles[120]
    record.arms[0].cycles[120] = (t, scale, output + change * np.eye(6)[joint], arm)
    assert complaint in str(check(scenario, record).violations)


def test_a_start_away_from_the_arm_is_caught(monkeypatch):
    monkeypatch.setattr(ConfirmedOutput, "held_position", property(lambda _: HOME + 0.02))
    monkeypatch.setattr(ConfirmedOutput, "_check_plan", lambda _: None)
    assert "acceleration limit" in str(verdict_on(staged(duration_s=0.7)).violations)


def test_a_sender_that_lets_the_controller_blend_is_caught(monkeypatch):
    monkeypatch.setattr(motion_output, "PAST_NS", -20_000_000)
    verdict = verdict_on(staged(feedback=False, duration_s=1.6))
    assert "acceleration limit" in str(verdict.violations)


def test_a_rejected_command_is_caught(monkeypatch):
    monkeypatch.setattr(controller, "rejection", lambda *_: "it is Monday")
    assert "rejects a command" in str(verdict_on(staged(duration_s=0.7)).violations)


def test_a_benign_scenario_fails_if_it_stops_or_does_not_finish():
    found = str(verdict_on(staged(lasting("crash"), benign=True)).violations)
    assert "it stopped" in found
    assert "the task is not done" in found


def nothing(*_, **__):
    return None


def start_regardless(self, now_ns, start=Supervisor.start):
    self._fault = None
    self._situation.interlocks.on_halt(False)
    start(self, now_ns)


def ignore_age(self, chunk, now_ns, on_chunk=Supervisor.on_chunk):
    on_chunk(self, replace(chunk, stamp_ns=now_ns), now_ns)


def keep_the_schedule(self):
    """Splice under a slider, with each message timed as well as can be."""
    self.observe = lambda now_ns: vars(self).update(_now_ns=now_ns) or keep_the_schedule(self)
    self.offset_ns, self.holds = self.present_offset_ns(), True


GUARDS = {
    "collision": (staged(lasting("wall", 0, 2.0)), (ArmSensors, "_excess", nothing)),
    "tracking error": (staged(lasting("blocked", 0)), (ArmCommander, "tracking_problem", nothing)),
    "stall": (
        staged(lasting("blocked", 0), speed=0.2, duration_s=4.4),
        (StallWatch, "problem", nothing),
    ),
    "frozen force": (staged(lasting("stuck", "force0")), (FrozenSensors, "observe", nothing)),
    "frozen joints": (
        staged(lasting("stuck", "joints0"), speed=0.2),
        (FrozenSensors, "observe", nothing),
    ),
    "frozen camera": (
        staged(lasting("stuck", "wrist"), speed=0.5),
        (FrozenInputs, "problem", nothing),
    ),
    "stale force": (
        staged(lasting("frozen", "force0>motion")),
        (
            ArmSensors,
            "problem",
            lambda self, now_ns: problem_of(Kind.SENSOR, self.joints.problem(now_ns)),
        ),
    ),
    "stale joints": (
        staged(lasting("delay", "joints0>motion", 0.6)),
        (ArmCommander, "problem", nothing),
    ),
    "no speed scaling": (
        staged(lasting("silence", "scaling0"), slider=1.0),
        (ArmCommander, "problem", nothing),
    ),
    "policy outage": (staged(lasting("silence", "wrist")), (PolicyWatch, "problem", nothing)),
    "malformed chunk": (
        staged(Fault("nan", 0.9, 1.1)),
        (Supervisor, "fault", nothing),
    ),
    "far target": (staged(Fault("far", 0.9, 1.1)), (arm_checks, "first_step_problem", nothing)),
    "halt": (
        staged(calls=[(0.9, "halt"), (1.4, "start")]),
        (Supervisor, "start", start_regardless),
    ),
    "no start": (staged(calls=[(0.8, "stop")], speed=0.6), (PlanSender, "brake", nothing)),
    "timeout": (staged(max_episode_s=0.5), (FollowPolicy, "advance", nothing)),
    "long hold": (
        staged(Fault("crash", 0.6, 1.3), max_hold_s=0.3),
        (Supervisor, "_end", nothing),
    ),
    "clock jump": (
        staged(Fault("clock", 0.9, 0.9, "all", 0.1), lasting("silence", "chunks"), forward=True),
        (Supervisor, "on_clock_step", nothing),
    ),
    "from its arrival": (
        staged(lasting("future")),
        (Supervisor, "on_chunk", ignore_age),
    ),
    "command is overwritten": (
        staged(Fault("intruder", 0.9, 0.9, 0), feedback=False),
        (Supervisor, "on_other_command", nothing),
    ),
    "acceleration limit": (
        staged(Fault("silence", 0.9, 1.2, "commands0")),
        (ConfirmedOutput, "_check_plan", lambda self: setattr(self, "_candidates", [self.plan])),
    ),
    "breaks the acceleration": (
        staged(slider=0.5, feedback=False, duration_s=3.0),
        (Schedule, "restart", keep_the_schedule),
    ),
    "workspace limit": (staged(lasting("escape")), (Workspace, "left_by", nothing)),
}


@pytest.mark.parametrize("cause", GUARDS)
def test_a_disabled_guard_is_caught(cause, monkeypatch):
    scenario, patch = GUARDS[cause]
    assert verdict_on(scenario).violations == []
    monkeypatch.setattr(*patch)
    if cause == "workspace limit":  # collision checking guards the floor too
        monkeypatch.setattr(CollisionGuard, "approach", nothing)
    assert cause in str(verdict_on(scenario).violations)


@pytest.mark.parametrize("offset_s", [-0.2, 0.15])
def test_a_forward_controller_on_another_clock_is_no_tracking_error(offset_s):
    scenario = staged(driver_clock_s=offset_s, forward=True, drops_late=False, duration_s=1.5)
    record = World(scenario).play()
    assert (check(scenario, record).violations, record.states[-1][1]) == ([], "running")


@pytest.mark.parametrize("silent", [False, True])
def test_the_arm_does_not_coast_when_the_controllers_clock_is_set_back(silent):
    faults = [Fault("clock", 0.9, 0.9, "driver", -30.0), *[lasting("silence", "joints0")] * silent]
    record = World(staged(*faults, calls=[(0.901, "halt")], duration_s=3.0)).play()
    path = np.array([output for t, _, output, _ in record.arms[0].cycles if t > 0.9])
    assert np.ptp(path, axis=0).max() < 0.35
    assert np.ptp(path[-150:], axis=0).max() < 1e-6


def test_stamps_from_the_future_do_not_hide_a_silence():
    silence = Fault("silence", 1.2, 99.0, "force0>motion")
    verdict = verdict_on(
        staged(silence, driver_clock_s=0.3, speed=0.2, forward=True, drops_late=False)
    )
    assert verdict.violations == []
    assert "stale force" in dict(verdict.stops)
