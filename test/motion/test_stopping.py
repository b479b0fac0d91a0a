import numpy as np
import pytest

from vla_ros.messages.status import Heartbeat
from vla_ros.motion.supervisor import RefusedError

from support.bench import Bench

SILENCES = [
    ("heartbeat", None, "no heartbeat from policy_node"),
    ("heartbeat", Heartbeat(problem="/wrist is stale"), "/wrist is stale"),
    ("joints", None, "a on /joints is stale"),
    ("wrench", None, "/force is stale"),
    ("wrench", (float("nan"),) * 6, "/force cannot be used: its values are not finite"),
]


def test_the_arm_moves_only_after_start():
    bench = Bench(start=False)
    bench.chunk([[0.5, 0.5, 0.0]], joints=("a", "b", "g"))
    bench.run(0.5)
    assert (bench.state, bench.sent, bench.grips) == ("idle", [], [])


@pytest.mark.parametrize(("source", "value", "reason"), SILENCES)
def test_start_is_refused_with_the_reason(source, value, reason):
    bench = Bench(start=False)
    setattr(bench, source, value)
    bench.run(0.4)
    assert bench.state.startswith(f"idle: {reason}")
    with pytest.raises(RefusedError, match=reason):
        bench.supervisor.start(bench.now)


def test_start_is_refused_outside_the_joint_limits():
    bench = Bench(start=False, position=(0.0, 1.2))
    with pytest.raises(RefusedError, match=r"b is at 1\.2"):
        bench.supervisor.start(bench.now)


@pytest.mark.parametrize(("source", "value", "reason"), SILENCES)
def test_a_lost_input_holds_the_arm_and_it_resumes_from_a_fresh_observation(source, value, reason):
    bench = Bench()
    bench.start_moving()
    healthy = getattr(bench, source)
    setattr(bench, source, value)
    bench.run(0.9)
    assert bench.state.startswith(f"holding: {reason}")
    assert bench.speed == 0
    held = bench.path[-1]

    setattr(bench, source, healthy)
    bench.run(0.14)
    assert bench.state == "running"
    bench.chunk([[0.0, 0.0]], age_ms=300)
    bench.run(0.1)
    np.testing.assert_equal(bench.path[-1], held)
    bench.chunk([[0.0, 0.0]])
    bench.run(0.1)
    assert bench.speed > 0
    assert (bench.derivative(2) <= bench.config.arm.max_acceleration).all()


def test_a_long_hold_becomes_a_fault():
    bench = Bench()
    bench.heartbeat = None
    bench.run(5.2)
    assert bench.state.startswith("holding")
    bench.run(0.2)
    assert bench.state.startswith("fault: held for over 5 s: no heartbeat")


@pytest.mark.parametrize(
    ("wrench", "reason"),
    [
        ((3.0, 0, 31.0, 0, 0, 0), "a force of 51.0 N"),
        ((3.0, 0, -20.0, 3, 0, 4.2), "a torque of 5.2"),
    ],
)
def test_one_excessive_sample_brakes_at_once_and_latches(wrench, reason):
    bench = Bench()
    bench.start_moving()
    quiet, bench.wrench, sent = bench.wrench, wrench, len(bench.sent)
    bench.run(0.002)
    assert len(bench.sent) == sent + 1
    bench.wrench = quiet
    bench.run(0.22)
    assert bench.speed < 0.02
    assert sum(each is bench.sent[-1] for _, each in bench.published) == 3, "a stop is repeated"

    bench.chunk([[0.9, 0.0]])
    bench.supervisor.stop(bench.now)
    bench.run(1)
    assert bench.state.startswith(f"fault: {reason}")
    assert bench.speed == 0
    with pytest.raises(RefusedError, match="vla/reset"):
        bench.supervisor.start(bench.now)
    bench.supervisor.reset(bench.now)
    bench.run(0.1)
    assert bench.state == "idle"


def test_the_force_limit_counts_from_the_tare():
    bench = Bench()
    bench.wrench = (3.0, 0, -69.0, 0, 0, 0)
    bench.run(0.1)
    assert bench.state == "running"
    assert bench.supervisor.status().tares["force"] == pytest.approx((3, 0, -20, 0, 0, 0))


def test_tare_is_refused_while_the_arm_moves():
    bench = Bench()
    bench.start_moving()
    with pytest.raises(RefusedError, match="moving"):
        bench.supervisor.tare(bench.now)


@pytest.mark.parametrize(
    ("chunk", "reason"),
    [
        ({"rows": [[float("nan"), 0]]}, "NaN"),
        ({"rows": [[0, 0], [0, 0]], "step_ms": 0}, "its times must increase"),
        ({"rows": [[0, 0]] * 1001}, "1001 steps, and may have 1 to 1000"),
        ({"rows": [[0]], "joints": ("a",)}, "it must name 'b' once"),
        ({"rows": [[0, 0, 0]], "joints": ("a", "b", "c")}, "it names 'c'"),
    ],
)
def test_a_bad_chunk_is_a_fault(chunk, reason):
    bench = Bench()
    bench.start_moving()
    bench.chunk(**chunk)
    bench.run(0.6)
    assert bench.state.startswith("fault: bad action chunk")
    assert reason in bench.state
    assert bench.speed == 0


def test_chunks_older_than_the_limit_hold_the_arm_until_a_fresh_one_comes():
    bench = Bench()
    bench.run(2)
    bench.chunk([[0.5, 0.5]], age_ms=1500)
    assert "max_observation_age_s is 1" in bench.state
    assert bench.sent == []
    bench.run(0.1)
    bench.chunk([[0.5, 0.5]])
    assert bench.state == "running"


def test_a_new_instruction_ends_the_old_chunk_and_drops_those_observed_before_it():
    bench = Bench()
    bench.start_moving()
    bench.supervisor.on_instruction("go", bench.now)
    bench.run(0.3)
    assert bench.speed > 0.4
    bench.supervisor.on_instruction("the other one", bench.now)
    bench.run(0.02)
    bench.chunk([[0.9, 0]] * 8, age_ms=50)
    bench.run(0.7)
    assert (bench.state, bench.speed) == ("running", 0)


@pytest.mark.parametrize("feedback", [True, False])
def test_a_restart_begins_where_the_arm_now_is(feedback):
    bench = Bench(feedback=feedback)
    bench.start_moving()
    bench.supervisor.stop(bench.now)
    bench.run(1)
    bench.jog([-0.7, 0.3])
    del bench.path[:-1]
    bench.supervisor.start(bench.now)
    bench.chunk(bench.path[-1:])
    bench.run(1)
    assert (bench.state, len(bench.sent) > 0) == ("running", True)
    assert np.ptp(bench.path, axis=0).max() < 1e-6


def test_a_contact_that_stopped_the_arm_is_not_tared_away_by_a_restart():
    bench = Bench()
    bench.wrench = (3.0, 0, 31.0, 0, 0, 0)
    bench.run(0.3)
    bench.supervisor.reset(bench.now)
    with pytest.raises(RefusedError, match="under load"):
        bench.supervisor.start(bench.now)
    bench.supervisor.tare(bench.now)
    bench.supervisor.start(bench.now)
    assert bench.state == "running"


def test_the_arm_does_not_resume_outside_its_limits():
    bench = Bench(position=(0.95, 0.0), feedback=False)
    bench.heartbeat = None
    bench.run(0.4)
    bench.jog([0.1, 0])
    bench.heartbeat = Heartbeat()
    bench.run(0.1)
    assert bench.state.startswith("holding: a is at 1.05")


def test_nodes_that_disagree_about_the_instruction_hold_the_arm():
    bench = Bench()
    bench.heartbeat = Heartbeat(instruction="go")
    bench.supervisor.on_instruction("stay", bench.now)
    bench.run(0.4)
    assert bench.state.startswith("holding: the nodes have different instructions")
    assert bench.supervisor.status().instruction == "stay"
    bench.heartbeat = Heartbeat(instruction="stay")
    bench.run(0.1)
    assert bench.state == "running"


def test_a_chunk_observed_in_the_episode_before_is_dropped():
    bench = Bench()
    bench.run(0.5)
    bench.supervisor.stop(bench.now)
    bench.run(0.1)
    bench.supervisor.start(bench.now)
    bench.run(0.1)
    bench.chunk([[0.4, 0, 0]], age_ms=250, joints=("a", "b", "g"))
    bench.run(0.3)
    assert (bench.state, bench.sent, bench.grips) == ("running", [], [])
