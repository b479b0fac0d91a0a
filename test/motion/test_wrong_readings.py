"""No joint state, true or false, makes a command leave the path that the controller is on."""

import numpy as np
import pytest

from vla_ros.motion.supervisor import RefusedError
from vla_ros.sim.controller import TrajectoryController

from support.bench import CYCLE, Bench

START = (-0.8, 0.5)
WRONG = {
    "zero": np.zeros_like,
    "wrapped": lambda position: position + np.array([0, 2 * np.pi]),
    "degrees": np.degrees,
}
OUTPUTS = {
    "confirmed": {},
    "unconfirmed": {"feedback": False},
    "forward": {"arm.controller": "forward"},
}
each_fault = pytest.mark.parametrize("wrong", WRONG.values(), ids=WRONG)
each_output = pytest.mark.parametrize("output", OUTPUTS.values(), ids=OUTPUTS)


@each_output
@each_fault
def test_one_wrong_joint_state_changes_nothing(wrong, output):
    whole, bench = (Bench(position=START, **output) for _ in range(2))
    true = bench.misread
    for each, misread in ((whole, true), (bench, wrong)):
        each.keep_going(0.56)
        each.run(0.018)
        each.misread = misread  # as the newest reading of an update
        each.run(0.002)
        each.misread = true
        each.keep_going(0.56)
    assert bench.state == "running"
    np.testing.assert_allclose(bench.path, whole.path)


@each_output
@each_fault
def test_joint_states_that_stay_wrong_brake_the_arm_and_are_never_started_from(wrong, output):
    bench = Bench(position=START, **output)
    bench.keep_going(0.56)
    bench.misread, there = wrong, bench.path[-1]
    bench.keep_going(1.4)
    assert bench.state.startswith("holding: the joint states cannot be true")
    bench.supervisor.reset(bench.now)
    with pytest.raises(RefusedError, match="cannot be true"):
        bench.supervisor.start(bench.now)
    bench.assert_within_limits()
    assert np.abs(bench.path[-1] - there).max() < 0.2


@each_output
def test_a_reading_off_the_commanded_path_brakes_the_arm_and_is_not_gone_to(output):
    bench = Bench(position=START, **output)
    bench.keep_going(0.56)
    bench.misread = lambda position: position - [0, 0.9]
    bench.run(3)
    assert "b is 0.90 from its command" in bench.state
    bench.assert_within_limits()
    assert np.ptp(bench.path, axis=0)[1] < 1e-6


@each_output
def test_the_command_is_led_back_to_an_arm_that_is_blocked(output):
    bench = Bench(position=START, **output)
    bench.blocked_at = -0.5
    bench.chunk([[START[0] + 0.08 * step, START[1]] for step in range(1, 19)])
    bench.run(4)
    assert bench.state.startswith("fault")
    bench.assert_within_limits()
    assert np.max(bench.path, axis=0)[0] > -0.4
    assert bench.path[-1][0] == pytest.approx(-0.5, abs=0.005)


def blocked_and_braked(**output):
    bench = Bench(position=START, **output)
    bench.blocked_at = -0.5
    bench.chunk([[START[0] + 0.08 * step, START[1]] for step in range(1, 19)])
    while not bench.state.startswith("fault") or bench.speed:
        bench.run(0.002)
    return bench


@each_output
@pytest.mark.parametrize("cause", ["halt", "force"])
def test_a_halt_or_a_force_stops_the_way_back_too(cause, output):
    bench = blocked_and_braked(**output)
    furthest = bench.path[-1][0]
    while bench.path[-1][0] > furthest - 0.01:
        bench.run(0.002)
    if cause == "halt":
        bench.supervisor.on_halt(True, bench.now)
    else:
        bench.wrench = (3.0, 0, 200.0, 0, 0, 0)
    bench.run(2)
    assert bench.path[-1][0] > (furthest - 0.5) / 2


def test_a_controller_that_has_let_go_by_itself_is_not_led_back():
    bench = blocked_and_braked()
    bench.misread = lambda position: position + np.sin(bench.now / 1e7) * 0.004  # still wobbling
    bench.run(0.4)
    bench.controller = TrajectoryController(bench.names, np.array([-0.5, START[1]]), CYCLE)
    bench.run(0.1)
    bench.misread = lambda position: position
    del bench.path[:-1]
    bench.run(2)
    assert np.ptp(bench.path, axis=0).max() == 0


def test_a_start_is_refused_while_the_arm_is_far_from_where_its_controller_holds_it():
    bench = Bench(start=False, position=START)
    bench.sag = np.array([0, 0.3])
    bench.run(0.3)
    with pytest.raises(RefusedError, match=r"b is 0\.30 from where its controller holds it"):
        bench.supervisor.start(bench.now)


@pytest.mark.parametrize("feedback", [True, False])
def test_an_arm_that_sags_is_taken_over_without_a_step(feedback):
    bench = Bench(start=False, position=START, feedback=feedback)
    bench.sag = np.array([0.04, -0.04])
    bench.run(0.3)
    bench.supervisor.start(bench.now)
    bench.keep_going(1.4)
    bench.assert_within_limits()
    assert bench.speed > 0.2
