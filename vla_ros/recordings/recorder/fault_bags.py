"""The folder of fault bags: where it is, how a bag gets there, and which ones are removed."""

import heapq
import os
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from operator import attrgetter
from pathlib import Path

from vla_ros.config import Config
from vla_ros.messages.standard import Message
from vla_ros.recordings.bag_folders import METADATA
from vla_ros.recordings.bags import read_bag
from vla_ros.recordings.writer import BagWriter

# Beyond either, the oldest bags are removed, so that repeated faults cannot fill the disk.
MAX_BAGS = 50
MAX_BYTES = 2 << 30

_NAME = re.compile(r"fault_\d{4}(-\d\d){2}_\d\d(-\d\d){2}_\d{6}", re.ASCII)
_DRAFTS = ".drafts"
# An MCAP file names the library that wrote it within its first bytes.
_OUR_LIBRARY = b"vla_ros"
_HEADER_BYTES = 40


def fault_folder(config: Config, simulated_time: bool) -> Path | None:
    """Return where fault bags go. A simulation or a replay writes none unless it is told where."""
    folder = config.motion.fault_dir
    if folder is None and not (config.sim or simulated_time):
        folder = os.path.join(os.environ.get("ROS_HOME") or "~/.ros", "vla_ros", "faults")
    return Path(os.path.expanduser(folder)).absolute() if folder else None


def new_name() -> str:
    return f"{datetime.now():fault_%Y-%m-%d_%H-%M-%S_%f}"


def is_name(text: str) -> bool:
    return bool(_NAME.fullmatch(text))


def is_whole(bag: Path) -> bool:
    return (bag / METADATA).exists()


def write(bag: Path, messages: Iterable[Message]) -> None:
    """Write a new bag, and remove old ones beside it. If it fails, it leaves nothing."""
    _write(bag, messages)
    prune(bag.parent, bag)


def add(
    bag: Path,
    messages: Iterable[Message],
    pace: Callable[[Iterator[Message]], Iterator[Message]] = iter,
) -> None:
    """Merge `messages` into a bag, read through `pace`. If that fails, the bag stays as it was.

    A second file would be simpler, but ROS's tools play a bag's files one after the other.
    """
    draft = bag.parent / _DRAFTS / bag.name
    with _removed_on_failure(draft):
        _write(draft, heapq.merge(pace(read_bag(bag)), messages, key=attrgetter("time_ns")))
        for file in _files(draft):
            file.replace(bag / file.name)
        draft.rmdir()
    prune(bag.parent, bag)


def prune(folder: Path, newest: Path) -> None:
    """Remove the oldest bags beyond the limits. `newest` stays, whatever the clock has done."""
    bags = []
    for bag in (*folder.glob("fault_*"), *folder.glob(f"{_DRAFTS}/fault_*")):
        with suppress(OSError):  # another node may be at the same work
            if _is_ours(bag):
                size = sum(file.stat().st_size for file in bag.iterdir())
                bags.append((bag == newest, bag.stat().st_mtime_ns, bag, size))
    total = 0
    for count, (kept, _, bag, size) in enumerate(sorted(bags, reverse=True), start=1):
        total += size
        if not kept and (count > MAX_BAGS or total > MAX_BYTES):
            _remove(bag)


def _write(bag: Path, messages: Iterable[Message]) -> None:
    with _removed_on_failure(bag), BagWriter(bag, live=True) as writer:
        for message in messages:
            writer.write(message)


@contextmanager
def _removed_on_failure(bag: Path) -> Iterator[None]:
    new = not os.path.lexists(bag)
    try:
        yield
    except BaseException:
        if new:
            _remove(bag)
        raise


def _files(bag: Path) -> tuple[Path, Path]:
    return bag / f"{bag.name}_0.mcap", bag / METADATA


def _is_ours(bag: Path) -> bool:
    """A bag that was renamed, or has had a note put in it, is one that somebody wants kept."""
    if not is_name(bag.name) or bag.is_symlink():
        return False
    files = set(bag.iterdir())
    if not files <= set(_files(bag)) or any(f.is_symlink() or not f.is_file() for f in files):
        return False
    with _files(bag)[0].open("rb") as file:
        header = file.read(_HEADER_BYTES)
    return not header or _OUR_LIBRARY in header  # empty if its writer was killed at once


def _remove(bag: Path) -> None:
    for file in (*_files(bag), bag / f".{METADATA}"):
        with suppress(OSError):
            file.unlink()
    with suppress(OSError):
        bag.rmdir()
