"""What a planner's decision does to the motion, and the settings that say so."""

import subprocess

import numpy as np
import pytest
import yaml

from vla_ros.cli.run import _watch
from vla_ros.config import load_config, load_platform
from vla_ros.errors import ConfigError, VlaRosError
from vla_ros.evaluation.simulated.lockstep import LockStep
from vla_ros.inference.scheduler import Scheduler
from vla_ros.launching.description import describe
from vla_ros.messages.status import Heartbeat, MotionStatus, PlanDetails
from vla_ros.motion.supervisor import RefusedError
from vla_ros.parameter_file import find_config
from vla_ros.sim.tasks import stage
from vla_ros.timeline import Timeline

from support.bench import Bench
from support.streams import make_config, make_contract

PLANNER = {
    "planner.kind": "vlm",
    "planner.views": ["lead"],
    "planner.question": "To {instruction}, what now?",
    "planner.vocabulary": {"pace": ["go", "slow", "stop"], "hand": ["yes", "no"]},
    "planner.speeds": {"pace": {"go": 1, "slow": 0.4, "stop": 0}, "hand": {"yes": 0.2, "no": 1}},
    "planner.expires_s": 2,
}


def say(bench, pace, hand="no", probability=0.9, age_s=0, instruction="go"):
    plan = PlanDetails(
        stamp_ns=bench.now - round(age_s * 1e9),
        text=f"{pace}, {hand}",
        decision={"pace": pace, "hand": hand},
        probability=probability,
        values={"instruction": instruction},
    )
    bench.supervisor.on_plan(plan, bench.now)
    bench.update()


def guided(**overrides):
    bench = Bench(start=False, **{**PLANNER, **overrides})
    say(bench, "go")
    bench.supervisor.start(bench.now)
    return bench


def test_the_arm_does_not_start_before_the_first_decision():
    with pytest.raises(RefusedError, match="no decision yet"):
        Bench(**PLANNER)


def test_a_stop_brakes_within_the_limits_and_the_next_word_releases_the_arm():
    bench = guided()
    bench.start_moving()
    say(bench, "stop")
    assert bench.state == "holding: the planner says stop, no"
    bench.run(0.6)
    bench.chunk([[0.9, 0]])
    bench.run(0.3)
    assert bench.speed == 0
    assert (bench.derivative(2) <= np.array([5, 12]) * 1.01).all()
    say(bench, "slow")
    assert (bench.state, bench.supervisor.status().speed) == ("running", 0.4)


def test_a_stop_that_lasts_becomes_a_fault_and_the_operator_can_still_go_home():
    bench = guided(**{"motion.max_hold_s": 1, "arm.home": [0.05, 0]})
    say(bench, "stop")
    bench.run(1.1)
    assert bench.state == "fault: held for over 1 s: the planner says stop, no"
    bench.supervisor.reset(bench.now)
    bench.supervisor.home(bench.now)
    bench.run(2)
    np.testing.assert_allclose(bench.path[-1], [0.05, 0], atol=0.005)


def test_the_slowest_part_of_a_decision_counts():
    bench = guided()
    say(bench, "slow", "yes")
    assert bench.supervisor.status().speed == 0.2


@pytest.mark.parametrize("doubtful", [{"probability": 0.4}, {"instruction": "an older one"}])
def test_a_doubtful_answer_never_speeds_the_arm_up(doubtful):
    bench = guided(**{"planner.fallback_speed": 0.7})
    say(bench, "slow", **doubtful)
    assert (bench.state, bench.supervisor.status().speed) == ("running", 0.4)
    say(bench, "stop", **doubtful)
    assert bench.supervisor.state == "holding"


def test_a_restarted_motion_node_learns_the_instruction_from_the_policy():
    bench = Bench(start=False, **PLANNER)
    bench.heartbeat = Heartbeat(instruction="wipe")
    bench.run(0.1)
    say(bench, "slow", instruction="wipe")
    bench.supervisor.start(bench.now)
    assert bench.supervisor.status().decision["pace"] == "slow"


def test_a_slow_down_ends_a_synchronous_chunk_early():
    bench = guided(**{"motion.mode": "synchronous"})
    bench.start_moving()
    say(bench, "slow")
    bench.run(0.6)
    status = bench.supervisor.status()
    assert (bench.speed, status.state, status.busy, status.speed) == (0, "running", False, 0.4)
    assert bench.path[-1][0] < 0.5


def change_the_instruction(bench):
    bench.heartbeat = Heartbeat(instruction="wipe")
    bench.supervisor.on_instruction("wipe", bench.now)


@pytest.mark.parametrize("fallback", [0, 0.3])
@pytest.mark.parametrize(
    ("event", "reason"),
    [
        (lambda bench: bench.run(2), "has expired"),
        (lambda bench: say(bench, "go", age_s=2.1), "has expired"),
        (lambda bench: say(bench, "go", age_s=-60), "has expired"),
        (lambda bench: say(bench, "go", probability=0.4), "is unsure"),
        (lambda bench: say(bench, "maybe"), "not in its vocabulary"),
        (lambda bench: bench.supervisor.on_plan(None, bench.now), "no decision"),
        (change_the_instruction, "the new instruction"),
    ],
)
def test_without_a_standing_decision_the_fallback_applies(event, reason, fallback):
    bench = guided(**({"planner.fallback_speed": fallback} if fallback else {}))
    event(bench)
    bench.run(0.1)
    status = bench.supervisor.status()
    assert status.decision == {}
    if fallback:
        assert (status.state, status.speed) == ("running", fallback)
    else:
        assert status.state == "holding"
        assert reason in status.reason


def test_the_decision_is_worded_into_the_instruction_while_it_stands():
    config = make_config(**PLANNER, **{"planner.instruction": "{instruction}, and {pace}"})
    scheduler = Scheduler(Timeline(make_contract(), config), config)
    scheduler.on_status(MotionStatus(state="running", decision={"pace": "slow", "hand": "no"}))
    assert scheduler.with_decision("take {hand}") == "take {hand}, and slow"
    scheduler.on_status(MotionStatus(state="running"))
    assert scheduler.with_decision("take it") == "take it"


def test_lock_step_leaves_the_planner_out(shipped_policy):
    config = load_config(overrides={**PLANNER, "planner.views": ["scene"]})
    scene, instruction = stage(config, 0)
    assert LockStep(shipped_policy, config, scene).play(instruction).result == "success"


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ("vocabulary: {hand: [yes, no]}", "Put the word in quotes"),
        ("speeds: {hand: {yes: 0, no: 1}}", "Put the word in quotes"),
        ("vocabulary: {hand: ['yes', 'Yes']}", "has a word twice"),
        ("vocabulary: {hand: ['a, b', c]}", "without punctuation"),
        ("speeds: {pace: {go: 1, slow: 0.5, stpo: 0}}", "Did you mean 'stop'"),
        ("speeds: {pace: {go: 1, slow: 0.5}}", "lacks stop"),
        ("speeds: {pase: {go: 1}}", "Did you mean 'pace'"),
        ("speeds: {}", "'planner.speeds' no value"),
        ("fallback_speed: 50", "less than or equal to 2"),
        ("fallback_speed: 0.001", "0, which holds the arm"),
        ("instruction: '{instruction} {pase}'", "Did you mean 'pace'"),
        ("views: [wrsit]", "Did you mean 'wrist'"),
        ("views: []", "must name its cameras"),
        ("values: {load: {topic: /load}}", "the question has no {load}"),
        ("period_s: 2", "would expire before the next"),
        ("expires_s:", "gives 'planner.expires_s' no value"),
    ],
)
def test_a_mistake_in_the_planners_section_is_named(tmp_path, lines, message):
    section = {key.removeprefix("planner."): value for key, value in PLANNER.items()}
    document = yaml.safe_load(find_config("ur5e_sim").read_text())
    document["/**"]["ros__parameters"]["planner"] = {
        **section,
        "views": ["scene"],
        **yaml.safe_load(lines),
    }
    (tmp_path / "robot.yaml").write_text(yaml.safe_dump(document))
    with pytest.raises(ConfigError, match=message):
        load_config(tmp_path / "robot.yaml")


def test_a_vehicle_runs_the_planner_alone():
    assert len(load_platform("senna_vehicle").planner.views) == 6
    assert load_platform("senna_vehicle", {"checkpoint": "mine"}).planner.checkpoint == "mine"
    assert list(describe("senna_vehicle", {}).commands) == ["planner_node"]
    with pytest.raises(ConfigError, match="needs an arm"):
        load_config("senna_vehicle")


def test_run_outlives_its_planner_unless_that_had_a_bad_setting(capsys):
    def nodes(status):
        planner = subprocess.Popen(["sh", "-c", f"exit {status}"])
        planner.wait()
        return {"planner_node": planner, "motion_node": subprocess.Popen(["sleep", "0.3"])}

    _watch(processes := nodes(1))
    assert processes["motion_node"].returncode == 0
    assert "planner_node ended with status 1; the rest go on" in capsys.readouterr().err
    with pytest.raises(VlaRosError, match="planner_node ended with status 2"):
        _watch(nodes(2))


def test_a_planner_whose_words_change_nothing_is_refused():
    idle = {key: value for key, value in PLANNER.items() if "speeds" not in key}
    with pytest.raises(ConfigError, match="no word of the planner's would change the motion"):
        load_config(overrides={**idle, "planner.views": ["scene"]})
