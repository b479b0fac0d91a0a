"""FrameSkipDataset over bags whose every value tells the time at which it was sampled."""

import fcntl
import os
import pickle
import shutil
import threading
from pathlib import Path

import numpy as np
import pytest
import torch
from rich.progress import Progress
from torch.utils.data import DataLoader

from vla_ros import FrameSkipDataset, VlaRosError
from vla_ros.contract import Action
from vla_ros.messages import standard
from vla_ros.training.export import export
from vla_ros.training.loader.samples import read_samples

from support.recorded import CLOSES_S, SPEEDS, arm_at, ramp, write
from support.streams import MS, PERIOD, T0, make_config, make_contract

CONFIG = make_config(**{"sampling.frame_rate_hz": 25, "sampling.history": 3})
CLICK_S, LOST_NS = 1.31, T0 + 40 * PERIOD


def pressing(seconds):
    """A ramp of 10 N/s, with a dip of 3 N for 20 ms that is no window's minimum or maximum."""
    return 10 * seconds - 3 * (CLICK_S <= seconds < CLICK_S + 0.02)


def demonstration(seconds=2.4, **arguments):
    topics = ramp(seconds, force=pressing, **arguments)
    for name in ("lead", "side"):
        topics[name] = [
            standard.rgb_image(m.topic, m.time_ns, "", np.full((2, 8, 3), number, np.uint8))
            for number, m in enumerate(topics[name])
            if not LOST_NS <= m.time_ns < LOST_NS + 2 * PERIOD
        ]
    return topics


@pytest.fixture(scope="module")
def bags(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bags")
    write(folder / "a", demonstration())
    write(folder / "b", demonstration(1.2, instruction="stop"))
    write(folder / "c", demonstration(1.0))
    return folder


@pytest.fixture(scope="module")
def load(bags, tmp_path_factory):
    defaults = {"image_size": (8, 2), "cache_dir": tmp_path_factory.mktemp("cache")}

    def load(paths=bags / "a", config=CONFIG, **settings):
        return FrameSkipDataset(paths, config, **{**defaults, **settings})

    return load


def frames(sample, camera="lead"):
    return sample["images"][camera][:, 0, 0, 0].tolist()


def entries(folder):
    return {path.name: path.stat().st_mtime_ns for path in folder.iterdir()}


def test_every_sample_is_the_timelines_and_so_are_the_statistics(bags, load):
    dataset = load(bags)
    wanted = [s for n in "abc" for s in read_samples(bags / n, dataset.contract, CONFIG)]
    assert (dataset.episodes, dataset.instructions) == (["a", "b", "c"], ["go", "stop"])
    assert not all(sample.observation.mask.all() for sample in wanted)
    for served, sample in zip(dataset, wanted, strict=True):
        seen = sample.observation
        np.testing.assert_equal({k: v.numpy() for k, v in served["images"].items()}, seen.images)
        for name, value in (("state", seen.state), ("force", seen.force)):
            np.testing.assert_array_equal(served[name].numpy(), np.float32(value), strict=True)
        np.testing.assert_array_equal(served["actions"], np.float32(sample.actions))
        assert served["mask"].tolist() == seen.mask.tolist()
        assert served["valid"].tolist() == sample.valid.tolist()
        assert (served["stamp_ns"], served["instruction"]) == (seen.stamp_ns, seen.instruction)
    for name, least, rows in (
        ("state", 0.01, [s.observation.state[-1] for s in wanted]),
        ("force", 0.5, [s.observation.force[-1].ravel() for s in wanted]),
        ("action", 0.01, np.vstack([s.actions[s.valid] for s in wanted])),
    ):
        rows, statistics = np.float64(rows), dataset.contract.statistics[name]
        np.testing.assert_allclose(statistics.mean, rows.mean(axis=0), atol=1e-6)
        np.testing.assert_allclose(statistics.scale, rows.std(axis=0).clip(least), atol=1e-6)


def test_settings_overrule_the_config_and_go_into_the_contract(load):
    dataset = load(cameras=["side"], history=4, history_skip=2, chunk_length=3, force="last")
    contract, sample = dataset.contract, dataset[5]
    assert (contract.history, contract.history_skip, contract.frame_period_ns) == (4, 2, PERIOD)
    assert np.diff(frames(sample, "side")).tolist() == [2, 2, 2]
    assert (sample["force"].shape, sample["actions"].shape) == ((4, 1, 6), (3, 3))
    assert load(force="none")[0]["force"].shape == (3, 0, 6)


@pytest.mark.parametrize("offset", [-2, 0, 1])
def test_a_step_is_the_last_row_it_covers_moved_by_the_offset(load, offset):
    dataset = load(relative_actions=False, action_skip=3, chunk_length=2, action_offset=offset)
    for sample in dataset:
        for step in np.flatnonzero(sample["valid"]):
            due_ns = sample["stamp_ns"] + (3 * (step + 1) + offset) * PERIOD
            assert due_ns < T0 + 2400 * MS
            np.testing.assert_allclose(sample["actions"][step, :2], arm_at(due_ns), atol=1e-6)


def test_jitter_moves_every_modality_of_an_older_slot_together(load):
    dense, dataset = load(), load(jitter=2)
    sampler, shifts = dataset.sampler(), set()
    tare = pressing(0.5)
    for epoch in range(3):
        sampler.set_epoch(epoch)
        for index in sampler:
            sample, plain = dataset[index], dense[index]
            numbers = np.array(frames(sample))
            assert frames(sample, "side") == numbers.tolist() == sorted(numbers)
            assert numbers[-1] == frames(plain)[-1]
            assert torch.equal(sample["actions"], plain["actions"])
            times_s = numbers * PERIOD / 1e9
            np.testing.assert_allclose(sample["state"][:, 0], SPEEDS[0] * times_s, atol=1e-6)
            last_n = [pressing(time_s) - tare for time_s in times_s]
            np.testing.assert_allclose(sample["force"][:, -1, 2], last_n, atol=0.06)
            shifts |= set((numbers - numbers[-1] + [6, 3, 0])[sample["mask"].numpy()].tolist())
    assert shifts == {-2, -1, 0, 1, 2}


def test_persistent_workers_serve_each_epoch_as_the_main_process_does(bags, load):
    dataset = load(bags, jitter=2, sample_skip=2)
    sampler, epochs = dataset.sampler(), []
    # As a spawned worker gets it, without the seconds that one takes to import torch.
    copy = pickle.loads(pickle.dumps(dataset))
    loader = DataLoader(copy, 100, sampler=sampler, num_workers=1, persistent_workers=True)
    for epoch in range(2):
        sampler.set_epoch(epoch)
        [batch] = loader
        epochs.append(batch["images"]["lead"][:, :, 0, 0, 0].tolist())
        assert epochs[-1] == [frames(dataset[index]) for index in sampler]
    assert epochs[1] != [frames(dataset[int(index)]) for index in sampler]


@pytest.mark.parametrize("force", ["windows", "last"])
def test_a_click_and_the_grasp_are_in_every_epoch_however_little_is_kept(load, force):
    dataset = load(keep=0.01, sample_skip=5, force=force)
    sampler = dataset.sampler()
    for epoch in range(5):
        sampler.set_epoch(epoch)
        kept = sorted((dataset[index]["stamp_ns"] - T0) // PERIOD for index in sampler)
        # The frames after the click's two edges, and the one that commands the gripper to close.
        assert kept == [33, 34, int(CLOSES_S * 1e9) // PERIOD]


def test_a_split_is_by_episode_and_validates_densely_with_the_training_statistics(bags, load):
    dataset = load(bags, sample_skip=2, jitter=2, keep=0.5, seed=3)
    train, validation = dataset.split(validation=1)
    assert sorted(train.episodes + validation.episodes) == dataset.episodes
    assert dataset.split(0.3)[1].episodes == validation.episodes
    alone = load([bags / name for name in train.episodes])
    assert train.contract == validation.contract == alone.contract != dataset.contract
    assert sorted(validation.sampler()) == list(range(len(validation)))
    assert list(map(frames, validation)) == list(map(frames, load(bags / validation.episodes[0])))
    assert len({load(bags, seed=seed).split(1)[1].episodes[0] for seed in range(8)}) > 1
    assert [len(part) for part in dataset.split(0)] == [len(dataset), 0]
    with pytest.raises(VlaRosError, match="validation is 3, but there are 3 episodes"):
        dataset.split(3)


def test_each_episode_of_a_bag_is_its_own_and_has_its_own_tare(load, tmp_path):
    topics = demonstration()
    for ms, state in ((1000, "idle"), (2000, "running")):
        topics["state"].append(standard.string("/vla/state", T0 + ms * MS, state))
    dataset = load(write(tmp_path / "two", topics), jitter=1)
    assert dataset.episodes == ["two:0", "two:1"]
    first = next(sample for sample in dataset if sample["episode"] == 1)
    last_n = [pressing(number * PERIOD / 1e9) - pressing(1.9) for number in frames(first)]
    np.testing.assert_allclose(first["force"][:, -1, 2], last_n, atol=0.06)


def test_only_what_changes_the_rows_builds_a_new_entry(bags, load, tmp_path):
    bag, cache = Path(shutil.copytree(bags / "c", tmp_path / "c")), tmp_path / "cache"
    load(bag, cache_dir=cache)
    before = entries(cache)
    limited = make_config(**{"sampling.frame_rate_hz": 25, "force.max_force_n": 9})
    load(bag, limited, history=3, cache_dir=cache, sample_skip=2, jitter=1, keep=0.5, seed=1)
    assert entries(cache) == before
    load([bags / "b", bag], cache_dir=cache)
    assert len(entries(cache).items() - before.items()) == 1
    late = make_config(**{"sampling.frame_rate_hz": 25, "cameras.side.latency_s": 0.01})
    for change in ({"config": late, "history": 3}, {"history_skip": 2}, {"action_offset": 1}):
        load(bag, cache_dir=cache, **change)
    os.utime(next(bag.glob("*.mcap")), ns=(1, 1))
    load(bag, cache_dir=cache)
    assert len(entries(cache)) == 6


def test_each_frame_is_stored_once_and_no_file_stays_open(load, tmp_path):
    dataset = load(image_size=64, cache_dir=tmp_path)
    [entry] = tmp_path.iterdir()
    assert entry.stat().st_size < 2 * 60 * 64 * 64 * 3
    assert len(list(dataset)) == len(dataset)
    assert entry not in [link.resolve() for link in Path("/proc/self/fd").iterdir()]
    assert entry.name not in Path("/proc/self/maps").read_text()


def test_a_damaged_entry_and_a_killed_builders_draft_are_replaced(bags, load, tmp_path):
    dataset = load(bags / "c", cache_dir=tmp_path)
    [entry] = tmp_path.iterdir()
    whole = entry.read_bytes()
    entry.write_bytes(whole[:100])
    entry.with_suffix(".partial").write_bytes(whole * 2)
    with pytest.raises(VlaRosError, match="cut short"):
        dataset[0]
    load(bags / "c", cache_dir=tmp_path)
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [whole]


def test_a_rank_builds_the_rest_while_another_holds_an_entry_and_then_uses_it(bags, load, tmp_path):
    load(bags / "b", cache_dir=tmp_path)
    [entry] = tmp_path.iterdir()
    draft = entry.rename(entry.with_suffix(".partial"))
    written_ns, results, one_done = draft.stat().st_mtime_ns, [], threading.Event()

    class Told(Progress):
        def advance(self, task):
            one_done.set()

    def second_rank():
        results.append(load([bags / "b", bags / "c"], cache_dir=tmp_path, progress=Told()))

    with draft.open() as held:
        fcntl.flock(held, fcntl.LOCK_EX)
        (thread := threading.Thread(target=second_rank)).start()
        assert one_done.wait(60)
        assert len(entries(tmp_path)) == 2
        assert not results
        draft.rename(entry)
    thread.join(60)
    assert results[0].episodes == ["b", "c"]
    assert (len(entries(tmp_path)), entries(tmp_path)[entry.name]) == (2, written_ns)


def test_a_bags_warning_is_repeated_from_the_cache(load, tmp_path, caplog):
    bag = write(tmp_path / "bag", demonstration(1.0, command=None))
    for _ in range(2):
        load(bag)
    assert caplog.text.count("no command on /command") == 2


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"keep": 0}, "keep: .* greater than 0"),
        ({"sample_skip": 0}, "sample_skip: "),
        ({"jitter": 4}, "at or below history_skip, 3"),
        ({"force": "window"}, "'windows', 'last' or 'none'"),
        ({"cameras": ["lad"]}, "Did you mean 'lead'"),
        ({"cameras": []}, "cameras is empty"),
        ({"degrees": True}, "is a bag"),
        ({"action_offset": -60}, "at most 2 s earlier"),
        ({"history": 64, "history_skip": 100}, "the limit is 30 s"),
        ({"paths": []}, "paths is empty"),
        ({"config": None}, "no message on /scene/image_raw"),
        ({"cache_dir": __file__}, "another cache folder"),
    ],
)
def test_a_bad_setting_is_explained_and_leaves_nothing(load, tmp_path, settings, message):
    with pytest.raises(VlaRosError, match=message):
        load(**{"cache_dir": tmp_path, **settings})
    assert not entries(tmp_path)


def test_bags_and_a_table_are_served_together_if_their_contracts_agree(load, tmp_path):
    topics = demonstration(1.0)
    for name in ("lead", "side"):  # large enough for a video
        black = np.zeros((32, 32, 3), np.uint8)
        topics[name] = [standard.rgb_image(m.topic, m.time_ns, "", black) for m in topics[name]]
    export([write(tmp_path / "bag", topics)], CONFIG, tmp_path / "table")
    both = [tmp_path / "bag", tmp_path / "table"]
    dataset = load(both, force="last")
    assert dataset.episodes == ["bag", "table"]
    from_bag, from_table = dataset[0], next(sample for sample in dataset if sample["episode"])
    np.testing.assert_allclose(from_table["actions"][:2], from_bag["actions"][:2], atol=1e-6)
    wider = make_config(**{"sampling.frame_rate_hz": 25, "cameras.top.topic": "/top"})
    with pytest.raises(VlaRosError, match=r"cameras is \['lead', 'side'\] for one, and .*'top'"):
        load(both, wider, force="last")


def test_a_contract_for_a_table_of_states_is_valid_but_cannot_be_deployed():
    make_contract(action=Action(space="undeclared", joints=("x", "y"), chunk_length=1))
    with pytest.raises(VlaRosError, match="has no camera"):
        make_config().bind(make_contract(cameras=()))
