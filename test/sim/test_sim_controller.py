"""The imitation of joint_trajectory_controller, by its rules and against traces of the real one."""

import json
from pathlib import Path

import numpy as np
import pytest
from builtin_interfaces.msg import Duration, Time
from trajectory_msgs.msg import JointTrajectory, JointTrajectoryPoint

from vla_ros.sim.controller import TrajectoryController
from vla_ros.sim.output_meter import OutputMeter

NOW, CYCLE = 100 * 10**9, 2_000_000
ZERO = np.zeros(2)
TRACES = Path(__file__).with_name("controller_traces")


def point(seconds, positions=(1.0, 2.0), **fields):
    sec, nanosec = divmod(round(seconds * 1e9), 10**9)
    due = Duration(sec=sec, nanosec=nanosec)
    return JointTrajectoryPoint(positions=positions, time_from_start=due, **fields)


def trajectory(*points, names=("a", "b"), stamp_s=0):
    message = JointTrajectory(joint_names=names, points=points)
    message.header.stamp = Time(sec=stamp_s)
    return message


def follow(controller, seconds, start_s=0.0, lag=0.0):
    path = [controller.update(NOW + round(start_s * 1e9), ZERO + lag, ZERO)]
    for cycle in range(1, round(seconds / 0.002)):
        now = NOW + round(start_s * 1e9) + cycle * CYCLE
        path.append(controller.update(now, path[-1], ZERO))
    return np.array(path)


def started(message, from_desired_state=True, variant="jazzy"):
    controller = TrajectoryController(("a", "b"), ZERO, CYCLE, variant, from_desired_state)
    assert controller.receive(message, NOW) is None
    return controller


@pytest.mark.parametrize(
    ("message", "reason"),
    [
        (trajectory(point(1, [1.0]), names=["a"]), "1 joint names"),
        (trajectory(point(1), names=[]), "0 joint names"),
        (trajectory(), "no points"),
        (trajectory(point(1), names=["a", "finger"]), "no joint 'finger'"),
        (trajectory(point(1, velocities=[0.0, 1e-6])), "velocity is not zero"),
        (trajectory(point(1), stamp_s=98), "ends in the past"),
        (trajectory(point(1), point(1)), "do not increase"),
        (trajectory(point(1, [1.0])), "one value for each joint"),
        (trajectory(point(1, accelerations=[0.0])), "one value for each joint"),
        (trajectory(point(1, effort=[0.0, 0.0])), "effort"),
    ],
)
def test_a_rejected_message_is_counted_and_the_old_trajectory_goes_on(message, reason):
    controller = started(trajectory(point(1, [4.0, 2.0]), names=["b", "a"]))
    assert reason in controller.receive(message, NOW)
    assert len(controller.rejections) == 1
    np.testing.assert_allclose(follow(controller, 1.2)[-1], [2, 4])


@pytest.mark.parametrize(
    ("fields", "shape"),
    [
        ({}, lambda s: s),
        ({"velocities": ZERO}, lambda s: 3 * s**2 - 2 * s**3),
        ({"velocities": ZERO, "accelerations": ZERO}, lambda s: 10 * s**3 - 15 * s**4 + 6 * s**5),
    ],
)
def test_a_segment_is_a_line_cubic_or_quintic_by_what_its_ends_give(fields, shape):
    path = follow(started(trajectory(point(1, **fields))), 1)
    np.testing.assert_allclose(path[:, 0], shape(np.arange(1, 501) / 500), atol=1e-9)


def test_a_future_stamp_stretches_the_approach_and_does_not_wait():
    assert follow(started(trajectory(point(1), stamp_s=101)), 1)[-1, 0] == pytest.approx(0.5)


def test_overdue_points_make_the_reference_jump_and_that_is_measured():
    controller = started(trajectory(point(0.5, [0.5, 0.0]), point(2, [2.0, 0.0]), stamp_s=99))
    meter = OutputMeter(ZERO)
    meter.add(follow(controller, 0.002)[0], CYCLE, controller.took_up)
    assert meter.peak_velocity == pytest.approx(1.002 / 0.002)
    assert meter.peak_seam_acceleration == pytest.approx(1.002 / 0.002**2)


@pytest.mark.parametrize(("from_desired_state", "start"), [(True, 0.5), (False, 0.45)])
def test_the_approach_starts_from_the_command_or_from_the_lagging_arm(from_desired_state, start):
    controller = started(trajectory(point(1)), from_desired_state)
    follow(controller, 0.5)
    controller.receive(trajectory(point(0.5)), NOW)
    assert follow(controller, 0.1, start_s=0.5, lag=0.45)[0, 0] == pytest.approx(start, abs=0.005)


def test_of_two_messages_in_one_cycle_the_later_wins():
    controller = started(trajectory(point(0.1)))
    controller.receive(trajectory(point(0.1, [-1.0, 0.0])), NOW)
    assert follow(controller, 0.2)[:, 0].max() < 0


def traced_command(command):
    points = [
        point(due_ns / 1e9, [position], velocities=[velocity], accelerations=[acceleration])
        for due_ns, position, velocity, acceleration in command["points"]
    ]
    message = trajectory(*points, names=["a"])
    message.header.stamp.sec, message.header.stamp.nanosec = divmod(command["stamp_ns"], 10**9)
    return message


@pytest.mark.parametrize(
    "name",
    [
        "undisturbed_500hz",
        "undisturbed_125hz",
        "one_dropped_125hz",
        "late_by_150ms_125hz",
        "lost_for_300ms_125hz",
        "unstamped_125hz",
        "speed_scaling_50_125hz",
        "from_measured_state_125hz",
    ],
)
def test_each_trace_of_the_real_controller_is_met(name):
    commands = json.loads((TRACES / f"{name}.commands.json").read_text())
    cycles = np.genfromtxt(TRACES / f"{name}.cycles.csv", delimiter=",", names=True, dtype=None)
    from_measured = name.startswith("from_measured")
    period_ns = int(cycles["time_ns"][1] - cycles["time_ns"][0])
    controller = TrajectoryController(
        ["a"], cycles["output"][:1], period_ns, from_desired_state=not from_measured
    )
    controller.scaling = 0.5 if name.startswith("speed_scaling") else 1.0
    outputs, references = [], []
    for cycle in cycles:
        while commands and commands[0]["arrival_ns"] <= cycle["time_ns"]:
            command = commands.pop(0)
            controller.receive(traced_command(command), command["arrival_ns"])
        keys = ("measured_position", "measured_velocity") if from_measured else ("output",) * 2
        outputs += [*controller.update(int(cycle["time_ns"]), *(cycle[key][None] for key in keys))]
        references.append(controller.reference[0, 0])
    assert np.ptp(outputs) > 0.1
    assert np.abs(outputs - cycles["output"]).max() < 1e-8
    assert np.abs(references - cycles["reference_position"]).max() < 1e-8


def cruising(variant):
    """Return a controller that has run at 1 rad/s for half a second, and its last output."""
    line = [point(s, [s, 0.0], velocities=[1.0, 0.0], accelerations=ZERO) for s in (0.0, 2.0)]
    controller = started(trajectory(*line, point(3), stamp_s=100), variant=variant)
    return controller, follow(controller, 0.5)[-1, 0]


@pytest.mark.parametrize(("variant", "periods"), [("jazzy", 2), ("humble", 0)])
def test_a_blend_gains_a_period_on_jazzy_and_loses_one_on_humble(variant, periods):
    controller, last = cruising(variant)
    onwards = point(1.0, [1.0, 0.0], velocities=[1.0, 0.0], accelerations=ZERO)
    controller.receive(trajectory(onwards, point(3), stamp_s=100), NOW)
    assert follow(controller, 0.002, 0.5)[0, 0] - last == pytest.approx(periods * 0.002, abs=1e-6)


@pytest.mark.parametrize(("variant", "end"), [("jazzy", 1.0), ("humble", 0.998), ("master", 0.5)])
def test_only_master_plays_a_message_from_the_past_from_its_beginning(variant, end):
    controller, _ = cruising(variant)
    line = [point(s, [s, 0.0], velocities=[1.0, 0.0], accelerations=ZERO) for s in (0.0, 2.0)]
    controller.receive(trajectory(*line, point(3), stamp_s=100), NOW)
    assert follow(controller, 0.5, 0.5)[-1, 0] == pytest.approx(end)


def test_only_humble_takes_a_trajectory_that_ends_in_motion():
    assert started(trajectory(point(1, velocities=[0.0, 1.0])), variant="humble").rejections == []


def test_an_inactive_controller_drops_what_it_is_sent_and_comes_back_standing():
    controller, last = cruising("jazzy")
    controller.set_active(False)
    controller.receive(trajectory(point(1)), NOW)
    controller.set_active(True)
    assert set(follow(controller, 0.1, 0.7)[:, 0]) == {last}
