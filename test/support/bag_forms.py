"""Writes one episode in every form that a bag can have, with other people's writers."""

import sqlite3
import tracemalloc
from contextlib import closing

import numpy as np
from mcap.writer import CompressionType, IndexType, Writer
from rosbags import rosbag1
from rosbags.typesys import Stores, get_typestore

from vla_ros.messages import standard
from vla_ros.messages.definitions import typestore
from vla_ros.messages.trajectory import Trajectory
from vla_ros.recordings.bags import open_bag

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
    return bytes(typestore().cdr_to_ros1(message.data, message.type))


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
