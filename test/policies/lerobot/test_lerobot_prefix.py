"""The part of a chunk underway that a LeRobot policy is asked to continue."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from vla_ros.errors import InputError
from vla_ros.policies.lerobot.chunking import choose_prefix
from vla_ros.timeline.observation import Underway


@given(st.integers(1, 60), st.integers(0, 70), st.integers(1, 50))
def test_a_prefix_has_only_targets_that_the_arm_will_follow(left, delay, steps):
    rows = np.arange(1.0, left + 1)[:, None] * [1, 2]
    prefix = choose_prefix(Underway(rows, delay), steps, 2)
    if delay >= steps:
        assert prefix is None
        return
    assert prefix.actions[:, 0].tolist() == [min(step + 1, left) for step in range(steps)]
    assert prefix.delay == delay <= prefix.horizon <= min(steps, max(left, delay))
    assert (prefix.horizon > delay) == (left > delay)


@pytest.mark.parametrize(
    ("rows", "delay"),
    [(np.ones((0, 2)), 1), (np.ones((2, 3)), 1), ([[1, np.nan]], 1), ([[1, 1]], -1)],
)
def test_a_malformed_chunk_underway_is_refused(rows, delay):
    with pytest.raises(InputError, match="chunk underway"):
        choose_prefix(Underway(rows, delay), 10, 2)
