"""ROS 2 bags, read without ROS."""

from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

from rosbags import rosbag2

from vla_ros.errors import RecordingError
from vla_ros.messages.standard import Message

_METADATA = "metadata.yaml"


def find_bags(paths: Iterable[Path]) -> list[Path]:
    """Return the bags among `paths`, each of which is a bag or a folder of them."""
    bags = []
    for path in paths:
        found = [*path.glob(_METADATA)] or sorted(path.glob(f"*/{_METADATA}"))
        if not found:
            raise RecordingError(f"{path} is not a bag or a folder of bags: no {_METADATA} found.")
        bags += [metadata.parent for metadata in found]
    return bags


def read_bag(path: Path, topics: Collection[str]) -> Iterator[Message]:
    """Yield the messages on `topics`, in recorded order."""
    try:
        with rosbag2.Reader(path) as reader:
            for connection, time_ns, data in reader.messages():
                if connection.topic in topics:
                    yield Message(connection.topic, connection.msgtype, time_ns, bytes(data))
    except (rosbag2.ReaderError, OSError) as error:
        raise RecordingError(f"Cannot read the bag {path}: {error}") from error
