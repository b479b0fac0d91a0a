import random
from dataclasses import replace
from itertools import chain, pairwise

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from vla_ros.inference.scheduler import Scheduler

from support.streams import (
    MS,
    PERIOD,
    T0,
    assert_same,
    deliver,
    frame_times,
    make_config,
    make_contract,
    make_timeline,
    observe,
    snapshots,
    stream,
    world,
)

skips = st.integers(1, 5)
contracts = st.builds(
    make_contract, history=st.integers(1, 4), history_skip=skips, decision_skip=skips
)
seeds = st.integers(0, 2**32)
MAXIMUM = 3


@given(contracts, seeds, st.integers(0, 39))
def test_arrival_order_changes_nothing(contract, seed, side_phase_ms):
    topics, rng = world(side_phase=side_phase_ms * MS), random.Random(seed)
    shuffled = {}
    for topic, events in topics.items():
        # DDS keeps one publisher's order. Delays stay within max_wait less a frame.
        delay, arrival, shuffled[topic] = rng.randrange(40 * MS), 0, []
        for event in events:
            arrival = max(arrival, event.stamp_ns + delay + rng.randrange(20 * MS))
            shuffled[topic].append(replace(event, arrival_ns=arrival))
    expected, found = (observe(t, make_timeline(contract)) for t in (topics, shuffled))
    assert list(found) == list(expected)
    for stamp, observation in expected.items():
        assert_same(found[stamp], observation)


@given(contracts, seeds, st.integers(0, 39))
def test_work_on_a_draft_changes_no_observation(contract, seed, side_phase_ms):
    rng = random.Random(seed)
    # Samples also overtake those of their own stream, and so land in windows already drafted.
    topics = {
        topic: [replace(e, arrival_ns=e.stamp_ns + rng.randrange(15 * MS)) for e in events]
        for topic, events in world(side_phase=side_phase_ms * MS).items()
    }
    expected, timeline, found = observe(topics, make_timeline(contract)), make_timeline(contract), 0
    for event in sorted(chain(*topics.values()), key=lambda event: event.arrival_ns):
        deliver(timeline, event, None)
        for snapshot in timeline.advance(event.arrival_ns):
            assert_same(snapshot.observation(), expected[snapshot.stamp_ns])
            found += 1
        if draft := timeline.draft():
            draft.prepare()
    assert found == len(expected)


@given(contracts, st.integers(3, 39))
def test_a_draft_leaves_only_the_awaited_frame_to_decode(contract, side_phase_ms):
    timeline, decoded, left = make_timeline(contract), [], []
    for event in sorted(
        chain(*world(side_phase=side_phase_ms * MS).values()), key=lambda event: event.arrival_ns
    ):
        deliver(timeline, event, decoded)
        for snapshot in timeline.advance(event.arrival_ns):
            before = len(decoded)
            snapshot.observation()
            left.append(len(decoded) - before)
        if draft := timeline.draft():
            draft.prepare()
    assert max(left) <= 1 < len(decoded)


@given(contracts, st.sets(st.integers(1, 44), max_size=12))
def test_a_lost_frame_masks_its_own_slot_and_shifts_no_other(contract, numbers):
    topics, lost = world(), {T0 + number * PERIOD for number in numbers}
    whole = observe(topics, make_timeline(contract))
    topics["/lead"] = [event for event in topics["/lead"] if event.stamp_ns not in lost]
    holed = observe(topics, make_timeline(contract))
    for stamp in whole.keys() - lost:
        before, after = whole[stamp], holed[stamp]
        kept = before.mask & [time not in lost for time in frame_times(before)]
        assert after.mask.tolist() == kept.tolist()
        np.testing.assert_equal(after.state[kept], before.state[kept])
        for camera in ("lead", "side"):
            np.testing.assert_equal(after.images[camera][kept], before.images[camera][kept])
        np.testing.assert_equal(after.force, before.force)


@given(contracts, st.sampled_from([2, 4]))
def test_cameras_faster_than_the_contract_give_the_same_observations(contract, factor):
    slow = observe(world(side_phase=0), make_timeline(contract))
    fast = observe(world(lead_period=PERIOD // factor, side_phase=0), make_timeline(contract))
    for stamp, observation in slow.items():
        assert_same(fast[stamp], observation)
    assert len(fast) == len(slow)


@given(contracts, st.integers(10 * MS, 55 * MS))
def test_at_any_camera_rate_each_slot_has_the_frame_nearest_its_time(contract, period):
    observations = observe(world(lead_period=period, side_phase=0), make_timeline(contract))
    assert len(observations) > 5
    for stamp, observation in observations.items():
        for age, time in enumerate(reversed(frame_times(observation))):
            aim = stamp - age * contract.history_skip * PERIOD
            assert aim < T0 or abs(time - aim) <= period / 2


@given(skips, st.integers(0, 1000), st.sampled_from([0.0, 0.5, 0.9]), st.integers(0, 9))
def test_decisions_do_not_depend_on_when_the_reader_joined(skip, join_ms, jitter, seed):
    contract = make_contract(decision_skip=skip)
    config = make_config(sampling={"decision_jitter": jitter, "jitter_seed": seed})
    topics = world(lead_period=33 * MS)
    joined = {t: [e for e in es if e.stamp_ns >= T0 + join_ms * MS] for t, es in topics.items()}
    early, late = (
        [s.stamp_ns for s in snapshots(t, make_timeline(contract, config))]
        for t in (topics, joined)
    )
    assert late
    assert late == early[-len(late) :]
    assert late[0] <= T0 + join_ms * MS + 3 * skip * PERIOD + 33 * MS


@given(contracts, st.integers(0, 1200), st.integers(0, 2), seeds)
def test_a_5_ms_spike_reaches_the_policy_while_decisions_are_a_window_apart(
    contract, start_ms, tail_ms, seed
):
    topics, rng = world(), random.Random(seed)
    start = T0 + start_ms * MS + tail_ms * MS // 3
    topics["/force"] = [
        replace(e, value=(40.0, 0, 0, 0, 0, 0)) if start <= e.stamp_ns < start + 5 * MS else e
        for e in stream("/force", 2 * MS, phase_ns=-300 * MS)
    ]
    closed = snapshots(topics, make_timeline(contract))
    frames = max(contract.history_skip, contract.decision_skip) + 2
    # A busy model skips decisions, as far as that leaves them at most a window apart.
    taken, window_ns = [closed[0]], frames * PERIOD
    for snapshot, following in pairwise(closed[1:]):
        if following.stamp_ns - taken[-1].stamp_ns > window_ns or rng.random() < 0.3:
            taken.append(snapshot)
    assert any(s.observation().force[-1, MAXIMUM, 0] == 40.0 for s in taken)


@given(contracts, st.integers(1, 6))
def test_time_that_no_window_covered_is_counted(contract, every):
    timeline = make_timeline(contract)
    scheduler = Scheduler(timeline, make_config())
    covered, taken = set(), []
    for index, snapshot in enumerate(snapshots(world(), timeline)):
        scheduler.offer(snapshot)
        if index % every == 0:
            assert scheduler.take(snapshot.stamp_ns) is snapshot
            scheduler.finish()
            taken.append(snapshot.stamp_ns)
            covered |= {round(sample[1] * 1000) for sample in snapshot.windows["force"][-1].samples}
    samples = range((taken[0] - T0) // MS + 2, (taken[-1] - T0) // MS + 1, 2)
    assert scheduler.uncovered_force_ns == 2 * MS * len(set(samples) - covered)
