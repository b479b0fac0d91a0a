"""Forward controllers, a UR's speed slider, and actuators that act late."""

import numpy as np
import pytest

from vla_ros.motion.controller.state import ControllerState
from vla_ros.motion.supervisor import RefusedError

from support.bench import LEAD, Bench
from support.streams import MS

FORWARD = {"arm.controller": "forward", "arm.command_rate_hz": 100}
SLIDER = {"arm.speed_scaling_topic": "/speed_scaling"}
RAMP = [[0.05 * step, 0] for step in range(1, 19)]


def test_a_forward_controller_gets_a_position_for_each_of_its_cycles_and_nothing_at_rest():
    bench = Bench(**FORWARD)
    bench.run(0.2)
    assert bench.streamed == []
    bench.chunk([[0.8, -0.9]] * 12)
    bench.run(3)
    times = np.array([time for time, _ in bench.streamed])
    assert set(np.diff(times)) == {2 * MS}, "the joint states show 500 Hz, whatever the config says"
    assert times[-1] < bench.now - 500 * MS
    np.testing.assert_allclose(bench.path[-1], [0.8, -0.9], atol=0.005)
    arm = bench.config.arm
    for order, limit in enumerate([arm.max_velocity, arm.max_acceleration, arm.max_jerk], 1):
        assert (bench.derivative(order) <= np.array(limit) * 1.0001).all()


def test_a_forward_controller_is_braked_within_the_limits():
    bench = Bench(**FORWARD)
    bench.chunk(RAMP)
    bench.run(0.4)
    bench.supervisor.on_halt(True, bench.now)
    bench.update()
    bench.run(1)
    assert 0.15 < bench.path[-1][0] < 0.3
    assert (bench.derivative(2) <= bench.config.arm.max_acceleration).all()


@pytest.mark.parametrize("pause_s", [0.1, 2])
def test_after_motion_was_held_up_a_forward_controller_does_not_jump(pause_s):
    bench = Bench(**FORWARD)
    bench.chunk(RAMP)
    bench.run(0.4)
    bench.held_up = True
    bench.run(pause_s)
    stood = bench.path[-1]
    bench.held_up = False
    bench.run(1)
    np.testing.assert_equal(bench.path[-1], stood)
    assert bench.state == "running"


def test_a_cycle_that_a_forward_controller_misses_is_a_pause_and_no_leap():
    bench = Bench(**FORWARD)
    bench.chunk([[0.9, 0]] * 12)
    bench.run(0.5)
    bench.held_up = True
    bench.run(0.01)
    bench.held_up = False
    bench.run(1.5)
    assert bench.state == "running"
    assert 0.9 < bench.derivative(1)[0] <= bench.config.arm.max_velocity[0]


def test_a_forward_controller_keeps_its_limits_when_the_slider_jumps():
    bench = Bench(**FORWARD, **SLIDER)
    bench.chunk([[0.9, 0]] * 12)
    for bench.slider in (1.0, 0.2, 1.0, 0.5):
        bench.run(0.4)
    bench.assert_within_limits()
    assert bench.path[-1][0] > 0.8


@pytest.mark.parametrize("feedback", [True, False])
@pytest.mark.parametrize("slider", [0.1, 0.5, 0.98])
def test_a_speed_slider_slows_the_motion_without_a_fault_or_a_jump(slider, feedback):
    bench = Bench(feedback=feedback, **SLIDER)
    bench.slider = slider
    bench.run(0.02)
    bench.chunk(RAMP[:6])
    bench.run(2 / slider)
    assert bench.state == "running"
    assert bench.path[-1][0] == pytest.approx(0.3, abs=0.005)
    assert bench.derivative(1)[0] <= slider * 1
    assert bench.derivative(2)[0] <= slider**2 * 5


@pytest.mark.parametrize("feedback", [True, False])
def test_the_arm_is_smooth_while_the_slider_moves_and_fluent_again_afterwards(feedback):
    bench = Bench(feedback=feedback, position=(-0.9, 0), **SLIDER)
    bench.keep_going(0.56, speed=0.3)
    bench.run(0.004)
    for cycle, bench.slider in enumerate(1 - 0.6 * np.sin(np.linspace(0, np.pi, 1000))):
        if cycle % 70 == 69:
            bench.chunk([bench.path[-1] + [0.03 * step, 0] for step in range(1, 9)])
        bench.run(0.002)
    bench.slider = 1.0
    bench.keep_going(1.4, speed=0.3)
    bench.assert_within_limits()
    assert np.diff(np.array(bench.path[-200:])[:, 0]).min() / 0.002 > 0.15


def test_a_force_stop_does_not_wait_for_a_slowed_plan_to_run_out():
    bench = Bench(**SLIDER)
    bench.slider = 0.5
    bench.run(0.02)
    bench.chunk(RAMP)
    bench.run(0.3)
    planned, bench.wrench = bench.sent[-1].positions[-1, 0], (3.0, 0, 40.0, 0, 0, 0)
    bench.run(1.2)
    assert bench.path[-1][0] < 0.8 * planned
    assert np.abs(np.diff(bench.path, 2, axis=0)).max() < 0.001


@pytest.mark.parametrize("feedback", [True, False])
@pytest.mark.parametrize("halt_after_s", [0.3, 9])
@pytest.mark.parametrize("slider", [0.5, 0.9])
def test_a_plan_that_is_lost_under_a_slider_is_not_stopped_onto(slider, halt_after_s, feedback):
    bench = Bench(feedback=feedback, **SLIDER)
    bench.slider, bench.lose = slider, lambda: True
    bench.run(0.02)
    bench.chunk([[0.9, 0]] * 8)
    bench.lose = lambda: False
    bench.run(min(halt_after_s / slider, 2))
    bench.supervisor.on_halt(halt_after_s < 2, bench.now)
    bench.run(1)
    bench.assert_within_limits()


def test_a_slider_that_motion_is_not_told_of_shows_in_the_controllers_state():
    bench = Bench(position=(-0.5, 0))
    bench.keep_going(0.56)
    bench.slider = 0.7
    bench.run(0.2)
    del bench.path[:-1]
    bench.supervisor.on_halt(True, bench.now)
    bench.update()
    bench.run(1)
    assert np.abs(np.diff(bench.path, 2, axis=0)).max() < 0.001


def test_without_that_state_it_stops_the_arm():
    bench, states = Bench(feedback=False), set()
    bench.slider = 0.1
    bench.chunk(RAMP)
    for _ in range(20):
        bench.run(0.1)
        states.add(bench.state)
    assert "does not follow" in str(states)


def test_a_controller_that_speeds_time_up_is_refused():
    bench = Bench(start=False)
    state = ControllerState(bench.now, np.zeros((2, 2)), speed_factor=1.5)
    bench.supervisor.on_controller_state(0, state, bench.now)
    with pytest.raises(RefusedError, match=r"speed scaling is 1\.5"):
        bench.supervisor.start(bench.now)


def test_speed_scaling_that_may_be_a_fraction_is_refused():
    bench = Bench(start=False, feedback=False, **SLIDER)
    bench.reports_slider = False
    bench.supervisor.on_speed_scaling(0, 1.0, bench.now)
    with pytest.raises(RefusedError, match="if that is a fraction, publish it in per cent"):
        bench.supervisor.start(bench.now)


def test_a_paused_robot_holds_and_does_not_finish_the_old_chunk_afterwards():
    bench = Bench(**SLIDER)
    bench.start_moving()
    bench.slider = 0
    bench.run(1)
    assert bench.state.startswith("holding: /speed_scaling is 0")
    paused = bench.path[-1][0]
    for bench.slider in np.linspace(0, 1, 50):
        bench.run(0.004)
    bench.run(1)
    assert bench.state == "running"
    assert bench.path[-1][0] - paused < 1e-4


def test_silent_speed_scaling_is_named():
    bench = Bench(start=False, **SLIDER)
    bench.reports_slider = False
    bench.run(0.3)
    with pytest.raises(RefusedError, match="no speed scaling on /speed_scaling"):
        bench.supervisor.start(bench.now)


@pytest.mark.parametrize(("latency_s", "behind"), [(0.0, 0.05), (0.1, 0.0)])
def test_an_arm_that_acts_late_is_commanded_that_much_earlier(latency_s, behind):
    bench = Bench(**{"arm.latency_s": latency_s})
    bench.lag_cycles = 50
    bench.start_moving()
    bench.chunk(RAMP[4:])
    bench.run(0.8)
    assert 0.6 - bench.supervisor.sensors.position[0] == pytest.approx(behind, abs=0.01)


def test_a_gripper_that_acts_late_is_commanded_that_much_earlier():
    closing_ns = []
    for latency_s in (0, 0.2):
        bench = Bench(**{"gripper.latency_s": latency_s})
        start_ns = bench.now + LEAD
        bench.chunk([[0, 0, 0.08]] * 5 + [[0, 0, 0]] * 3, joints=("a", "b", "g"))
        bench.run(1)
        closing_ns.append(next(time for time, target in bench.grips if target == 0) - start_ns)
    assert closing_ns == [508 * MS, 308 * MS]  # at the next update


def test_a_binary_gripper_does_not_flap_about_the_middle():
    bench = Bench(**{"gripper.binary": True})
    targets = [0.07, 0.039, 0.042, 0.036, 0.01, 0.044, 0.038]
    bench.chunk([[0, 0, target] for target in targets], joints=("a", "b", "g"))
    bench.run(1)
    sent = [target for _, target in bench.grips]
    assert set(sent) == {0.0, 0.08}
    assert np.count_nonzero(np.diff(sent)) == 1


def test_a_fault_during_a_pause_leaves_nothing_for_the_controller_to_play():
    bench = Bench(**SLIDER)
    bench.start_moving()
    bench.slider = 0
    bench.run(0.5)
    bench.supervisor.on_halt(True, bench.now)
    bench.run(0.5)
    paused, bench.slider = bench.path[-1], 1
    bench.run(1)
    assert np.abs(np.array(bench.path[-500:]) - paused).max() < 1e-4
    assert bench.controller.rejections == []


def test_a_dry_run_goes_on_while_the_robots_program_is_not_running():
    bench = Bench(start=False, dry_run=True, **SLIDER, **{"arm.home": [0.2, 0]})
    bench.slider, bench.lose = 0, lambda: True
    bench.run(0.1)
    bench.supervisor.home(bench.now)
    bench.run(2)
    assert bench.state == "idle"
    assert bench.sent[-1].positions[-1] == pytest.approx([0.2, 0], abs=0.005)


@pytest.mark.parametrize("output", [{}, FORWARD])
def test_an_arm_that_sags_resumes_from_its_command(output):
    bench = Bench(start=False, **output)
    bench.sag = np.array([0.04, 0])
    bench.run(0.2)
    bench.supervisor.start(bench.now)
    bench.chunk([[0.1, 0]], step_ms=400)
    bench.run(1.5)
    held = bench.path[-1]
    bench.supervisor.stop(bench.now)
    bench.supervisor.start(bench.now)
    bench.chunk([held])
    bench.run(0.6)
    assert np.abs(np.array(bench.path[-300:]) - held).max() < 1e-4
