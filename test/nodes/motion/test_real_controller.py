"""motion_node on ros2_control's own controllers, judged at their output, cycle by cycle.

Limits are checked in the controller's trajectory time (see `CycleMeter`). With -s, each test also
prints its peaks by the controller's stamps, which include the jitter of this machine.
"""

import os
import signal
import time

import numpy as np
import pytest

from vla_ros.launching.ros2_control import CONTROLLER, MANAGER, package_prefix, why_unavailable

if _WHY := why_unavailable(CONTROLLER, "forward_command_controller", "joint_state_broadcaster"):
    pytest.skip(_WHY, allow_module_level=True)

import control_msgs.msg
from control_msgs.action import FollowJointTrajectory
from rclpy.action import ActionClient
from rclpy.serialization import deserialize_message
from real_controller.cell import ARM, GRIPPER, HOME, may_run_in_real_time, real_cell
from real_controller.outputs import FORWARD, describe_peaks
from real_controller.picks import launch_picks
from std_srvs.srv import Trigger
from trajectory_msgs.msg import JointTrajectory

from vla_ros import names
from vla_ros.config import load_config
from vla_ros.doctor.graph import connections
from vla_ros.launching.description import describe
from vla_ros.launching.processes import running
from vla_ros.messages import standard
from vla_ros.messages.trajectory import Trajectory
from vla_ros.nodes.common.polling import PollingNode
from vla_ros.nodes.common.runtime import latched
from vla_ros.nodes.doctor import graph_survey
from vla_ros.sim.robot import ARM_COMMAND

from support.freezing import freeze
from support.probe import probing

pytestmark = pytest.mark.live

MAX_VELOCITY, MAX_ACCELERATION = ARM.max_velocity[0], ARM.max_acceleration[0]
TARGET = HOME + 0.1  # of another program; no chunk moves every joint
RATES = pytest.mark.parametrize("rate_hz", [500, 125])
shows_interfaces = pytest.mark.skipif(
    os.environ.get("ROS_DISTRO") == "humble",
    reason="this controller manager does not publish its command interfaces",
)
scales_speed = pytest.mark.skipif(
    not hasattr(control_msgs.msg, "SpeedScalingFactor"),
    reason="this trajectory controller has no speed scaling",
)
BOTH_CONTROLLERS = pytest.mark.parametrize(
    "controller", [CONTROLLER, pytest.param(FORWARD, marks=shows_interfaces)]
)


def assert_within_limits(output):
    meter = output.meter()
    print(describe_peaks(meter))
    assert 0 < meter.peak_velocity <= MAX_VELOCITY
    assert meter.peak_acceleration <= MAX_ACCELERATION
    return meter


def move_to(position, duration_s=1.5):
    still = np.zeros((1, len(position)))
    times_ns = np.array([round(duration_s * 1e9)])
    move = Trajectory(0, ARM.joints, times_ns, position[None], still, still)
    return deserialize_message(standard.joint_trajectory("", 0, move).data, JointTrajectory)


def other_publisher(cell):
    publisher = cell.create_publisher(JointTrajectory, ARM_COMMAND, 10)
    cell.wait_for(lambda: publisher.get_subscription_count() == 2)  # motion_node listens too
    return publisher


def assert_reaches_target(cell):
    cell.wait(2.5)
    np.testing.assert_allclose(cell.output.cycles()[-1].output, TARGET, rtol=0, atol=1e-9)


def assert_start_is_refused(cell, *words):
    cell.wait_for(lambda: words[0] in cell.state)
    answer = cell.call(names.START)
    assert not answer.success
    assert all(each in answer.message for each in words), answer.message
    cell.wait(0.3)
    np.testing.assert_array_equal(cell.position, HOME)


@pytest.mark.skipif(package_prefix("ros2launch") is None, reason="needs `ros2 launch`")
def test_picks_through_the_launch_file_exceed_no_limit():
    outcomes, _, output = launch_picks(3)
    assert [outcome.result for outcome in outcomes] == ["success"] * 3
    meter = assert_within_limits(output)
    for outcome in outcomes:
        assert 0.1 < outcome.peak_velocity <= meter.peak_velocity * 1.01
        assert 0.1 < outcome.peak_acceleration <= MAX_ACCELERATION
        assert outcome.stamped_peak_acceleration is not None


def test_the_simulation_passes_its_setting_on_to_the_real_controller():
    overrides = {
        "controller": "ros2_control",
        "episodes": 0,
        "interpolate_from_desired_state": False,
    }
    cell = describe(
        "ur5e_sim", {"policy": "sweep"} | {f"simulation.{k}": v for k, v in overrides.items()}
    )
    refusal = f"/{CONTROLLER} restarts each trajectory from the measured state"
    with running(cell), probing(cell.isolated_domain) as probe:
        # The probe reads every diagnostic value as a number, and the manager's are words.
        for each in list(probe.node.subscriptions):
            if each.topic_name.endswith(names.DIAGNOSTICS):
                probe.node.destroy_subscription(each)
        probe.wait_for_state(refusal)
        assert not probe.call(names.START).success


@RATES
def test_a_swing_and_its_stops_exceed_no_limit(rate_hz):
    with real_cell(rate_hz=rate_hz) as cell:
        cell.speed = MAX_VELOCITY
        cell.start()
        cell.wait(3)
        cell.catch_moving(1.0)
        cell.stop()
        cell.start()
        cell.catch_moving(1.0)
        cell.send_force(200.0)
        cell.wait_for(lambda: cell.state.startswith("fault: a force"))
        cell.wait(0.8)
        assert assert_within_limits(cell.output).peak_velocity > 1.0


def test_a_start_is_refused_when_nothing_takes_the_commands():
    with real_cell(load=False) as cell:
        assert_start_is_refused(cell, f"no controller listens on {ARM_COMMAND}", "list_controllers")
        cell.load(CONTROLLER)
        cell.switch(on=[CONTROLLER])
        cell.start()
        cell.catch_moving()
        cell.stop()
        assert_within_limits(cell.output)


@BOTH_CONTROLLERS
def test_a_start_is_refused_while_the_arms_or_the_grippers_controller_is_inactive(controller):
    with real_cell(controller) as cell:
        for name in (controller, GRIPPER):
            cell.wait_for(lambda: cell.state == "idle")
            cell.switch(off=[name])
            assert_start_is_refused(cell, f"/{name} is not active", "Activate it")
            cell.switch(on=[name])
        cell.start()
        cell.catch_moving()


def test_a_start_is_refused_when_the_controller_starts_from_the_measured_state():
    with real_cell(from_desired_state=False) as cell:
        assert_start_is_refused(cell, "from the measured state", ": true' in its parameters")
        assert not any(state == "idle" for state in cell.states)


@BOTH_CONTROLLERS
def test_a_controller_that_is_inactive_for_a_moment_is_a_fault_and_nothing_lunges(controller):
    with real_cell(controller) as cell:
        cell.start()
        cell.catch_moving()
        cell.switch(off=[controller])
        cell.wait(0.2)
        left_at = cell.position
        cell.output.clear()
        cell.switch(on=[controller])
        cell.wait(1.5)
        assert cell.state.startswith("fault")
        assert "not active" in cell.state
        if controller == FORWARD:
            outputs = cell.output.outputs()[1]
        else:
            outputs = np.array([cycle.output for cycle in cell.output.cycles()])
        assert len(outputs) > 100
        assert np.abs(outputs - left_at).max() < 1e-9
        assert cell.call(names.RESET).success
        cell.output.clear()
        cell.start()
        cell.catch_moving()
        cell.stop()
        if controller == FORWARD:
            assert cell.output.figures().sent_peak_velocity <= MAX_VELOCITY
        else:
            assert_within_limits(cell.output)


@RATES
def test_another_publishers_trajectory_is_given_way_to(rate_hz):
    with real_cell(rate_hz=rate_hz) as cell:
        publisher = other_publisher(cell)
        cell.start()
        cell.catch_moving()
        publisher.publish(move_to(TARGET))
        assert_reaches_target(cell)
        assert cell.state.startswith("fault")
        assert "another program" in cell.state.lower()


@RATES
def test_a_follow_joint_trajectory_goal_is_given_way_to(rate_hz):
    with real_cell(rate_hz=rate_hz) as cell:
        client = ActionClient(cell, FollowJointTrajectory, f"/{CONTROLLER}/follow_joint_trajectory")
        cell.wait_for(client.server_is_ready)
        cell.start()
        cell.catch_moving()
        answer = client.send_goal_async(FollowJointTrajectory.Goal(trajectory=move_to(TARGET)))
        cell.wait_for(answer.done)
        result = answer.result().get_result_async()
        assert_reaches_target(cell)
        cell.wait_for(result.done)
        assert result.result().result.error_code == FollowJointTrajectory.Result.SUCCESSFUL
        assert cell.state.startswith("fault")
        assert "another program" in cell.state.lower()
        client.destroy()


@RATES
def test_a_command_sent_as_soon_as_the_state_is_idle_is_not_overwritten(rate_hz):
    with real_cell(rate_hz=rate_hz) as cell:
        publisher, stop = other_publisher(cell), cell.create_client(Trigger, names.STOP)
        for _ in range(3):
            cell.start()
            cell.catch_moving()
            stop.call_async(Trigger.Request())
            cell.wait_for(lambda: cell.state.startswith("idle"))
            publisher.publish(move_to(TARGET))
            assert_reaches_target(cell)


def slider(cell):
    kind = control_msgs.msg.SpeedScalingFactor
    publisher = cell.create_publisher(kind, f"/{CONTROLLER}/speed_scaling_input", latched())
    cell.wait_for(publisher.get_subscription_count)
    return lambda factor: publisher.publish(kind(factor=factor))


def assert_slowed_plans_start_at_rest(cycles):
    """Trajectory time would hide a leap along the plan, which a slowed controller makes at one."""
    slowed, starts = False, 0
    # A message that was on its way when the slider first moved could not have known.
    known_ns = next(cycle.stamp_ns for cycle in cycles if cycle.speed_factor < 1) + 25_000_000
    for earlier, last, cycle in zip(cycles, cycles[1:], cycles[2:], strict=False):
        slowed = slowed or last.speed_factor < 1
        if cycle.start_ns != last.start_ns and slowed and cycle.stamp_ns > known_ns:
            starts, slowed = starts + 1, False
            assert np.abs(np.diff([earlier.output, last.output, cycle.output], axis=0)).max() < 1e-6
    assert starts >= 2


@scales_speed
@RATES
def test_at_half_speed_the_arm_goes_from_rest_to_rest(rate_hz):
    with real_cell(rate_hz=rate_hz) as cell:
        slider(cell)(0.5)
        cell.wait_for(lambda: cell.output.states(last=1)[0].speed_scaling_factor == 0.5)
        cell.start()
        cell.wait(5)
        assert cell.state == "running"
        cell.stop()
        cell.wait(0.5)
        assert assert_within_limits(cell.output).peak_velocity > 0.2
        assert_slowed_plans_start_at_rest(cell.output.cycles())


@scales_speed
@RATES
def test_a_slider_that_moves_while_the_arm_does_causes_no_leap(rate_hz):
    with real_cell(rate_hz=rate_hz) as cell:
        set_factor = slider(cell)
        cell.start()
        cell.catch_moving()
        for factor in np.interp(np.arange(100), [0, 30, 50, 80, 99], [1, 0.3, 0.3, 1, 1]):
            set_factor(float(factor))
            cell.wait(0.05)
        cell.catch_moving()
        assert not any(state.startswith("fault") for state in cell.states)
        cell.stop()
        assert_within_limits(cell.output)
        assert_slowed_plans_start_at_rest(cell.output.cycles())


@RATES
def test_motion_node_frozen_for_200_ms_exceeds_no_limit(rate_hz):
    with real_cell(rate_hz=rate_hz) as cell:
        cell.start()
        for _ in range(5):
            cell.catch_moving()
            freeze(cell.processes["motion_node"].pid)
            try:
                cell.wait(0.2)
            finally:
                cell.processes["motion_node"].send_signal(signal.SIGCONT)
            cell.wait(0.6)
            assert "was suspended" in cell.state
            assert cell.call(names.RESET).success
            cell.start()
        cell.catch_moving()
        cell.stop()
        assert_within_limits(cell.output)


@pytest.fixture(scope="module")
def forward_figures():
    with real_cell(FORWARD, real_time=may_run_in_real_time()) as cell:
        cell.speed = MAX_VELOCITY
        cell.start()
        cell.wait(6)
        cell.stop()
        figures = cell.output.figures()
    print(figures)
    return figures


@shows_interfaces
def test_a_forward_controller_at_500_hz_is_sent_steps_within_the_velocity_limit(forward_figures):
    assert 1.0 < forward_figures.sent_peak_velocity <= MAX_VELOCITY


@shows_interfaces
@pytest.mark.xfail(
    reason="a position that the manager takes in late is overwritten by the next, which is then a "
    "double step. No sender can rule that out on a machine that is not real-time",
    strict=False,
)
def test_a_forward_controllers_output_at_500_hz_stays_under_the_velocity_limit(forward_figures):
    assert forward_figures.peak_velocity <= MAX_VELOCITY


@pytest.mark.parametrize("drops", [True, False])
def test_the_shipped_profile_drops_a_late_command_and_doctor_notes_its_absence(drops):
    with real_cell(drops_late_commands=drops) as cell:
        publisher, manager = other_publisher(cell), cell.processes[MANAGER]
        cell.wait(0.5)
        freeze(manager.pid)
        try:
            publisher.publish(move_to(TARGET, 0.5))
            time.sleep(0.15)
        finally:
            os.kill(manager.pid, signal.SIGCONT)
        cell.wait(1.0)
        np.testing.assert_allclose(cell.position, HOME if drops else TARGET, atol=1e-9)
        publisher.publish(move_to(TARGET))
        assert_reaches_target(cell)

        config = load_config("ur5e_sim")
        doctor = PollingNode("doctor", context=cell.context)
        cell.wait_for(lambda: doctor.count_subscribers(ARM_COMMAND) == 2)
        found = connections(config, graph_survey.survey(doctor, config))
        notes = [finding.note for finding in found if "lifespan" in finding.text]
        doctor.destroy_node()
        assert notes == ([] if drops else [True])
