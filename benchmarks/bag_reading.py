"""How fast a bag is read: two raw VGA cameras at 30 Hz, joints at 500 Hz and force at 1 kHz.

The baseline is the mcap library's own reader.
"""

import statistics
import time
from collections import deque
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from mcap.reader import make_reader
from mcap.writer import CompressionType, Writer

from vla_ros.messages import standard
from vla_ros.recordings.bags import read_bag

SECONDS = 10
FORMS = {
    "uncompressed": (CompressionType.NONE, False),
    "uncompressed, checksums": (CompressionType.NONE, True),
    "zstd, checksums": (CompressionType.ZSTD, True),
}


def write(path: Path, compression: CompressionType, checksums: bool) -> None:
    pixels = np.random.default_rng(0).integers(120, 136, (480, 640, 3), dtype=np.uint8)
    streams = [
        (30, standard.rgb_image("/scene", 0, "scene", pixels)),
        (30, standard.rgb_image("/wrist", 0, "wrist", pixels)),
        (500, standard.joint_state("/joints", 0, list("abcdef"), np.zeros(6))),
        (1000, standard.wrench("/wrench", 0, "tool", [0.0] * 6)),
    ]
    with path.open("wb") as file:
        writer = Writer(file, compression=compression, enable_crcs=checksums)
        writer.start("ros2")
        channels = [
            writer.register_channel(m.topic, "cdr", writer.register_schema(m.type, "ros2msg", b""))
            for _, m in streams
        ]
        for ms in range(1000 * SECONDS):
            for channel, (rate_hz, message) in zip(channels, streams, strict=True):
                if ms * rate_hz % 1000 < rate_hz:
                    writer.add_message(channel, ms * 1_000_000, message.data, 0)
        writer.finish()


def read_with_mcap(path):
    with path.open("rb") as file:
        yield from make_reader(file, validate_crcs=True).iter_messages()


def times_real_time(read, path):
    start = time.process_time()
    deque(read(path), maxlen=1560)  # keeps the last second, as a timeline does
    return SECONDS / (time.process_time() - start)


if __name__ == "__main__":
    with TemporaryDirectory() as folder:
        for name, form in FORMS.items():
            write(path := Path(folder) / "bag.mcap", *form)
            ours, theirs = (
                statistics.median(times_real_time(read, path) for _ in range(5))
                for read in (read_bag, read_with_mcap)
            )
            print(f"{name}: {ours:.0f} times real time, mcap's reader {theirs:.0f}")
