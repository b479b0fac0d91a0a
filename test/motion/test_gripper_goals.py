"""Which targets become goals, and what the real servers' answers mean. Needs no ROS."""

from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from vla_ros.config.arm import Gripper
from vla_ros.motion.gripper_goals import GripperGoals, Result

from support.streams import MS

ROBOTIQ = Gripper(joint="knuckle", action="/grip", open=0.0, closed=0.8)
FRANKA = Gripper(joint="finger", action="/grip", open=0.04, closed=0.0)


def send(goals, position, time_ms, accepted=True):
    goals.want(position)
    goal = goals.due("running", time_ms * MS)
    if goal and accepted is not None:
        goals.on_answer(goal, accepted)
    return goal


def test_a_repeated_or_wavering_target_is_one_goal():
    goals = GripperGoals(ROBOTIQ)
    sent = [send(goals, 0.5 + 0.01 * (step % 3), 200 * step) for step in range(50)]
    assert [goal.position for goal in sent if goal] == [0.5]


@given(st.lists(st.floats(0, 0.8), min_size=1, max_size=80))
def test_goals_come_ten_a_second_at_most_and_end_within_3_per_cent_of_the_target(targets):
    goals = GripperGoals(ROBOTIQ)
    sent = [send(goals, target, 20 * step) for step, target in enumerate(targets)]
    sent.append(goals.due("running", 20 * len(targets) * MS + 100 * MS))
    sent = list(filter(None, sent))
    assert all(b.sent_ns - a.sent_ns >= 100 * MS for a, b in pairwise(sent))
    assert abs(sent[-1].position - targets[-1]) < 0.03 * 0.8


@pytest.mark.parametrize("state", ["idle", "holding", "fault"])
def test_a_target_that_was_held_back_is_not_sent_after_a_stop(state):
    goals = GripperGoals(ROBOTIQ)
    assert send(goals, 0.8, 0)
    assert not send(goals, 0.0, 20)
    assert not goals.due(state, 500 * MS)
    assert not goals.due("running", 600 * MS)


@pytest.mark.parametrize(("state", "again"), [("idle", True), ("fault", True), ("holding", False)])
def test_a_new_episode_sends_its_first_target_and_a_resume_does_not(state, again):
    goals = GripperGoals(ROBOTIQ)
    send(goals, 0.8, 0)
    goals.due(state, 500 * MS)
    assert bool(send(goals, 0.8, 600)) == again


@pytest.mark.parametrize("succeeded", [True, False], ids=["allow_stalling", "aborted"])
def test_a_stall_in_ros2_control_is_a_grasp(succeeded):
    goals = GripperGoals(ROBOTIQ)
    assert not goals.on_result(send(goals, 0.8, 0), Result(succeeded, stalled=True, position=0.4))
    assert not goals.problem(5000 * MS)
    assert not send(goals, 0.8, 5000)


def test_frankas_abort_on_an_object_is_a_grasp_with_a_warning():
    goals = GripperGoals(FRANKA)
    warning = goals.on_result(send(goals, 0.0, 0), Result(False, stalled=False, position=0.06))
    assert "default_grasp_epsilon" in warning
    assert not goals.problem(0)


@pytest.mark.parametrize(("target", "position"), [(0.04, 0.0), (0.04, 0.03), (0.0, 0.0)])
def test_any_other_abort_is_a_problem_until_the_episode_ends(target, position):
    goals = GripperGoals(FRANKA)
    goals.on_result(send(goals, target, 0), Result(False, stalled=False, position=position))
    goals.due("holding", 100 * MS)
    assert f"/grip did not finish the move to {target:g}" in goals.problem(100 * MS).text
    goals.due("fault", 200 * MS)
    assert not goals.problem(200 * MS)


def test_the_end_of_a_replaced_goal_is_no_problem():
    goals = GripperGoals(ROBOTIQ)
    first, _ = send(goals, 0.8, 0), send(goals, 0.0, 200)
    goals.on_result(first, Result(False, stalled=False, position=0.0))
    assert not goals.problem(300 * MS)


def test_a_rejection_is_a_problem():
    goals = GripperGoals(ROBOTIQ)
    send(goals, 0.8, 0, accepted=False)
    assert "/grip rejected the position 0.8" in goals.problem(0).text


def test_a_silent_server_gets_no_more_goals_and_is_a_problem_until_it_answers():
    goals = GripperGoals(ROBOTIQ)
    goal = send(goals, 0.8, 0, accepted=None)
    assert not send(goals, 0.0, 500)
    assert not goals.problem(500 * MS)
    assert "has not answered" in goals.problem(1500 * MS).text
    goals.on_answer(goal, True)
    assert not goals.problem(1600 * MS)
