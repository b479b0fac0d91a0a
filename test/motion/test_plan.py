"""Cutting and joining plans leaves the path as it was."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from vla_ros.motion.plan import Plan, straight_duration_ns
from vla_ros.motion.spline import SplinePlanner

from support.quintics import positions_on
from support.streams import MS, make_config

PLANNER = SplinePlanner(make_config().arm, 468 * MS)
places = st.tuples(st.floats(-0.9, 0.9), st.floats(-0.9, 0.9)).map(np.array)
TIMES_NS = np.arange(-20, 1000) * MS


def towards(target, start, start_ns):
    targets = np.tile(target, (len(PLANNER.offsets_ns), 1))
    return PLANNER.follow(start, start_ns, targets, start_ns)


@given(places, places, st.integers(1, 500 * MS), st.integers(-20 * MS, 900 * MS))
def test_a_joined_plan_is_the_old_one_until_it_parts_and_a_cut_changes_nothing(a, b, at_ns, cut_ns):
    old = towards(a, np.zeros((3, 2)), 0)
    at_ns = old.cut_near(at_ns)
    new = towards(b, old.state_at(at_ns), at_ns) or Plan.standing(old.end_position, 0)
    if len(new.states) == 1:
        at_ns, new = old.end_ns, Plan.standing(old.end_position, old.end_ns)
    joined = old.then(new, history_ns=10**10)
    before, after = positions_on(old, TIMES_NS), positions_on(new, TIMES_NS)
    expected = np.where(TIMES_NS[:, None] < at_ns, before, after)
    np.testing.assert_allclose(joined.positions_at(TIMES_NS), expected, atol=1e-9)
    cut = joined.since(cut_ns)
    later = cut.times_ns[0] <= TIMES_NS
    np.testing.assert_allclose(cut.positions_at(TIMES_NS[later]), expected[later], atol=1e-9)
    assert np.diff(cut.times_ns).min(initial=MS) > 0.1 * MS


@given(places, places)
def test_a_straight_move_keeps_the_limits_and_ends_at_rest(start, end):
    duration_ns = straight_duration_ns(np.abs(end - start), PLANNER.limits)
    plan = Plan.straight(start, end, 0, duration_ns)
    states = np.array([plan.state_at(t) for t in range(0, duration_ns, duration_ns // 64)])
    assert (np.abs(states[:, 1:]).max(axis=0) <= 1.001 * PLANNER.limits[:2]).all()
    np.testing.assert_allclose(plan.state_at(duration_ns - 1)[0], end, atol=1e-8)
