"""A damaged bag gives all that can be read of it, and says what cannot."""

import random
import shutil
import sqlite3
from contextlib import closing, suppress

import pytest
import zstandard
from mcap.reader import make_reader
from rosbags import rosbag1

from vla_ros.errors import RecordingError
from vla_ros.recordings.bag_folders import find_bags
from vla_ros.recordings.bags import open_bag

from support.bag_forms import (
    FORMS,
    episode,
    insert,
    peak_bytes,
    read,
    snapshot,
    write,
    write_mcap,
)


@pytest.mark.parametrize("form", FORMS)
def test_a_bag_cut_short_is_read_to_the_cut_with_a_warning(form, tmp_path):
    messages = episode()
    path = write(form, tmp_path / "bag", messages)
    whole = path.read_bytes()
    for share in (0.25, 0.5, 0.77, 0.9999):
        path.write_bytes(whole[: int(share * len(whole))])
        with open_bag(path) as bag:
            found = list(bag.messages())
        assert len(found) == sum(topic.count for topic in bag.topics) > (share - 0.15) * 360
        # SQLite's last page holds several rows, and a row's end may lie before it.
        assert found == [m for m in messages[: len(found) + 12] if m in found]
        assert len(bag.warnings) == 1
        assert "cut short" in bag.warnings[0]


def test_zeros_after_a_crash_end_the_bag(tmp_path):
    path = write("mcap", tmp_path / "bag.mcap", messages := episode())
    with path.open("r+b") as file:
        last = make_reader(file).get_summary().chunk_indexes[-1].chunk_start_offset
        file.truncate(last)
        file.truncate(last + 100_000)
    found, warnings = read(path)
    assert 330 < len(found) < 360
    assert found == messages[: len(found)]
    assert warnings == [
        f"bag.mcap was cut short or is damaged at byte {last}, and is read up to there."
    ]


@pytest.mark.parametrize("form", ["ros1", "ros1 bz2", "ros1 lz4"])
def test_an_active_ros1_bag_is_read_into_its_open_chunk(form, tmp_path):
    path = write(form, tmp_path / "run.bag.active", messages := episode())
    with rosbag1.Reader(path) as reader:
        start = reader.chunk_infos[-1].pos
        chunk = reader.chunks[start]
    data = bytearray(path.read_bytes()[: chunk.datapos + chunk.datasize])
    for field, after, width in ((b"index_pos=", 0, 8), (b"size=", start, 4)):
        at = data.index(field, after) + len(field)
        data[at : at + width] = bytes(width)
    data[chunk.datapos - 4 : chunk.datapos] = bytes(4)
    path.write_bytes(data)
    found, warnings = read(tmp_path)
    assert found == messages
    assert "never closed" in warnings[0]


@pytest.mark.parametrize("form", ["mcap", "mcap zstd", "mcap without a summary"])
def test_a_damaged_chunk_is_reported_and_loses_only_itself(form, tmp_path):
    path = write(form, tmp_path / "bag.mcap", messages := episode())
    data = bytearray(path.read_bytes())
    data[data.index(messages[182].data[2000:2016])] ^= 1
    path.write_bytes(data)
    found, warnings = read(path)
    assert 320 < len(found) < 360
    assert found == [m for m in messages if m in found]
    assert found[-1] == messages[-1]
    assert "checksum" in warnings[0]


@pytest.mark.parametrize("form", FORMS)
def test_corruption_raises_only_recording_errors_and_allocates_little(form, tmp_path):
    path, rng = write(form, tmp_path / "bag", episode(ticks=4, side=4)), random.Random(0)
    whole = path.read_bytes()
    places = [at for at, byte in enumerate(whole) if byte not in b"\0 "]

    def read_corrupted():
        for _ in range(60):
            at = rng.choice(places) + rng.randrange(4)
            junk = rng.choice([b"\xff" * 8, b"\xff\xff\xff\x3f", bytes(4), rng.randbytes(2)])
            path.write_bytes(whole[:at] + junk + whole[at + len(junk) :])
            with suppress(RecordingError):
                read(path)

    assert peak_bytes(read_corrupted) < 50e6


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "is empty"),
        (b"version https://git-lfs", "not an MCAP, sqlite3 or ROS 1 bag: it starts with b'version"),
        (b"\x89MCAP0\r\n" + b"\xff" * 99, "header is missing"),
        (b"#ROSBAG V1.2\n", "format 2.0"),
        (b"#ROSBAG V2.0\n" + b"\xff" * 99, "header is missing"),
        (b"SQLite format 3\0" + b"\xff" * 9999, "tables of topics and messages"),
        (b"\x28\xb5\x2f\xfd" + b"\xff" * 99, "does not unpack as zstd"),
        (zstandard.compress(b"words"), "not an MCAP"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_garbage_is_refused_with_its_cause(content, cause, tmp_path):
    (path := tmp_path / "bag.mcap").write_bytes(content)
    assert find_bags([tmp_path]) == [path]
    with pytest.raises(RecordingError, match=cause):
        open_bag(path)


def test_an_unknown_chunk_compression_is_named(tmp_path):
    write_mcap(path := tmp_path / "bag.mcap", episode(), "cdr", "ZSTD", enable_crcs=False)
    path.write_bytes(path.read_bytes().replace(b"zstd", b"lzma"))
    with pytest.raises(RecordingError, match="the compression is 'lzma'"):
        read(path)


def test_rows_that_are_only_in_the_write_ahead_log_are_read(tmp_path):
    messages, crashed = episode(), tmp_path / "crashed"
    (live := tmp_path / "live").mkdir()
    with closing(sqlite3.connect(live / "run_0.db3")) as database:
        insert(database, messages[:100])
        database.execute("PRAGMA journal_mode = WAL")
        insert(database, messages[100:])
        shutil.copytree(live, crashed)
    before = snapshot(crashed)
    found, warnings = read(crashed)
    assert found == messages
    assert "-wal" in warnings[0]
    assert snapshot(crashed) == before
    (crashed / "run_0.db3-wal").unlink()
    assert read(crashed)[0] == messages[:100]
