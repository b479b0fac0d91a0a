import numpy as np
import pytest

from vla_ros.motion.supervisor import RefusedError

from support.bench import Bench

HOME = {"arm.home": [0.4, -0.3]}


def wall(at, stiffness=3000.0):
    return lambda position: (3.0, 0, -20.0 + stiffness * max(position[0] - at, 0), 0, 0, 0)


def stopped_by_a_wall():
    bench = Bench(**HOME)
    bench.wrench = wall(0.3)
    bench.start_moving()
    bench.run(1)
    assert bench.state.startswith("fault: a force of")
    return bench


def test_home_goes_slowly_and_straight_with_no_policy_and_ends_idle():
    bench = Bench(start=False, **HOME)
    bench.heartbeat = None
    bench.run(0.4)
    bench.supervisor.home(bench.now)
    bench.run(0.2)
    assert bench.state == "running: going home"
    assert bench.supervisor.status().busy
    bench.chunk([[-0.5, 0.5]])
    bench.run(2.5)
    assert bench.state.startswith("idle")
    np.testing.assert_allclose(bench.path[-1], [0.4, -0.3], atol=0.005)
    assert bench.derivative(1)[0] < 0.32 * bench.config.arm.max_velocity[0]
    assert np.abs(np.array(bench.path) @ [0.3, 0.4]).max() < 0.005
    assert bench.grips == []


def test_home_is_refused_with_the_reason():
    with pytest.raises(RefusedError, match=r"no arm\.home"):
        (bench := Bench(start=False)).supervisor.home(bench.now)
    bench = Bench(**HOME)
    bench.start_moving()
    with pytest.raises(RefusedError, match="call vla/stop first"):
        bench.supervisor.home(bench.now)
    bench.supervisor.stop(bench.now)
    with pytest.raises(RefusedError, match="still braking"):
        bench.supervisor.home(bench.now)


def test_a_stop_ends_the_way_home():
    bench = Bench(start=False, **HOME)
    bench.supervisor.home(bench.now)
    bench.run(0.4)
    bench.supervisor.stop(bench.now)
    bench.run(2)
    assert (bench.state, bench.speed) == ("idle", 0)
    assert bench.path[-1][0] < 0.2


def test_an_interrupted_errand_does_not_resume_by_itself():
    bench = Bench(start=False, **HOME)
    bench.supervisor.home(bench.now)
    bench.run(0.3)
    bench.wrench, quiet = None, bench.wrench
    bench.run(0.4)
    bench.wrench = quiet
    bench.run(2)
    assert bench.state.startswith("fault: stopped while going home: /force is stale")
    assert bench.path[-1][0] < 0.25


def test_the_force_stop_guards_the_way_home():
    bench = Bench(start=False, **HOME)
    bench.wrench = wall(0.1)
    bench.supervisor.home(bench.now)
    bench.run(2)
    assert bench.state.startswith("fault: a force of")
    assert bench.path[-1][0] < 0.16


def test_after_a_collision_the_arm_backs_off_the_way_it_came_and_can_start_again():
    bench = stopped_by_a_wall()
    with pytest.raises(RefusedError, match="vla/reset"):
        bench.supervisor.back_off(bench.now)
    bench.supervisor.reset(bench.now)
    for request in (bench.supervisor.start, bench.supervisor.home):
        with pytest.raises(RefusedError, match=r"under load.*vla/back_off"):
            request(bench.now)

    del bench.path[:-1]
    bench.supervisor.back_off(bench.now)
    bench.run(3)
    assert bench.state == "idle"
    assert np.max(bench.path, axis=0)[0] <= bench.path[0][0] + 0.002
    assert 0.15 < bench.path[-1][0] < 0.25
    assert bench.derivative(1)[0] < 0.11
    bench.supervisor.start(bench.now)
    assert bench.supervisor.status().tares["force"] == pytest.approx((3, 0, -20, 0, 0, 0))


def test_backing_off_stops_if_the_load_grows():
    bench = stopped_by_a_wall()
    bench.supervisor.reset(bench.now)
    here, load = bench.path[-1][0], bench.wrench(bench.path[-1])[2]
    bench.wrench = lambda position: (3.0, 0, load + 3000 * (here - position[0]), 0, 0, 0)
    bench.supervisor.back_off(bench.now)
    bench.run(2)
    assert bench.state.startswith("fault: a force of")
    assert here - bench.path[-1][0] < 0.02


def test_with_no_path_behind_it_the_arm_does_not_guess_a_way_back():
    bench = Bench(start=False)
    with pytest.raises(RefusedError, match="no path to retrace"):
        bench.supervisor.back_off(bench.now)
    bench.jog([0.3, 0])
    with pytest.raises(RefusedError, match="no path to retrace"):
        bench.supervisor.back_off(bench.now)


def test_an_arm_that_was_jogged_clear_is_not_backed_into_the_contact():
    bench = stopped_by_a_wall()
    bench.supervisor.reset(bench.now)
    bench.jog([-0.2, 0.4])
    with pytest.raises(RefusedError, match="no path to retrace"):
        bench.supervisor.back_off(bench.now)


def test_a_contact_made_while_braking_for_another_cause_is_not_tared_away():
    bench = Bench()
    bench.start_moving()
    bench.wrench = wall(bench.path[-1][0] + 0.005)
    bench.supervisor.stop(bench.now)
    bench.run(1)
    with pytest.raises(RefusedError, match="under load"):
        bench.supervisor.start(bench.now)


def test_restarts_cannot_raise_the_load_step_by_step():
    bench = Bench()
    bench.supervisor.stop(bench.now)
    bench.wrench = (3.0, 0, -5.0, 0, 0, 0)
    bench.run(0.3)
    bench.supervisor.start(bench.now)
    bench.supervisor.stop(bench.now)
    bench.wrench = (3.0, 0, 10.0, 0, 0, 0)
    bench.run(0.3)
    with pytest.raises(RefusedError, match="under load"):
        bench.supervisor.start(bench.now)


def test_an_arm_that_brakes_slowly_still_gets_home():
    bench = Bench(start=False, position=(-0.3, 0), **HOME, **{"arm.max_acceleration": 0.5})
    bench.supervisor.home(bench.now)
    bench.run(16)
    assert bench.state == "idle"
    np.testing.assert_allclose(bench.path[-1], [0.4, -0.3], atol=0.005)


def test_a_home_that_the_arm_did_not_follow_is_a_fault():
    bench = Bench(start=False, **{"arm.home": [0.1, 0]})
    bench.blocked_at = 0
    bench.supervisor.home(bench.now)
    bench.run(3)
    assert bench.state.startswith("fault: stopped while going home: a is 0.10 short")
    assert np.abs(bench.path[-1]).max() < 0.005


@pytest.mark.parametrize("start", [-1.0001, -1.1, 1.1])
def test_home_brings_a_joint_slowly_in_from_just_outside_its_limits(start):
    bench = Bench(start=False, position=(start, 0), **HOME)
    with pytest.raises(RefusedError, match=r"outside its limits of -1 to 1.*vla/home"):
        bench.supervisor.start(bench.now)
    bench.supervisor.home(bench.now)
    bench.run(6)
    assert bench.state == "idle"
    assert np.abs(bench.path).max() <= abs(start) + 1e-6
    assert bench.derivative(1)[0] < 0.32


def test_far_outside_its_limits_the_arm_is_left_to_the_operator():
    bench = Bench(start=False, position=(1.3, 0), **HOME)
    with pytest.raises(RefusedError, match=r"Jog it inside$"):
        bench.supervisor.home(bench.now)
