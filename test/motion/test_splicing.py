import random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from vla_ros.motion.spline import SplinePlanner

from support.bench import LEAD, Bench
from support.quintics import positions_on
from support.streams import MS

targets = st.floats(-3, 3) | st.sampled_from([-1e9, -1.0, 1.0, 1e300])
chunks = st.tuples(
    st.lists(st.tuples(targets, targets), min_size=1, max_size=8),
    st.integers(0, 400),  # age, ms
    st.integers(10, 300),  # step, ms
    st.integers(2, 500),  # time until the next chunk, ms
)


def play(bench, sequence):
    for rows, age_ms, step_ms, pause_ms in sequence:
        bench.chunk(rows, age_ms, step_ms)
        bench.run(pause_ms / 1000)


@given(st.floats(-0.9, 0.9), st.floats(-0.9, 0.9), st.integers(5, 100))
def test_the_path_that_the_workspace_checks_lies_on_the_plan(start, target, spacing_ms):
    planner = SplinePlanner(Bench().config.arm, 500 * MS)
    state = np.array([[start, -start], [0, 0], [0, 0]])
    plan = planner.follow(state, 7 * MS, np.full((len(planner.offsets_ns), 2), target), 300 * MS)
    times_ns = [7 * MS, *range((7 + spacing_ms) * MS, plan.rest_ns, spacing_ms * MS), 507 * MS]
    np.testing.assert_allclose(plan.path(spacing_ms * MS), positions_on(plan, times_ns), atol=1e-9)


@given(st.lists(chunks, min_size=1, max_size=10), st.floats(-0.99, 0.99))
def test_whatever_the_policy_says_the_controllers_output_keeps_every_limit(sequence, start):
    bench = Bench(position=(start, -start))
    play(bench, sequence)
    bench.supervisor.stop(bench.now)
    bench.update()
    bench.run(0.7)
    bench.assert_within_limits()
    assert (bench.derivative(3) <= np.array(bench.config.arm.max_jerk) * 1.001).all()
    assert bench.speed == 0


@given(st.lists(chunks, min_size=1, max_size=10), st.integers(0, 2**32))
def test_jitter_in_transport_does_not_show_at_the_seams(sequence, seed):
    bench, rng = Bench(), random.Random(seed)
    bench.transport_ns = lambda: rng.randrange(10 * MS)
    play(bench, sequence)
    assert bench.controller.rejections == []
    assert (bench.derivative(2) <= bench.config.arm.max_acceleration).all()


def test_every_trajectory_is_one_that_all_distributions_accept_and_ends_at_rest():
    bench = Bench()
    bench.start_moving()
    bench.run(2)
    for sent_ns, trajectory in bench.published:
        assert trajectory.stamp_ns + trajectory.times_ns[0] < sent_ns - 100 * MS
        assert trajectory.stamp_ns + trajectory.times_ns[-1] <= sent_ns + 500 * MS + MS // 2
        assert trajectory.joints == ("a", "b")
        assert (np.diff(trajectory.times_ns) > 0).all()
        assert trajectory.velocities[-1].tolist() == [0.0, 0.0]
    assert bench.path[-1][0] == pytest.approx(0.9, abs=0.005)


def test_if_motion_falls_silent_the_arm_rests_within_the_horizon():
    bench = Bench()
    bench.start_moving()
    bench.update = lambda: None
    bench.run(0.504)
    assert bench.speed == 0


@pytest.mark.parametrize("latency_ms", [0, 100, 250])
def test_late_chunks_are_followed_on_time(latency_ms):
    def line(elapsed):
        return 0.3 * elapsed

    bench, errors = Bench(), []
    start = bench.now + LEAD
    bench.chunk([[line(0.1 * step), 0] for step in range(1, 9)])
    bench.run(0.4)
    for _ in range(10):
        observed = (bench.now - start) / 1e9 - latency_ms / 1000
        bench.chunk([[line(observed + 0.1 * step), 0] for step in range(1, 9)], latency_ms)
        bench.run(0.13)
        errors.append(bench.path[-1][0] - line((bench.now - start) / 1e9))
    assert np.abs(errors).max() < 0.005  # uncompensated, 250 ms would be 0.075


def test_from_rest_a_late_chunk_starts_at_its_first_step():
    on_time, late = Bench(), Bench()
    for bench, age_ms in ((on_time, 0), (late, 700)):
        bench.run(0.8)
        bench.chunk([[0.05 * step, 0] for step in range(1, 6)], age_ms)
        bench.run(1)
    np.testing.assert_allclose(late.path, on_time.path)
    assert late.path[-1][0] == pytest.approx(0.25, abs=0.005)


def test_in_synchronous_mode_a_chunk_is_finished_before_another_is_taken():
    bench = Bench(motion={"mode": "synchronous"})
    bench.chunk([[0.6, 0]])  # more than the limits allow in one step
    bench.run(0.2)
    bench.chunk([[-0.5, 0]])
    assert bench.supervisor.status().busy
    bench.run(1.3)
    status = bench.supervisor.status()
    assert not status.busy
    assert bench.path[-1][0] == pytest.approx(0.6, abs=0.005)
    sent = len(bench.sent)
    bench.chunk([[-0.5, 0]], age_ms=(bench.now - status.fresh_after_ns) // MS + 10)
    assert len(bench.sent) == sent
    bench.chunk([[-0.5, 0]])
    assert len(bench.sent) == sent + 1


def test_the_gripper_follows_the_step_in_progress_within_its_range():
    bench = Bench()
    start = bench.now + LEAD
    bench.chunk([[0.2, 0, 0], [0.079, 0, 0], [-1, 0, 0]], joints=("g", "b", "a"))
    bench.run(1)
    assert {value for _, value in bench.grips} == {0.08, 0.079, 0.0}
    assert min(time for time, value in bench.grips if value == 0) == start + 208 * MS  # an update


def test_a_late_chunk_that_disagrees_with_the_command_is_joined_gently_and_still_finished():
    bench = Bench()
    bench.run(0.5)
    bench.chunk([[0.0, 0]] * 9)
    bench.run(0.4)
    bench.chunk([[0.1, 0]] * 9, age_ms=300)
    bench.run(1.2)
    assert bench.derivative(1)[0] < 0.35  # twice the mean speed of 0.1 rad in the 0.6 s left
    assert bench.path[-1][0] == pytest.approx(0.1, abs=0.005)


def test_the_arm_stops_at_a_chunks_last_step_without_swinging_past():
    bench = Bench()
    bench.chunk([[0.06 * step, 0] for step in range(1, 5)])
    bench.run(1.5)
    assert np.max(bench.path) == pytest.approx(0.24, abs=0.01)


def test_a_chunk_observed_while_the_arm_moved_is_not_replayed_from_rest():
    bench = Bench(motion={"max_observation_age_s": 3})
    rows = [[0.06 * step, 0] for step in range(1, 5)]
    bench.chunk(rows)
    bench.run(2)
    sent = len(bench.sent)
    bench.chunk(rows, age_ms=1900)
    assert len(bench.sent) == sent


def test_chunks_that_start_from_a_lagging_arm_do_not_pull_the_command_back():
    bench = Bench()
    bench.lag_cycles = 50
    for _ in range(12):
        observed = bench.path[-1 - 50 - 50][0]
        bench.chunk([[observed + 0.05 * step, 0] for step in range(1, 9)], age_ms=100)
        bench.run(0.13)
    speeds = np.diff(np.array(bench.path)[:, 0]) / 0.002
    assert speeds[-500:].min() > 0
    bench.assert_within_limits()


def test_a_chunk_moves_the_same_joints_whatever_their_order():
    ordered, shuffled = Bench(), Bench()
    ordered.chunk([[0.1, -0.2, 0.03]], joints=("a", "b", "g"))
    shuffled.chunk([[0.03, -0.2, 0.1]], joints=("g", "b", "a"))
    for bench in (ordered, shuffled):
        bench.run(1)
        np.testing.assert_allclose(bench.path[-1], [0.1, -0.2], atol=0.005)
        assert {target for _, target in bench.grips} == {0.03}
