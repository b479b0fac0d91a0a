"""Writes ROS 2 bags without ROS."""

from collections.abc import Iterable
from pathlib import Path
from tempfile import TemporaryDirectory

from rosbags import rosbag2

from vla_ros.messages.standard import Message, typestore


def write_bag(path: Path, messages: Iterable[Message]) -> None:
    """Write an MCAP bag into the new folder `path`, which appears whole or not at all."""
    with TemporaryDirectory(dir=path.parent, prefix=".") as scratch:
        draft = Path(scratch) / path.name
        writer = rosbag2.Writer(draft, version=8, storage_plugin=rosbag2.StoragePlugin.MCAP)
        writer.set_compression(rosbag2.CompressionMode.STORAGE, rosbag2.CompressionFormat.ZSTD)
        with writer:
            connections = {}
            for message in messages:
                if message.topic not in connections:
                    connections[message.topic] = writer.add_connection(
                        message.topic, message.type, typestore=typestore()
                    )
                writer.write(connections[message.topic], message.time_ns, message.data)
        draft.rename(path)
