"""Commands that are lost, late or repeated, a sender that stalls, and clocks that disagree."""

from itertools import count

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from vla_ros.motion.supervisor import RefusedError

from support.bench import Bench
from support.streams import MS

FAR_BACK = (-0.9, 0.0)
either_way = pytest.mark.parametrize("feedback", [True, False])


@pytest.mark.parametrize("variant", ["jazzy", "humble"])
@either_way
def test_an_undisturbed_arm_keeps_its_limits_and_its_pace(variant, feedback):
    bench = Bench(position=FAR_BACK, feedback=feedback, variant=variant)
    bench.keep_going(2.8)
    bench.assert_within_limits()
    assert np.diff(np.array(bench.path[-1000:])[:, 0]).min() / 0.002 > 0.3


def test_masters_own_splicing_is_why_it_must_be_switched_off():
    bench = Bench(position=FAR_BACK, feedback=False, variant="master")
    bench.keep_going(1.4)
    assert bench.derivative(2)[0] > 10 * bench.config.arm.max_acceleration[0]


@either_way
@pytest.mark.parametrize("kept", range(3))
def test_any_one_copy_of_each_command_is_enough(kept, feedback):
    whole, bench = (Bench(position=FAR_BACK, feedback=feedback) for _ in range(2))
    bench.lose = lambda: sum(each is bench.sent[-1] for _, each in bench.published) != kept + 1
    for each in (whole, bench):
        each.keep_going(1.4)
    np.testing.assert_allclose(bench.path, whole.path, atol=1e-9)


@settings(max_examples=25)
@given(st.lists(st.tuples(st.integers(0, 1500), st.integers(1, 700)), min_size=1, max_size=3))
def test_with_controller_state_no_outage_breaks_a_limit_and_the_arm_goes_on(outages):
    bench = Bench(position=FAR_BACK)
    begun = bench.now
    bench.lose = lambda: any(0 <= (bench.now - begun) / MS - at < span for at, span in outages)
    bench.keep_going(3.8, speed=0.4)
    bench.assert_within_limits()
    assert (bench.state, bench.speed > 0.2) == ("running", True)


def test_a_missed_command_holds_the_arm_and_says_why():
    bench = Bench(position=FAR_BACK)
    bench.keep_going(0.56)
    bench.lose = lambda: True
    bench.keep_going(1.4)
    assert bench.state.startswith("holding: a command did not reach the controller in time")
    assert bench.speed == 0


def test_while_commands_come_late_no_second_one_is_risked():
    bench = Bench(position=FAR_BACK)
    bench.keep_going(0.56)
    bench.transport_ns, sent = lambda: 150 * MS, len(bench.sent)
    bench.keep_going(2.8)
    assert len(bench.sent) == sent + 1
    bench.transport_ns = lambda: 0
    bench.keep_going(0.84)
    assert (bench.state, bench.speed > 0.2) == ("running", True)


def test_a_stop_that_was_lost_is_planned_again_from_where_the_controller_is():
    bench = Bench()
    bench.start_moving()
    lost_until, planned = bench.now + 30 * MS, bench.sent[-1].positions[-1, 0]
    bench.lose = lambda: bench.now < lost_until
    bench.supervisor.on_halt(True, bench.now)
    bench.update()
    bench.run(0.6)
    bench.assert_within_limits()
    assert bench.path[-1][0] < planned - 0.02


@pytest.mark.parametrize("lag_cycles", [0, 20])
@pytest.mark.parametrize("start_ms", range(0, 140, 20))
def test_without_controller_state_a_long_outage_is_seen_in_the_joint_states(start_ms, lag_cycles):
    bench = Bench(position=FAR_BACK, feedback=False)
    bench.lag_cycles = lag_cycles
    bench.keep_going(0.98, speed=0.3)
    begun = bench.now + start_ms * MS
    bench.lose = lambda: 0 <= bench.now - begun < 300 * MS
    bench.keep_going(2.24, speed=0.3)
    bench.assert_within_limits()
    assert (bench.state, bench.speed > 0.15) == ("running", True)


@either_way
@pytest.mark.parametrize("stall_s", [0.014, 0.14, 0.28, 0.42, 0.98])
def test_a_sender_that_stalls_goes_on_from_where_the_controller_is(stall_s, feedback):
    bench = Bench(position=FAR_BACK, feedback=feedback)
    bench.keep_going(0.56)
    bench.held_up = True
    bench.run(stall_s)
    bench.held_up = False
    bench.run(0.02)
    bench.keep_going(1.12)
    bench.assert_within_limits()
    assert bench.speed > 0.2


@either_way
@pytest.mark.parametrize("offset_ms", [-50, -15, 15, 50])
def test_clocks_that_differ_a_little_cost_no_step(offset_ms, feedback):
    bench = Bench(position=FAR_BACK, feedback=feedback, clock_offset_ns=offset_ms * MS)
    bench.keep_going(1.4)
    bench.assert_within_limits()
    assert bench.speed > 0.2


@either_way
@pytest.mark.parametrize(("offset_ms", "word"), [(-120, "behind"), (120, "ahead of")])
def test_clocks_that_differ_more_refuse_a_start_with_the_cure(offset_ms, word, feedback):
    bench = Bench(start=False, feedback=feedback, clock_offset_ns=offset_ms * MS)
    with pytest.raises(RefusedError, match=f"{word} ours.*chrony"):
        bench.supervisor.start(bench.now)


@pytest.mark.parametrize("stuck", [False, True])
def test_a_driver_whose_stamps_are_not_used_moves_from_rest_to_rest(stuck):
    settings = {"joint_states.arm.stamp": "arrival", "force.stamp": "arrival"}
    bench = Bench(start=False, position=FAR_BACK, feedback=False, **settings)
    add_joints, stuck_ns = bench.supervisor.sensors.add_joints, bench.now
    bench.supervisor.sensors.add_joints = lambda topic, stamp_ns, *rest: add_joints(
        topic, stuck_ns if stuck else stamp_ns - 7000 * MS, *rest
    )
    bench.run(0.3)
    bench.supervisor.start(bench.now)
    bench.keep_going(2.8)
    bench.assert_within_limits()
    assert {trajectory.stamp_ns for trajectory in bench.sent} == {0}
    assert bench.path[-1][0] > FAR_BACK[0] + 0.4


@either_way
@pytest.mark.parametrize("moving", [True, False])
@pytest.mark.parametrize("step_ms", [-10_000, -20, 20, 10_000])
def test_a_clock_that_is_set_costs_no_step(step_ms, moving, feedback):
    bench = Bench(position=FAR_BACK, feedback=feedback)
    bench.keep_going(0.56)
    bench.run(0.07 if moving else 1.5)  # no command is on its way
    bench.now += step_ms * MS
    bench.supervisor.on_clock_step(step_ms * MS, bench.now)
    assert bench.state.startswith("holding: the clock jumped")
    bench.run(0.9)
    bench.keep_going(1.12)
    bench.assert_within_limits()
    assert bench.speed > 0.2


@either_way
def test_in_simulated_time_a_tick_that_we_hear_late_is_no_other_clock(feedback):
    bench = Bench(position=FAR_BACK, feedback=feedback)
    bench.report(simulated_time=True)
    bench.keep_going(0.56)
    stamp_ns, position = bench.now + MS, bench.path[-1]
    bench.supervisor.sensors.clock.add(stamp_ns, stamp_ns - 70 * MS)
    bench.keep_going(0.42)
    assert (bench.state, bench.path[-1][0] > position[0] + 0.17) == ("running", True)
    bench.assert_within_limits()


def test_plans_that_cannot_be_told_apart_do_not_pile_up():
    bench = Bench()
    bench.keep_going(5, speed=0)
    assert len(bench.supervisor.arms[0].output._candidates) < 8


@pytest.mark.parametrize("feedback", [True, False])
def test_a_plan_that_missed_its_deadline_is_never_built_upon(feedback):
    """motion_node was held up between planning and sending, for every other message."""
    bench, turns = Bench(feedback=feedback), count()
    bench.too_late = lambda: next(turns) % 2 == 0
    bench.keep_going(1.4)
    assert bench.state == "running"
    assert bench.speed > 0.3
    bench.supervisor.stop(bench.now)
    bench.run(1)
    assert next(turns) > 20
    assert (bench.state, bench.speed) == ("idle", 0)
    bench.assert_within_limits()
