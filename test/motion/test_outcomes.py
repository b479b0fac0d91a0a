"""Each activity ends in an outcome that a program can act on, without reading its words."""

import pytest

from vla_ros.motion.activities.activity import Outcome, Result
from vla_ros.motion.problems import Kind, Severity
from vla_ros.motion.supervisor import RefusedError

from support.bench import Bench


def collide(bench):
    bench.wrench = (500.0, 0, -20.0, 0, 0, 0)


def block(bench):
    bench.blocked_at = bench.path[-1][0]


def lose_the_policy(bench):
    bench.heartbeat = None


def halt(bench):
    bench.supervisor.on_halt(True, bench.now)


def intrude(bench):
    bench.supervisor.on_other_command(0, bench.now)


def send_nan(bench):
    bench.chunk([[float("nan"), 0]])


def deactivate(bench):
    bench.report(absent="the controller is not active")


@pytest.mark.parametrize(
    ("cause", "kind", "severity", "blocked_arms"),
    [
        (collide, Kind.FORCE, Severity.URGENT, ()),
        (block, Kind.TRACKING, Severity.URGENT, (0,)),
        (lose_the_policy, Kind.POLICY, Severity.FAULT, ()),
        (halt, Kind.HALT, Severity.URGENT, ()),
        (intrude, Kind.OTHER_COMMANDER, Severity.FAULT, ()),
        (send_nan, Kind.CHUNK, Severity.FAULT, ()),
        (deactivate, Kind.CONTROLLER, Severity.FAULT, ()),
    ],
)
def test_a_fault_says_what_kind_it_is(cause, kind, severity, blocked_arms):
    bench = Bench(**{"motion.max_hold_s": 0.3})
    bench.start_moving()
    cause(bench)
    bench.run(0.8)
    outcome = bench.supervisor.last_outcome
    assert (outcome.result, outcome.blocked_arms) == (Result.FAULTED, blocked_arms)
    assert (outcome.problem.kind, outcome.problem.severity) == (kind, severity)
    assert bench.state == f"fault: {outcome.problem.text}"


def test_a_hold_ends_nothing_a_stop_cancels_and_a_long_episode_times_out():
    bench = Bench(**{"motion.max_episode_s": 1})
    lose_the_policy(bench)
    bench.run(0.4)
    assert (bench.supervisor.state, bench.supervisor.last_outcome) == ("holding", None)
    bench.supervisor.stop(bench.now)
    assert bench.supervisor.last_outcome == Outcome(Result.CANCELLED)

    bench = Bench(**{"motion.max_episode_s": 1})
    bench.run(1.1)
    bench.supervisor.reset(bench.now)  # with no activity, it has no outcome of its own
    assert bench.supervisor.last_outcome.result is Result.TIMED_OUT


def test_going_home_has_the_arm_to_itself_until_it_succeeds():
    bench = Bench(start=False, **{"arm.home": [0.2, 0.0]})
    bench.supervisor.home(bench.now)
    for request in (bench.supervisor.start, bench.supervisor.home, bench.supervisor.back_off):
        with pytest.raises(RefusedError, match="the arm is going home"):
            request(bench.now)
    bench.run(2.5)
    assert bench.supervisor.last_outcome == Outcome(Result.SUCCEEDED)
    assert bench.path[-1] == pytest.approx([0.2, 0], abs=0.005)
