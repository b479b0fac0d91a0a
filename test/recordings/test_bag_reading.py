"""Every form of bag gives the same messages, in order and in bounded memory."""

import random
from dataclasses import replace

import pytest
import zstandard

from vla_ros.messages import standard
from vla_ros.messages.inputs import IMAGE
from vla_ros.recordings.bags import Topic, open_bag, read_bag
from vla_ros.recordings.storage import order

from support.bag_forms import (
    FORMS,
    START_NS,
    episode,
    peak_bytes,
    read,
    write,
    write_mcap,
)


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_back_the_same_messages_as_often_as_asked(form, tmp_path):
    messages = episode()
    path = write(form, tmp_path / "a b?c#d%20e.bag", messages)
    with open_bag(path) as bag:
        assert bag.topics == sorted({Topic(m.topic, m.type, 60) for m in messages}, key=str)
        assert (bag.start_ns, bag.end_ns) == (START_NS, messages[-1].time_ns)
        assert list(bag.messages()) == messages
        assert list(bag.messages(["joints", "/words", "/absent"])) == [
            m for m in messages if m.topic in ("/joints", "/words")
        ]
        assert list(bag.messages([])) == []
        assert {type(m.data) for m in bag.messages()} == {bytes}
        assert bag.warnings == []
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize("form", ["mcap zstd", "mcap without chunks", "sqlite", "ros1"])
@pytest.mark.parametrize("held_bytes", [order.MAX_HELD_BYTES, 0])
def test_messages_come_by_time_and_then_by_place_however_they_were_written(
    form, held_bytes, tmp_path, monkeypatch
):
    monkeypatch.setattr(order, "MAX_HELD_BYTES", held_bytes)
    messages = episode(side=90)
    random.Random(0).shuffle(messages)
    for number in range(12):
        write(form, tmp_path / f"run_{number}.mcap", messages[30 * number : 30 * number + 30])
    assert read(tmp_path) == (sorted(messages, key=lambda m: m.time_ns), [])


@pytest.mark.parametrize("form", ["mcap", "sqlite"])
def test_file_and_message_compression_need_no_metadata(form, tmp_path, monkeypatch):
    messages, packer = episode(), zstandard.ZstdCompressor(write_content_size=False)
    (scratch := tmp_path / ".scratch").mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(scratch))
    packed = [replace(m, data=packer.compress(m.data)) for m in messages[:200]]
    write(form, tmp_path / "run_0.db3", packed)
    plain = write(form, tmp_path / ".plain", messages[200:])
    (last := tmp_path / "run_1.db3.zstd").write_bytes(zstandard.compress(plain.read_bytes()))
    assert read(tmp_path) == (messages, [])
    last.write_bytes(last.read_bytes()[:-10])
    found, warnings = read(tmp_path)
    assert len(found) > 250
    assert "run_1.db3.zstd was cut short" in warnings[0]
    assert not list(scratch.iterdir())


def test_other_formats_and_missing_schemas_are_counted_but_not_taken_for_ros_types(tmp_path):
    kinds = {"/a": "foxglove.Log", "/b": IMAGE, "/c": ""}
    messages = [standard.Message(topic, kind, 1, b"{}") for topic, kind in kinds.items()]
    write_mcap(path := tmp_path / "bag.mcap", messages, "json")
    assert [(m.type, m.data) for m in read_bag(path)] == [
        (kind, b"{}") for kind in ("foxglove.Log", f"{IMAGE} (json)", "unknown")
    ]


@pytest.mark.parametrize("form", ["mcap", "mcap without chunks", "sqlite", "ros1"])
def test_memory_does_not_grow_with_a_bags_length(form, tmp_path):
    def peak(count):
        words = standard.string("/words", 0, "x" * 2000)
        path = write(form, tmp_path / str(count), [replace(words, time_ns=t) for t in range(count)])
        return peak_bytes(lambda: sum(1 for _ in read_bag(path)))

    peak(1)  # builds the type store
    assert peak(12_000) < 1.2 * peak(1200) + 100_000


def test_chunks_that_all_overlap_are_not_all_held(tmp_path, monkeypatch):
    monkeypatch.setattr(order, "MAX_HELD_BYTES", 200_000)
    words = standard.string("/words", 0, "x" * 11_000)
    times = [time for early in range(300) for time in (early, START_NS + early)]
    write_mcap(path := tmp_path / "bag.mcap", [replace(words, time_ns=time) for time in times])
    found = []
    assert peak_bytes(lambda: found.extend(m.time_ns for m in read_bag(path))) < 1e6
    assert found == sorted(times)


@pytest.mark.parametrize("form", ["mcap", "ros1"])
def test_an_indexed_bag_opens_without_its_chunks_being_read(form, tmp_path):
    path = write(form, tmp_path / "bag", episode())
    with path.open("r+b") as file:
        file.seek(5000)
        file.write(bytes(200_000))
    with open_bag(path) as bag:
        assert ([topic.count for topic in bag.topics], bag.warnings) == ([60] * 6, [])
        assert 0 < len(list(bag.messages())) < 200
        assert "the storage counts 360" in bag.warnings[-1]
