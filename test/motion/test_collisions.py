"""Motion near obstacles and the other arm. The gantry's distances can be read off its joints."""

from dataclasses import replace

import numpy as np
import pytest
from campaign.robot import config_for
from campaign.scenario import benign_scenario

from vla_ros.config import load_config
from vla_ros.errors import ConfigError
from vla_ros.kinematics.collisions.checker import Checker
from vla_ros.motion.splicer import Steps
from vla_ros.motion.spline import SplinePlanner
from vla_ros.motion.stop_paths import StopPaths
from vla_ros.motion.supervisor import RefusedError, Supervisor

from support.bench import Bench
from support.cells import DryRun, cell, gantry, twins, wall
from support.streams import MS, make_config

approx = pytest.approx


def test_the_arm_slows_along_its_path_then_holds_at_the_margin_and_can_leave(tmp_path):
    run = DryRun(
        cell(
            tmp_path,
            **wall(0.5),
            **{"arm.max_acceleration": 12, "arm.max_jerk": 400, "arm.max_velocity": 2},
        )
    )
    run.go([0.6, 0.3], 3)
    a, b = np.transpose(run.path)
    assert 0.46 < a.max() <= 0.48
    assert b == approx(a / 2, abs=0.005)
    assert a[run.states.index("holding") - 15] > 0.45
    assert run.state == "holding: the policy would bring head within 20 mm of wall"
    run.go([-0.5, 0], 0.7)
    assert run.state == "running"
    assert run.path[-1][0] < 0.3


def test_a_policy_that_keeps_aiming_at_an_obstacle_ends_in_a_fault(tmp_path):
    run = DryRun(cell(tmp_path, **wall(0.03), **{"motion.max_hold_s": 0.5}))
    run.go([0.5, 0], 1.3)
    assert run.state.startswith("fault: held for over 0.5 s: the policy would bring head")


def test_sliding_along_an_obstacle_costs_no_speed(tmp_path):
    paths = []
    for settings in ({}, wall(0.021)):
        run = DryRun(cell(tmp_path, **settings))
        run.go([0, 0.9], 0.7)
        paths.append(run.path)
    assert np.array_equal(*paths)


def test_a_slowed_gripper_acts_at_its_place_on_the_path(tmp_path):
    run = DryRun(cell(tmp_path, **wall(0.42)))
    closes_beside_it = [[min(0.05 * step, 0.39), 0, 0.08 * (step < 10)] for step in range(1, 12)]
    run.chunk(closes_beside_it, ("a", "b", "g"))
    run.run(2.0)
    assert "holding" not in run.states
    assert next(at[0] for at, grip in run.grips if grip == 0) == approx(0.39, abs=0.01)


@pytest.mark.parametrize("start", [-0.005, 0.0, 0.01])
def test_an_arm_that_starts_too_near_may_leave_but_come_no_nearer(tmp_path, start):
    run = DryRun(cell(tmp_path, **wall(0.0)), position=[start, 0.0])
    run.go([0.3, 0], 0.6)
    assert run.path[-1][0] <= start + 0.001
    run.go([-0.3, 0], 0.9)
    assert run.path[-1][0] < -0.1
    run.go([0.5, 0], 1.4)
    assert run.path[-1][0] <= -0.02


@pytest.mark.parametrize("after_s", [0.3, 0.44, 0.58])
def test_a_force_stop_checks_nothing_and_stays_clear(tmp_path, monkeypatch, after_s):
    """On a diagonal the slower joint stops first, so a stop leaves the plan's line."""
    turn = np.arctan2(0.3, 1.0)
    beside = {"box_m": [4, 0.001, 1], "rpy": [0, 0, turn], "position_m": [0, -0.076, 0]}
    bench = Bench(config=cell(tmp_path, **{"collisions.obstacles.wall": beside}))
    bench.chunk([[0.1 * step, 0.03 * step] for step in range(1, 12)])
    bench.run(after_s)
    monkeypatch.setattr(Checker, "approach", None)
    bench.wrench = (500.0, 0, 0, 0, 0, 0)
    bench.run(0.4)
    assert bench.state.startswith("fault: a force")
    gaps_m = (np.array(bench.path) - [0, -0.076]) @ [-np.sin(turn), np.cos(turn)] - 0.0505
    assert gaps_m.min() >= 0.01
    bench.assert_within_limits()


@pytest.mark.parametrize("name", ["ur5e_sim", "fr3"])
def test_the_tabulated_stops_are_the_planners_own(name):
    arm, random = load_config(name).arm, np.random.default_rng(0)
    stops, home = StopPaths(arm, 460 * MS), np.array(arm.home)
    for length_ms in (450, 468):
        planner, state = SplinePlanner(arm, length_ms * MS), np.array([home, 0 * home, 0 * home])
        for _ in range(6):
            way = np.outer(planner.offsets_ns / 1e9, random.uniform(-1, 1, len(home)))
            plan = planner.follow(state, 0, state[0] + way * planner.limits[0], 10**9)
            grid = stops.grid(plan)
            for row, start in list(enumerate(plan.evenly(40 * MS)))[::3]:
                times_ns = np.append(np.arange(len(grid) - 1) * 45 * MS, 10**9)
                if stop := planner.brake(start, 0):
                    assert grid[:, row] == approx(stop.positions_at(times_ns), abs=0.002)
            state = plan.state_at(140 * MS)


def test_two_arms_that_rush_at_each_other_stop_apart_and_one_can_make_room(tmp_path):
    run = DryRun(twins(tmp_path))
    run.go([1, 0, 1, 0], 2)
    assert "the first arm's head" in run.state
    assert "the second arm's head" in run.state
    met = run.path[-1]
    assert met[0] + met[2] > 0.84
    run.go([0.3, 0, -0.3, 0], 1.5)
    assert run.state == "running"
    assert run.path[-1][0] > met[0] + 0.1
    assert max(a + x for a, _, x, _ in run.path) <= 0.88


def test_an_arm_holds_for_one_that_stands_in_its_way(tmp_path):
    run = DryRun(twins(tmp_path), [0.8, 0.0, 0.0, 0.0])
    run.go([0.5, 0, 0, 0], 1.6)
    assert run.state.startswith("holding: the policy would bring the first arm's head")


def test_two_arms_slow_together_for_an_obstacle(tmp_path):
    run = DryRun(twins(tmp_path, **wall(0.3)))
    run.go([0.5, 0, -0.5, 0], 1.4)
    assert run.path[-1][0] == approx(-run.path[-1][2], abs=0.06)


def test_two_arms_need_one_frame_or_to_be_out_of_reach(tmp_path):
    unplaced = {"collisions.second_base_m": None, "collisions.second_base_rpy": None}
    with pytest.raises(ConfigError, match=r"Set collisions\.second_base_m"):
        Supervisor(twins(tmp_path, **unplaced))
    apart = {**unplaced, "collisions.between_arms": False}
    assert DryRun(twins(tmp_path, **apart)).state == "running"
    with pytest.raises(ConfigError, match=r"Set collisions\.second_base_m"):
        Supervisor(twins(tmp_path, **apart, **wall(1.0)))


def test_an_arm_is_checked_although_the_other_has_no_urdf():
    config = config_for(replace(benign_scenario(0), arms=2))
    assert (bool(config.arms[0].urdf), bool(config.arms[1].urdf)) == (True, False)
    guard = Supervisor(config).collisions
    home = np.array(config.arm.home)
    down = Steps(np.array([1000 * MS]), (home + np.array([0, 1.0, 0, 0, 0, 0]))[None], None)
    assert "floor" in guard.move_problem("it", [home, home], [down, None]).text
    assert guard.move_problem("it", [home, home], [None, down]) is None
    assert "second_arm, so its collisions are not checked" in guard.warnings[-1]


def test_home_is_refused_through_an_obstacle_or_the_other_arm(tmp_path):
    post = {"cylinder_radius_m": 0.001, "cylinder_length_m": 1.0, "position_m": [0.3, 0, 0]}
    config = cell(tmp_path, **{"collisions.obstacles.post": post, "arm.home": [0, 0]})
    run = DryRun(config, [0.6, 0.0], start=False)
    with pytest.raises(RefusedError, match="way home would bring head within 20 mm of post"):
        run.supervisor.home(run.now)
    run = DryRun(config, [0.3, 0.2], start=False)
    run.supervisor.home(run.now)
    run.run(2)
    assert run.state == "idle"
    assert run.path[-1] == approx([0, 0], abs=0.005)
    run = DryRun(twins(tmp_path, **{"arm.home": [0, 0]}), [0.7, 0.0, 0.6, 0.0], start=False)
    with pytest.raises(RefusedError, match="second arm's head"):
        run.supervisor.home(run.now)


def test_back_off_is_refused_where_something_now_stands_on_the_way_back(tmp_path):
    bench = Bench(config=make_config(**wall(-0.001)), start=False)
    guard = bench.supervisor.collisions
    guard.load_urdf(0, gantry('<sphere radius="0.001"/>'))
    bench.supervisor.start(bench.now)
    bench.chunk([[-0.03 * step, 0] for step in range(1, 4)])
    bench.run(0.7)
    bench.supervisor.stop(bench.now)
    bench.run(0.3)
    guard.load_urdf(0, gantry())
    with pytest.raises(RefusedError, match="way back would bring head within 20 mm of wall"):
        bench.supervisor.back_off(bench.now)
    guard.load_urdf(0, gantry('<sphere radius="0.001"/>'))
    bench.supervisor.back_off(bench.now)
    assert bench.state == "running: backing off"


def test_a_published_urdf_is_checked_and_one_that_cannot_be_refuses_a_start():
    assert DryRun(make_config(**wall(0.03))).state == "running"  # a dry run needs none
    run = Bench(config=make_config(**wall(0.03)), start=False)
    guard = run.supervisor.collisions
    for urdf, reason in (
        ('<robot name="gripper"/>', "there is no URDF"),
        (gantry(""), "no collision shapes for arm"),
        (gantry('<mesh filename="package://absent/head.stl"/>'), "package://absent/head.stl"),
    ):
        guard.load_urdf(0, urdf)
        with pytest.raises(RefusedError, match=reason):
            run.supervisor.start(run.now)
    guard.load_urdf(0, gantry())
    run.supervisor.start(run.now)
    run.keep_going(0.7)
    assert "within 20 mm of wall" in run.state


def test_a_urdf_with_no_shapes_moves_with_a_warning(tmp_path):
    run = DryRun(cell(tmp_path, gantry("")))
    assert run.state == "running"
    assert "no collision shapes" in run.supervisor.collisions.warnings[0]


def test_a_urdf_that_comes_while_the_arm_moves_is_read_once_it_has_stopped():
    run = DryRun(make_config(**wall(0.6)))
    guard = run.supervisor.collisions
    run.go([0.3, 0], 0.42)
    guard.load_urdf(0, gantry())
    run.go([0.3, 0], 0.14)
    assert guard.checker is None
    assert "a new URDF" in run.state
    run.go([0.6, 0], 3.5)
    assert 0.55 < max(a for a, _ in run.path) <= 0.58
    assert "within 20 mm of wall" in run.state


def test_a_second_urdf_without_shapes_does_not_end_the_checking():
    guard = DryRun(make_config(), start=False).supervisor.collisions
    for urdf in (gantry(), gantry("")):
        guard.load_urdf(0, urdf)
        assert guard.checker is not None
