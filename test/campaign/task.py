"""Judges the task on the arm's true state."""

import numpy as np

from campaign.geometry import HOME
from campaign.record import CLOSED_M
from campaign.scenario import GOAL_UNIT

_NEAR = 0.03


def task_done(scenario, record):
    """Whether each hand first closed at the goal, and was then brought home closed."""
    return all(_fetched(HOME + GOAL_UNIT * scenario.goal, arm) for arm in record.arms)


def _fetched(goal, arm):
    path = np.array([position for *_, position in arm.cycles])
    closed = np.array(arm.fingers) > 0.9 * CLOSED_M
    if not closed.any() or np.abs(path[closed.argmax()] - goal).max() > _NEAR:
        return False
    return bool((closed & (np.abs(path - HOME).max(axis=1) < _NEAR)).any())
