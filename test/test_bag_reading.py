import hashlib
import json
import random
import shutil
import sqlite3
import tracemalloc
from collections import Counter
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import zstandard
from mcap.reader import make_reader
from mcap.writer import CompressionType, IndexType, Writer
from rosbags import rosbag1
from rosbags.typesys import Stores, get_typestore

from vla_ros.errors import MessageError, RecordingError
from vla_ros.messages import cdr, standard
from vla_ros.messages.images import decode_image
from vla_ros.messages.inputs import COMPRESSED_IMAGE, IMAGE, JOINT_STATE, WRENCH
from vla_ros.messages.trajectory import Trajectory
from vla_ros.recordings.bags import Topic, find_bags, open_bag, read_bag
from vla_ros.recordings.storage import order
from vla_ros.recordings.writer import write_bag

START_NS = 1_700_000_000_000_000_000


def episode(ticks=60, side=40):
    """Messages of every kind that a robot gives, with ties in time and images that do not pack."""
    rng, messages = np.random.default_rng(0), []
    for tick in range(ticks):
        now = START_NS + tick * 10_000_000
        trajectory = Trajectory(now, ("a", "b"), np.array([1_500_000_000]), rng.random((1, 2)))
        messages += [
            standard.joint_state("/joints", now, ["a", "b"], rng.random(2)),
            standard.wrench("/wrench", now, "tool", rng.random(6).tolist()),
            standard.rgb_image("/image", now, "eye", rng.integers(0, 256, (side, side, 3), "u1")),
            standard.joint_trajectory("/arm", now + 1, trajectory),
            standard.float_array("/gripper", now + 1, rng.random(1)),
            standard.string("/words", now + 2, f"é{tick}"),
        ]
    return messages


def as_ros1(message):
    return bytes(standard.typestore().cdr_to_ros1(message.data, message.type))


def write_mcap(path, messages, encoding="cdr", compression="NONE", **options):
    with path.open("wb") as file:
        options = {"chunk_size": 20_000, "compression": CompressionType[compression], **options}
        writer, channels = Writer(file, **options), {}
        writer.start("ros1" if encoding == "ros1" else "ros2")
        for m in messages:
            if m.topic not in channels:
                name = m.type.replace("/msg", "") if encoding == "ros1" else m.type
                schema = writer.register_schema(name, "ros2msg", b"") if name else 0
                channels[m.topic] = writer.register_channel(m.topic, encoding, schema)
            data = as_ros1(m) if encoding == "ros1" else m.data
            writer.add_message(channels[m.topic], m.time_ns, data, 0)
        writer.finish()


def insert(database, messages):
    """Use the tables of 2018: no serialisation format, no index of times, and types as pkg/Name."""
    database.executescript(
        "CREATE TABLE IF NOT EXISTS topics(id INTEGER PRIMARY KEY, name TEXT UNIQUE, type TEXT);"
        "CREATE TABLE IF NOT EXISTS messages(id INTEGER PRIMARY KEY, topic_id INTEGER,"
        "timestamp INTEGER, data BLOB)"
    )
    for m in messages:
        names = (m.topic, m.type.replace("/msg", ""))
        database.execute("INSERT OR IGNORE INTO topics VALUES (NULL, ?, ?)", names)
        database.execute(
            "INSERT INTO messages SELECT NULL, id, ?, ? FROM topics WHERE name = ?",
            (m.time_ns, m.data, m.topic),
        )
    database.commit()


def write_sqlite(path, messages, page_size=4096):
    with closing(sqlite3.connect(path)) as database:
        database.execute(f"PRAGMA page_size = {page_size}")
        insert(database, messages)


def write_ros1(path, messages, compression=None):
    writer, connections = rosbag1.Writer(path), {}
    writer.chunk_threshold = 20_000
    if compression:
        writer.set_compression(writer.CompressionFormat[compression])
    noetic = get_typestore(Stores.ROS1_NOETIC)
    with writer:
        for m in messages:
            if m.topic not in connections:
                connections[m.topic] = writer.add_connection(m.topic, m.type, typestore=noetic)
            writer.write(connections[m.topic], m.time_ns, as_ros1(m))


NO_SUMMARY = {"index_types": IndexType.NONE, "use_statistics": False, "use_summary_offsets": False}
NO_REPEATS = {"repeat_channels": False, "repeat_schemas": False}
FORMS = {
    "mcap": (write_mcap, {}),
    "mcap without checksums": (write_mcap, {"enable_crcs": False}),
    "mcap zstd": (write_mcap, {"compression": "ZSTD"}),
    "mcap lz4": (write_mcap, {"compression": "LZ4"}),
    "mcap without chunks": (write_mcap, {"use_chunking": False}),
    "mcap without a summary": (write_mcap, NO_SUMMARY | NO_REPEATS),
    "mcap whose summary has no schemas": (write_mcap, {"repeat_schemas": False}),
    "mcap whose summary has no channels": (write_mcap, NO_REPEATS),
    "mcap of ROS 1": (write_mcap, {"encoding": "ros1"}),
    "sqlite": (write_sqlite, {}),
    "sqlite with small pages": (write_sqlite, {"page_size": 512}),
    "ros1": (write_ros1, {}),
    "ros1 bz2": (write_ros1, {"compression": "BZ2"}),
    "ros1 lz4": (write_ros1, {"compression": "LZ4"}),
}


def write(form, path, messages):
    writer, options = FORMS[form]
    writer(path, messages, **options)
    return path


def read(path, topics=None):
    with open_bag(path) as bag:
        return list(bag.messages(topics)), bag.warnings


def snapshot(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def peak_bytes(action):
    tracemalloc.start()
    try:
        action()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def third_party_bags(recordings, tmp_path):
    """Yield a copy of each example, with its topics' right answers under our form of the names."""
    for item in json.loads((recordings / "manifest.json").read_text())["items"]:
        if item["kind"] in ("ros2_forms", "ros1_forms", "arms", "cameras"):
            source, copy = recordings / item["path"], tmp_path / item["path"]
            copy.parent.mkdir(parents=True, exist_ok=True)
            (shutil.copytree if source.is_dir() else shutil.copy)(source, copy)
            truth = item["ground_truth"]
            yield copy, truth, {"/" + t["topic"].lstrip("/"): t for t in truth["topics"]}


def test_third_party_bags_give_the_manifests_counts_and_are_left_alone(recordings, tmp_path):
    examples = list(third_party_bags(recordings, tmp_path))
    before = snapshot(tmp_path)
    for path, truth, topics in examples:
        with open_bag(path) as bag:
            messages = list(bag.messages())
        counts = {name: topic["count"] for name, topic in topics.items()}
        assert {topic.name: topic.count for topic in bag.topics} == counts, path
        assert Counter(message.topic for message in messages) == +Counter(counts), path
        for topic in bag.topics:
            package, *kind, name = topics[topic.name]["type"].split("/")
            assert topic.type == "/".join([package, *(kind or ["msg"]), name])
        times = [message.time_ns for message in messages]
        assert times == sorted(times)
        assert bag.start_ns == (truth["start_ns"] or 0)
        assert (bag.end_ns - bag.start_ns) / 1e9 == pytest.approx(truth["duration_s"], abs=1e-8)
        assert any("cut short" in text for text in bag.warnings) == (path.stem == "truncated")
    assert set(find_bags([tmp_path])) == {path for path, _, _ in examples}
    assert len(examples) >= 26
    assert snapshot(tmp_path) == before


def test_third_party_images_joints_and_forces_decode_as_the_manifest_says(recordings, tmp_path):
    checked = Counter()
    for path, _, topics in third_party_bags(recordings, tmp_path):
        for name, truth in topics.items():
            kind = truth["type"].replace("/msg", "").replace("/", "/msg/")
            if kind not in (JOINT_STATE, WRENCH, IMAGE, COMPRESSED_IMAGE):
                continue
            payloads = [message.data for message in read_bag(path, [name])]
            checked[kind] += 1
            if kind == JOINT_STATE:
                _, names, positions = zip(*map(cdr.JointStateReader(), payloads), strict=True)
                sets = {tuple(s["names"]): s["count"] for s in truth["joint_name_sets"]}
                assert Counter(names) == sets
                assert list(positions[0]) == truth["first_position"]
                assert list(positions[-1]) == truth["last_position"]
            elif kind == WRENCH:
                peak = max(np.linalg.norm(cdr.read_wrench(data)[1][:3]) for data in payloads)
                assert peak == pytest.approx(truth["max_force_norm"])
            else:
                checked["pixels"] += check_first_image(kind, payloads[0], truth)
    assert checked["pixels"] >= 7
    assert checked[JOINT_STATE] >= 6
    assert checked[WRENCH] >= 1


def check_first_image(kind, data, truth):
    """Return whether the image is one that decodes to pixels."""
    if kind == IMAGE:
        _, image = cdr.read_image(data)
        assert hashlib.sha256(image.data).hexdigest() == truth["first_image_data_sha256"]
        means = truth.get("first_image_channel_means_rgb", truth.get("first_image_channel_means"))
        depth = image.encoding == "16UC1"
    else:
        _, image = cdr.read_compressed_image(data)
        means, depth = truth.get("first_image", {}).get("channel_means"), "16UC1" in image.format
    if depth or not means:
        with pytest.raises(MessageError):
            decode_image(image)
        return False
    assert np.allclose(decode_image(image).mean(axis=(0, 1)), means, atol=0.01)
    return True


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


LISTS = "rosbag2_bagfile_information: {relative_file_paths: %s}"


@pytest.mark.parametrize(
    ("metadata", "warning"),
    [
        ("", "empty or malformed"),
        ("{[", "empty or malformed"),
        ("\0\x07", "empty or malformed"),
        (LISTS % "[[1]]", "empty or malformed"),
        (LISTS % "[old.db3]", "lists old.db3"),
        (LISTS % "[old_name/run_0.mcap]", "run_1.mcap is not in metadata.yaml, and is read"),
    ],
)
def test_wrong_metadata_loses_nothing(metadata, warning, tmp_path):
    messages = episode(ticks=4)
    write_mcap(tmp_path / "run_0.mcap", messages[:10])
    write_mcap(tmp_path / "run_1.mcap", messages[10:])
    (tmp_path / "metadata.yaml").write_text(metadata)
    for path in (tmp_path, tmp_path / "metadata.yaml"):
        found, warnings = read(path)
        assert found == messages
        assert warning in warnings[0]


def test_an_empty_or_missing_split_is_reported_and_the_rest_is_read(tmp_path):
    write_mcap(tmp_path / "run_0.mcap", messages := episode(ticks=2))
    (tmp_path / "run_2.mcap").touch()
    found, (missing, empty) = read(tmp_path)
    assert found == messages
    assert "from number 0 to 2 are missing" in missing
    assert "run_2.mcap is empty" in empty


def test_a_folder_of_bags_is_searched_without_opening_them(tmp_path):
    write_bag(tmp_path / "day10", episode(ticks=1))
    for name in (
        *("day2/split/a_0.db3", "day2/split/a_1.db3", "day2/x.bag", "day2/y.mcap", "day2/y.txt"),
        *("day3/metadata.yaml", "day4/episode_00.mcap", "day4/episode_01.mcap", ".old/a.mcap"),
    ):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "day2/loop").symlink_to(tmp_path)
    found = find_bags([tmp_path, tmp_path / "day10/metadata.yaml", tmp_path / "day3/../day2/x.bag"])
    assert [path.relative_to(tmp_path) for path in found] == [
        *map(Path, ("day2/split", "day2/x.bag", "day2/y.mcap", "day3")),
        *map(Path, ("day4/episode_00.mcap", "day4/episode_01.mcap", "day10")),
    ]
    for name, cause in (("day4", "holds 2 bags"), ("day3", "but no .mcap"), ("z", "not exist")):
        with pytest.raises(RecordingError, match=cause):
            open_bag(tmp_path / name)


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
