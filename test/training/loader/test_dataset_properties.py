"""The sampler, jitter and the detection of events, on generated inputs."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from vla_ros.timeline.windows import summarise
from vla_ros.training.loader.events import (
    feature_changes,
    force_changes,
    force_events,
    gripper_transitions,
)
from vla_ros.training.loader.importance import Importance
from vla_ros.training.loader.jitter import jittered_rows, reach_ns
from vla_ros.training.loader.sampler import FrameSkipSampler
from vla_ros.training.loader.settings import Strategies

from support.streams import MS, PERIOD, make_contract

LENGTHS = st.lists(st.integers(1, 40), min_size=1, max_size=6)
SEEDS, SKIPS = st.integers(0, 1000), st.integers(1, 7)


def epoch_of(lengths, epoch, importances=None, rank=0, world_size=1, **strategies):
    sampler = FrameSkipSampler(lengths, importances, Strategies(**strategies), rank, world_size)
    sampler.set_epoch(epoch)
    assert len(sampler) == len(list(sampler))
    return list(sampler)


def weighed(lengths, seed):
    rng = np.random.default_rng(seed)
    return [Importance(0.1 + rng.random(n), rng.random(n) < 0.15) for n in lengths]


def by_episode(steps, lengths):
    ends = np.cumsum(lengths)
    return [
        sorted(step - end + length for step in steps if end - length <= step < end)
        for end, length in zip(ends, lengths, strict=True)
    ]


@given(LENGTHS, SKIPS, SEEDS, SEEDS)
def test_an_epoch_is_every_kth_step_of_each_episode(lengths, skip, seed, epoch):
    steps = epoch_of(lengths, epoch, sample_skip=skip, seed=seed)
    assert steps == epoch_of(lengths, epoch, sample_skip=skip, seed=seed)
    for own, length in zip(by_episode(steps, lengths), lengths, strict=True):
        assert own[0] < skip
        assert own == list(range(own[0], length, skip))


def test_offsets_differ_between_episodes_and_epochs_so_that_every_step_is_served():
    epochs = [epoch_of([20] * 8, epoch, sample_skip=4) for epoch in range(40)]
    assert len({own[0] for own in by_episode(epochs[0], [20] * 8)}) > 1
    assert set().union(*epochs) == set(range(160))
    assert epochs[0] != sorted(epochs[0])
    assert epochs[0] != epoch_of([20] * 8, 0, sample_skip=4, seed=1)


@given(LENGTHS, SKIPS, st.floats(0.01, 0.99), SEEDS)
def test_keep_is_a_share_of_the_skipped_steps_or_else_the_key_frames(lengths, skip, keep, seed):
    lengths = [length * skip for length in lengths]
    importances = weighed(lengths, seed)
    steps = epoch_of(lengths, seed, importances, sample_skip=skip, keep=keep)
    for own, each in zip(by_episode(steps, lengths), importances, strict=True):
        keys = set(np.flatnonzero(each.key))
        assert keys <= set(own)
        assert len(set(own)) == len(own) == max(round(keep * (len(each.key) // skip)), len(keys), 1)
        assert len({step % skip for step in set(own) - keys}) <= 1


def test_a_step_is_drawn_in_proportion_to_its_weight():
    importance = Importance(np.array([0.1, 0.9, 3.0]), np.zeros(3, bool))
    rng = np.random.default_rng(0)
    drawn = [importance.draw(np.arange(3), 0.3, rng)[0] for _ in range(2000)]
    np.testing.assert_allclose(np.bincount(drawn) / 2000, importance.weights / 4, atol=0.03)


@given(LENGTHS, SKIPS, st.sampled_from([0.05, 0.5, 1.0]), st.integers(1, 5), SEEDS)
def test_ranks_get_disjoint_equal_shares_and_lose_no_key_frame(lengths, skip, keep, ranks, seed):
    lengths = [*lengths, 20]
    importances = weighed(lengths, seed) if keep < 1 else None
    whole = epoch_of(lengths, seed, importances, sample_skip=skip, keep=keep)
    shares = [
        epoch_of(lengths, seed, importances, rank, ranks, sample_skip=skip, keep=keep)
        for rank in range(ranks)
    ]
    served = set().union(*shares)
    assert {len(share) * ranks for share in shares} == {len(served)}
    assert served
    assert len(served ^ set(whole)) < ranks
    if importances:
        assert set(np.flatnonzero(np.concatenate([each.key for each in importances]))) <= served


@given(st.lists(st.integers(1, 120), max_size=30), st.floats(0, 3), SEEDS)
def test_a_jittered_slot_is_in_order_and_near_its_aim_or_else_masked(gaps_ms, jitter, seed):
    contract, stamps = make_contract(), (np.cumsum([0, *gaps_ms]) * MS).tolist()
    rows, mask = jittered_rows(stamps, contract, jitter, np.random.default_rng(seed))
    assert rows == sorted(rows)
    assert (rows[-1], mask[-1]) == (len(stamps) - 1, True)
    assert stamps[-1] - stamps[rows[0]] <= reach_ns(contract)
    for slot, row in enumerate(rows[:-1]):
        off_ns = abs(stamps[row] - stamps[-1] + (3 - slot) * 3 * PERIOD)
        assert off_ns <= (jitter + 0.75) * PERIOD + 1 if mask[slot] else row == rows[slot + 1]


@settings(max_examples=15)
@given(st.integers(400, 2600), st.sampled_from([-3.0, 3.0]), st.floats(0, 0.15), SEEDS)
def test_a_20_ms_click_is_an_event_in_samples_and_in_overlapping_windows(ms, size, noise, seed):
    times, frames = np.arange(0, 3000, 2) * MS, np.arange(400, 3000, 66) * MS
    wrenches = np.random.default_rng(seed).normal(5, noise, (len(times), 6))
    click = (ms * MS < times) & (times <= (ms + 20) * MS)
    wrenches[click, 2] += size
    first = np.searchsorted(frames, times[click][0])
    names = ("mean", "deviation", "minimum", "maximum", "last")
    windows = [wrenches[(end - 330 * MS < times) & (times <= end)] for end in frames]
    features = [summarise(window, (0,) * 6, names) for window in windows]
    for changes in force_changes(times, wrenches, frames), feature_changes(features, names):
        assert set(np.flatnonzero(force_events(changes))) - {first + 1} == {first}


@given(st.integers(1, 60), st.floats(0.01, 100), st.sampled_from([-1, 1]), SEEDS)
def test_a_closing_of_any_speed_is_marked_and_trembling_is_not(rows, travel, sign, seed):
    closure = np.concatenate([np.zeros(20), np.arange(1, rows + 1) / rows, np.ones(20)])
    tremble = np.random.default_rng(seed).uniform(-0.01, 0.01, len(closure))
    marked = np.flatnonzero(gripper_transitions(sign * travel * (closure + tremble), travel))
    assert 1 <= len(marked) <= 10
    assert marked[0] >= 20
    assert (marked[1:-1] < 20 + rows).all()
    assert not gripper_transitions(travel * tremble, travel).any()
