"""Which goals Franka's hand is sent, and whether it would take each as a grasp. Needs no ROS."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from vla_ros.config import load_config
from vla_ros.motion.gripper_goals import GripperGoals, Result

from support.stand_in_drivers import franka_motion
from support.streams import MS

GRIPPER = load_config("fr3").gripper
OPEN, CLOSED = GRIPPER.open, GRIPPER.closed
STEP_M = 0.05 / 15  # each finger's travel between two joint states, at the default speed


class Hand:
    """Fresh from homing. Closing, its fingers meet an object at `blocked_m`."""

    def __init__(self, homed_m=0.04, blocked_m=0.02):
        self.goals, self.motions, self.squeezing = GripperGoals(GRIPPER), [], False
        self.position_m = self.goals.hand.position_m = homed_m
        self._homed_m, self._blocked_m, self._now_ns, self._goal = homed_m, blocked_m, 0, None

    def run(self, wanted, steps=20, state="running"):
        for _ in range(steps):
            self._now_ns += 67 * MS
            self.goals.want(wanted)
            goal = self.goals.due(state, self._now_ns)
            self._move()  # so the goal meets a newer width than it was chosen for
            if goal:
                self._accept(goal, wanted)
            self.goals.hand.position_m = self.position_m

    def _accept(self, goal, wanted):
        motion = franka_motion(goal.position, self.position_m, self._homed_m)
        self.motions.append((wanted, motion))
        self.goals.on_answer(goal, True)
        if motion in ("move", "grasp"):
            self._goal, self.squeezing = goal, motion == "grasp"
        else:
            self.goals.on_result(goal, Result(motion == "nothing", False, 0.0))

    def _move(self):
        if self._goal is not None:
            # A move may end a little past its goal.
            end_m = self._blocked_m if self.squeezing else self._goal.position + 0.0001
            self.position_m += max(-STEP_M, min(end_m - self.position_m, STEP_M))
            if self.position_m == pytest.approx(end_m, abs=1e-9):
                self.goals.on_result(self._goal, Result(True, False, 2 * end_m))
                self._goal = None


@pytest.mark.parametrize("homed_m", [0.039, 0.0392, 0.0399, 0.04, 0.0405, 0.05])
def test_an_open_hand_gets_no_goal_until_it_is_to_close(homed_m):
    hand = Hand(homed_m)
    for wanted in (OPEN, CLOSED, OPEN):
        hand.run(wanted)
    assert hand.motions == [(CLOSED, "grasp"), (OPEN, "move")]


def test_a_hand_that_homed_narrower_than_open_is_a_problem_and_no_grasp():
    hand = Hand(homed_m=0.037)
    hand.run(OPEN)
    assert hand.motions == [(OPEN, "refuse")]
    assert "within its range" in hand.goals.problem(0).text


def test_an_object_wider_than_open_is_let_go_in_a_later_episode():
    hand = Hand(blocked_m=0.0394)
    hand.run(CLOSED)
    hand.run(CLOSED, state="idle")
    hand.run(OPEN)
    assert hand.motions == [(CLOSED, "grasp"), (OPEN, "move")]


@given(
    st.floats(0.0398, 0.05),
    st.floats(0, 0.0395),
    st.lists(
        st.tuples(
            st.sampled_from([OPEN, CLOSED]),
            st.integers(1, 14),
            st.sampled_from(["running", "running", "holding", "idle"]),
        ),
        max_size=12,
    ),
)
def test_opening_is_never_a_grasp_and_always_lets_go(homed_m, blocked_m, script):
    hand = Hand(homed_m, blocked_m)
    for step in script:
        hand.run(*step)
    hand.run(OPEN, steps=40)
    assert (OPEN, "grasp") not in hand.motions
    assert not hand.squeezing
    assert hand.position_m > OPEN - 0.0003


def test_another_gripper_is_sent_its_open_position_from_wider():
    goals = GripperGoals(load_config("so101").gripper)
    goals.want(1.0)
    assert goals.hand is None
    assert goals.due("running", 0).position == 1.0
