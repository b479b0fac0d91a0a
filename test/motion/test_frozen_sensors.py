"""Joints and force that repeat under fresh stamps, and real recordings that only seem to."""

import shutil

import numpy as np
import pytest
from pyarrow import parquet

from vla_ros.messages import cdr
from vla_ros.messages.inputs import JOINT_STATE
from vla_ros.motion.frozen_sensors import FrozenSensors
from vla_ros.motion.sensors import ArmSensors
from vla_ros.motion.stalls import StallWatch
from vla_ros.motion.supervisor import RefusedError
from vla_ros.recordings.bags import open_bag

from support.bench import Bench
from support.streams import MS, T0, make_config

BIAS = np.array([3.0, 0, -20.0, 0, 0, 0])
NOISE = np.random.default_rng(0)


def noisy_wrench(_=None):
    return tuple(BIAS + NOISE.normal(0, 0.1, 6))


def noisy_bench(**overrides):
    bench = Bench(start=False, **overrides)
    bench.wrench, bench.misread = noisy_wrench, lambda position: position + NOISE.normal(0, 3e-5, 2)
    bench.run(0.5)
    return bench


@pytest.mark.parametrize("stuck", [noisy_wrench(), (0.0,) * 6], ids=["its last value", "zeros"])
def test_a_noisy_force_sensor_that_goes_quiet_holds_the_arm(stuck):
    bench = noisy_bench()
    bench.supervisor.start(bench.now)
    bench.start_moving()
    bench.wrench = stuck
    bench.run(0.16)
    assert bench.state.startswith("holding: /force is frozen")


def frozen_force(live, stuck):
    """Return the state after a second of motion, in which the sensor gave `stuck`."""
    bench = Bench(start=False)
    bench.wrench = live
    bench.run(1.0)
    bench.supervisor.start(bench.now)
    bench.wrench = stuck
    bench.keep_going(1.0)
    return bench.state


def coarse_wrench(_):
    return tuple(np.round(BIAS + 0.05 + NOISE.normal(0, 0.04, 6), 1))


def test_a_coarse_sensor_one_half_of_a_wrench_and_one_that_never_lived_are_noticed():
    measured = (3.12, -0.44, -20.07, 0.013, 0.0, -0.008)
    assert "frozen" in frozen_force(measured, measured)
    assert "frozen" in frozen_force(coarse_wrench, coarse_wrench(None))
    assert "frozen" in frozen_force(noisy_wrench, lambda _: (*BIAS[:3], *noisy_wrench()[3:]))
    for constant in ((11.0, -7.0, 52.0, 0.4, -0.9, 0.2), (0.0, 0.0, -9.81, 0.0, 0.0, 0.0)):
        assert frozen_force(constant, constant) == "running"


def test_a_simulated_arm_that_rings_down_is_not_frozen():
    bench = Bench(start=False)
    start_ns = bench.now

    def ringing(position):
        t = (bench.now - start_ns) / 1e9
        return np.float32(position + 0.5 + 0.002 * np.exp(-6 * t) * np.sin(75 * t)).astype(float)

    bench.misread = ringing
    bench.run(3.0)
    assert "frozen" not in bench.state


def test_may_repeat_turns_the_rule_off():
    bench = noisy_bench(**{"force.may_repeat": True, "joint_states.arm.may_repeat": True})
    bench.supervisor.start(bench.now)
    bench.wrench, bench.misread = noisy_wrench(), lambda position: position
    bench.run(0.5)
    bench.keep_going(1.0)
    assert bench.state == "running"


def test_a_dead_band_that_is_noisy_only_in_contact_is_not_frozen():
    bench = Bench(start=False)
    bench.wrench = (0.0,) * 6
    bench.run(0.3)
    bench.supervisor.start(bench.now)
    bench.wrench = noisy_wrench
    bench.run(1.0)
    bench.wrench = (0.0,) * 6
    bench.keep_going(1.0)
    assert bench.state == "running"


def test_an_arm_whose_encoders_froze_at_rest_is_not_started_from_where_they_say():
    bench = noisy_bench(feedback=False)
    bench.misread = lambda _: np.array([1e-5, -2e-5])
    bench.jog(np.array([0.4, 0]))
    with pytest.raises(RefusedError, match="/joints is frozen"):
        bench.supervisor.start(bench.now)


def test_a_start_under_load_does_not_add_that_load_to_the_limit():
    bench = Bench()
    for load_n, state in ((20, "running"), (49, "running"), (52, "fault: a force of 52.0 N")):
        bench.wrench = tuple(BIAS + np.eye(6)[2] * load_n)
        if load_n == 20:
            bench.supervisor.stop(bench.now)
            bench.run(0.6)
            bench.supervisor.start(bench.now)
        bench.run(0.1)
        assert bench.state.startswith(state)
    assert "call vla/tare" in bench.state


def problems_in(times_ns, positions, wrenches=None):
    """Return what motion would make of a recording, with its own command at rest throughout."""
    joints = [f"j{index}" for index in range(positions.shape[1])]
    limits = dict.fromkeys(("arm.max_velocity", "arm.max_acceleration", "arm.max_jerk"), 1.0)
    config = make_config(**{"arm.joints": joints}, **limits)
    sensors = ArmSensors(config, config.robot[0])
    watch, due_ns, found = FrozenSensors(config, config.robot[0], sensors), 0, set()
    for index, now_ns in enumerate((T0 + times_ns - times_ns[0]).tolist()):
        sensors.add_joints("/joints", now_ns, joints, positions[index].tolist(), now_ns)
        if wrenches is not None:
            sensors.add_wrench(now_ns, tuple(wrenches[index]), now_ns)
        if now_ns >= due_ns:
            due_ns = now_ns + 20 * MS
            watch.observe(commanded_at_rest=True)
            found |= {watch.joints_problem, watch.force_problem}
    return found - {None}


@pytest.mark.parametrize(
    "name", ["interbotix_waist_diagnostics.bag", "abitobot_sim", "ur10_exciting_trajectory.db3"]
)
def test_no_recorded_arm_is_taken_for_frozen(name, recordings, tmp_path):
    with open_bag(shutil.copytree(recordings / "arms", tmp_path / "arms") / name) as bag:
        read = cdr.JointStateReader()
        rows = [(m.time_ns, read(m.data)[2]) for m in bag.messages() if m.type == JOINT_STATE]
    times_ns, positions = map(np.array, zip(*rows, strict=True))
    assert np.ptp(positions, axis=0).max() > 0.5
    assert problems_in(times_ns, positions) == set()


@pytest.mark.parametrize(
    "name",
    ["jr3_contour_b_1.dat", "jr3_peg_a_1.dat", "jr3_peg_a_6.dat", "screwdriving_sensor_data.csv"],
)
def test_no_recorded_force_is_taken_for_frozen_until_it_is(name, recordings):
    if name.endswith(".csv"):
        table = np.loadtxt(recordings / "force" / name, delimiter=",", skiprows=1)
        times_ns, wrenches = (table[:, 0] * 1e6).astype(int), table[:, 7:13]
    else:
        table = np.loadtxt(recordings / "force" / name, skiprows=1)
        times_ns, wrenches = (table[:, 0] * 1e9).astype(int), table[:, 8:14]
    # The arm rests for a second, and then moves throughout, which is the strictest case.
    positions = np.outer(np.maximum(times_ns - times_ns[0] - 10**9, 0) / 1e9, [0.3, 0])
    assert problems_in(times_ns, positions, wrenches) == set()
    wrenches[len(wrenches) // 2 :] = wrenches[len(wrenches) // 2]
    assert "/force is frozen" in str(problems_in(times_ns, positions, wrenches))


@pytest.mark.parametrize("name", ["v21_koch_screwdriver", "v30_so101"])
def test_no_recorded_servo_arm_is_taken_for_blocked_or_frozen(name, recordings):
    """These follow a leader arm, so the recorded actions are their commands."""
    limits = dict.fromkeys(("arm.max_velocity", "arm.max_acceleration", "arm.max_jerk"), 1.0)
    arm = make_config(**{"arm.joints": list("vwxyz"), "arm.max_tracking_error": 0.25}, **limits).arm
    for path in (recordings / "lerobot" / name / "data").glob("*/*.parquet"):
        rows = parquet.read_table(path).to_pydict()
        for episode in set(rows["episode_index"]):
            own = np.equal(rows["episode_index"], episode)
            commands, states = (np.array(rows[k])[own, :5] for k in ("action", "observation.state"))
            if np.abs(states).max() > 2 * np.pi:
                commands, states = np.radians(commands), np.radians(states)
            times_ns = (np.array(rows["timestamp"])[own] * 1e9).astype(int)
            assert problems_in(times_ns, states) == set()
            watch, steps = StallWatch(arm), np.diff(commands, axis=0)
            for readings in zip(
                states[1:], (commands - states)[1:], steps, np.diff(times_ns) / 1e9, strict=True
            ):
                assert watch.problem(*readings, offsets=False, touching=False) is None
