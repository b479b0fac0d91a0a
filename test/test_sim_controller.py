import numpy as np
import pytest
from builtin_interfaces.msg import Duration, Time
from trajectory_msgs.msg import JointTrajectory, JointTrajectoryPoint

from vla_ros.sim.controller import TrajectoryController

NOW, CYCLE = 100 * 10**9, 2_000_000
ZERO = np.zeros(2)


def point(seconds, positions=(1.0, 2.0), **fields):
    sec, nanosec = divmod(round(seconds * 1e9), 10**9)
    due = Duration(sec=sec, nanosec=nanosec)
    return JointTrajectoryPoint(positions=positions, time_from_start=due, **fields)


def trajectory(*points, names=("a", "b"), stamp_s=0):
    message = JointTrajectory(joint_names=names, points=points)
    message.header.stamp = Time(sec=stamp_s)
    return message


def follow(controller, seconds, start_s=0.0, lag=0.0):
    path = [controller.update(NOW + round(start_s * 1e9), CYCLE, ZERO + lag, ZERO)]
    for cycle in range(1, round(seconds / 0.002)):
        now = NOW + round(start_s * 1e9) + cycle * CYCLE
        path.append(controller.update(now, CYCLE, path[-1], ZERO))
    return np.array(path)


def started(message, from_desired_state=True):
    controller = TrajectoryController(("a", "b"), ZERO, from_desired_state)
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
    assert follow(controller, 0.1)[0, 0] == pytest.approx(1.002)
    assert controller.peak_seam_acceleration > 1e5


@pytest.mark.parametrize(("from_desired_state", "start"), [(True, 0.5), (False, 0.45)])
def test_the_approach_starts_from_the_command_or_from_the_lagging_arm(from_desired_state, start):
    controller = started(trajectory(point(1)), from_desired_state)
    follow(controller, 0.5)
    controller.receive(trajectory(point(0.5)), NOW)
    assert follow(controller, 0.1, start_s=0.5, lag=0.45)[0, 0] == pytest.approx(start, abs=0.003)


def test_of_two_messages_in_one_cycle_the_later_wins():
    controller = started(trajectory(point(0.1)))
    controller.receive(trajectory(point(0.1, [-1.0, 0.0])), NOW)
    assert follow(controller, 0.2)[:, 0].max() < 0
