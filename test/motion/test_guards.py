"""The rules that stop the arm besides its inputs' health: where it goes, how far, and how long."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from vla_ros.config import load_config
from vla_ros.motion.supervisor import RefusedError

from support.arms import tcp_pose, vectors
from support.bench import Bench
from support.streams import MS

HOME = np.array(load_config().arm.home)
LIFT, PAN = np.eye(6)[1], np.eye(6)[0]


def ur5e(position=HOME, start=True, **overrides):
    config = load_config(overrides={"instruction": "go", **overrides})
    return Bench(start=start, position=position, config=config)


def tool_path(bench):
    return np.array([tcp_pose(position)[0] for position in bench.path[::3]])


def push(bench, direction, seconds):
    """Act as a policy that always wants to go on in one direction."""
    for _ in range(round(seconds / 0.14)):
        bench.chunk([bench.path[-1] + 0.1 * step * direction for step in range(1, 9)])
        bench.run(0.14)


@pytest.mark.parametrize(
    ("direction", "overrides", "bound", "axis", "limit"),
    [
        (LIFT, {"arm.floor_m": 0.05}, "below arm.floor_m (0.05)", 2, 0.05),
        (-LIFT, {}, "tcp past arm.workspace_min_m (x = 0.15)", 0, 0.15),
        (PAN, {"arm.workspace_max_m": [0.8, 0.3, 0.6]}, "workspace_max_m (y = 0.3)", 1, 0.3),
    ],
)
def test_a_policy_that_heads_for_a_bound_is_held_short_of_it(
    direction, overrides, bound, axis, limit
):
    bench = ur5e(**overrides)
    push(bench, 0.3 * direction, 4)
    assert bench.state.startswith("holding")
    assert bound in bench.state
    assert bench.speed < 1e-3
    reach = tool_path(bench)[:, axis]
    room = (reach - limit) * np.sign(reach[0] - limit)
    assert 0 < room.min() < room[0] - 0.05

    push(bench, -0.3 * direction, 0.6)
    assert bench.state == "running"
    assert bench.speed > 0.1


@settings(max_examples=12)
@given(st.lists(vectors(6, 1.5), min_size=2, max_size=4))
def test_wherever_the_policy_pushes_the_tool_stays_in_the_box(directions):
    low, high = np.array([0.3, -0.15, 0.1]), np.array([0.6, 0.15, 0.4])
    bench = ur5e(**{"arm.workspace_min_m": list(low), "arm.workspace_max_m": list(high)})
    for direction in directions:
        push(bench, direction, 0.7)
    bench.run(0.6)
    tool = tool_path(bench)
    assert (tool >= low).all()
    assert (tool <= high).all()


def test_outside_the_workspace_a_start_is_refused_and_home_comes_back():
    bench = ur5e(HOME + 1.4 * PAN, start=False)
    with pytest.raises(RefusedError, match=r"present pose has tcp past .*call vla/home"):
        bench.supervisor.start(bench.now)
    bench.supervisor.home(bench.now)
    bench.run(4.2)
    bench.supervisor.start(bench.now)
    assert bench.state == "running"


def test_home_is_refused_where_the_straight_way_leaves_the_workspace():
    bench = ur5e(HOME + 0.6 * PAN, start=False, **{"arm.home": list(HOME - 2.5 * PAN)})
    with pytest.raises(RefusedError, match="straight way home would take tcp past"):
        bench.supervisor.home(bench.now)
    bench.run(0.2)
    assert bench.sent == []


def test_a_workspace_with_no_urdf_refuses_to_start():
    bench = ur5e(start=False, **{"arm.urdf": ""})
    with pytest.raises(RefusedError, match="needs a URDF"):
        bench.supervisor.start(bench.now)


def test_a_first_target_far_from_the_arm_is_a_fault_before_anything_moves():
    bench = Bench(**{"arm.max_first_step": 0.5})
    bench.chunk([[0.1, 0.6]])
    bench.run(0.3)
    assert bench.state.startswith("fault: a chunk's first target for b is 0.6 from the arm")
    assert np.abs(bench.path).max() == 0


def test_a_late_chunk_is_not_called_far_because_the_arm_has_moved_on():
    bench = Bench(**{"arm.max_first_step": 0.2})
    bench.start_moving()
    bench.run(0.6)
    then = bench.path[-400][0]
    bench.chunk([[then + 0.05 * step, 0] for step in range(1, 15)], age_ms=800)
    assert bench.path[-1][0] - then > 0.3
    assert bench.state == "running"


def test_an_episode_that_runs_too_long_is_a_fault_and_each_start_begins_anew():
    bench = Bench(**{"motion.max_episode_s": 1})
    for _ in range(2):
        bench.run(0.9)
        bench.supervisor.start(bench.now)
        assert bench.state == "running"
        bench.run(0.2)
        assert bench.state == "fault: the episode is over motion.max_episode_s (1)"
        bench.supervisor.reset(bench.now)
        bench.supervisor.start(bench.now)


def test_a_halt_latches_and_nothing_moves_while_it_is_repeated():
    bench = Bench(**{"arm.home": [0, 0]})
    bench.start_moving()
    for _ in range(7):
        bench.supervisor.on_halt(True, bench.now)
        bench.run(0.1)
    assert (bench.state, bench.speed) == ("fault: halted through vla/halt", 0)
    bench.run(1)  # `ros2 topic pub` repeats once a second
    bench.supervisor.reset(bench.now)
    for request in (bench.supervisor.start, bench.supervisor.home, bench.supervisor.back_off):
        with pytest.raises(RefusedError, match="vla/halt is true"):
            request(bench.now)
    bench.supervisor.on_halt(False, bench.now)
    bench.supervisor.start(bench.now)
    assert bench.state == "running"


def test_a_halt_that_ends_does_not_clear_its_fault():
    bench = Bench()
    bench.supervisor.on_halt(True, bench.now)
    bench.supervisor.on_halt(False, bench.now)
    bench.run(0.5)
    assert bench.state.startswith("fault")


def test_a_clock_that_is_set_forwards_lets_the_arm_come_to_rest():
    bench = Bench()
    bench.start_moving()
    bench.now += 3000 * MS
    bench.supervisor.on_clock_step(3000 * MS, bench.now)
    assert bench.state == "holding: the clock jumped by +3.00 s"
    bench.update()
    bench.run(0.6)
    assert bench.speed == 0
    assert (bench.derivative(2) <= bench.config.arm.max_acceleration).all()


@pytest.mark.parametrize("offset_ms", [-2000, 2000])
def test_a_driver_on_another_clock_is_named_and_nothing_starts(offset_ms):
    bench = Bench(start=False, clock_offset_ns=offset_ms * MS)
    with pytest.raises(RefusedError, match=r"/joints.*clock"):
        bench.supervisor.start(bench.now)


def test_another_motion_node_stops_this_one_until_it_has_gone():
    bench = Bench()
    bench.start_moving()
    bench.supervisor.on_rival(bench.now)
    bench.run(0.7)
    assert (bench.state.startswith("fault: another motion_node"), bench.speed) == (True, 0)
    bench.supervisor.reset(bench.now)
    with pytest.raises(RefusedError, match="another motion_node"):
        bench.supervisor.start(bench.now)
    bench.run(0.4)
    bench.supervisor.start(bench.now)
    assert bench.state == "running"
