"""Writes numbered bags on a thread of its own, so that a slow disk holds up no subscription."""

import logging
import re
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from queue import Empty, SimpleQueue
from tempfile import TemporaryFile
from threading import Thread

from vla_ros.errors import RecordingError
from vla_ros.messages import standard
from vla_ros.messages.standard import Message
from vla_ros.recordings.bag_folders import METADATA
from vla_ros.recordings.writer import BagWriter

_log = logging.getLogger(__name__)
_NAME = re.compile(r"episode_([0-9]+)")
# A crash should lose at most a second: this much unflushed, and the rest still in the queue.
_FLUSH_PERIOD_S = 0.25
_MAX_LAG_S = 1.0 - _FLUSH_PERIOD_S
# About five seconds of two raw VGA cameras at 30 Hz.
_MAX_WAITING_BYTES = 256 * 2**20
# What a waiting message's Python objects take, beside its data.
_OVERHEAD_BYTES = 256


@dataclass
class EpisodeFile:
    """One episode's bag. `dropped` counts the messages that found the queue full."""

    outcome: str = ""
    duration_s: float = 0.0
    dropped: int = 0
    warnings: list[str] = field(default_factory=list)
    bag: Path = Path()


def cut_short(folder: Path) -> list[Path]:
    """Return the bags in `folder` that their recorder never closed."""
    return [bag for _, bag in _numbered(folder) if not (bag / METADATA).exists()]


def _numbered(folder: Path) -> list[tuple[int, Path]]:
    matches = ((_NAME.fullmatch(path.name), path) for path in folder.iterdir())
    return sorted((int(match[1]), path) for match, path in matches if match)


class Spool:
    """One thread calls `begin`, `write` and `end` for each bag, and `check` often.

    `on_saved` is called on the writing thread, once a bag is complete.
    """

    def __init__(self, folder: Path, on_saved: Callable[[EpisodeFile], None]) -> None:
        try:
            folder.mkdir(parents=True, exist_ok=True)
            TemporaryFile(dir=folder).close()
        except OSError as error:
            raise RecordingError(
                f"Cannot record into {folder}: {error.strerror}. Give a writable folder as --out."
            ) from error
        self._folder, self._on_saved = folder, on_saved
        self._bags: SimpleQueue[tuple[EpisodeFile, Sequence[Message]] | None] = SimpleQueue()
        self._messages: SimpleQueue[tuple[float, Message | None]] = SimpleQueue()
        self._bytes_in = self._bytes_out = 0  # each is changed by one thread only
        self._error: Exception | None = None
        self._thread = Thread(target=self._work, daemon=True)
        self._thread.start()

    def begin(self, file: EpisodeFile, opening: Sequence[Message]) -> None:
        self._bags.put((file, opening))

    def write(self, file: EpisodeFile, message: Message) -> None:
        """Queue a message, or drop it if the queue is full. Text marks episodes, and is kept."""
        size = _size(message)
        full = self._bytes_in - self._bytes_out + size > _MAX_WAITING_BYTES
        if full and message.type != standard.STRING:
            file.dropped += 1
        else:
            self._bytes_in += size
            self._messages.put((time.monotonic(), message))

    def end(self) -> None:
        self._messages.put((time.monotonic(), None))

    def check(self) -> None:
        if self._error is not None:
            raise self._error

    def close(self) -> None:
        """Wait until every bag that has ended is on the disk."""
        self._bags.put(None)
        self._thread.join()
        self.check()

    def _work(self) -> None:
        try:
            while (job := self._bags.get()) is not None:
                self._save(*job)
                del job  # a pre-roll is large
        except RecordingError as error:
            self._error = RecordingError(
                f"{error}\nRecording has stopped, and that bag is cut short: it can be read up to "
                "the last second that fitted. Earlier bags are whole. Make room, or give another "
                "--out."
            )
        except Exception as error:
            self._error = error

    def _save(self, file: EpisodeFile, opening: Sequence[Message]) -> None:
        number = max((number for number, _ in _numbered(self._folder)), default=-1) + 1
        file.bag = self._folder / f"episode_{number:05d}"
        with BagWriter(file.bag, live=True) as writer:
            for early in opening:
                writer.write(early)
            flush_at, warned = 0.0, False
            while True:
                if (now := time.monotonic()) >= flush_at:
                    writer.flush()
                    flush_at = now + _FLUSH_PERIOD_S
                try:
                    queued_at, message = self._messages.get(timeout=flush_at - now)
                except Empty:
                    continue
                if message is None:
                    break
                if now - queued_at > _MAX_LAG_S and not warned:
                    warned = True
                    _log.warning(
                        "Warning: writing %s has fallen behind, so a crash now would lose over a "
                        "second. Use a faster disk, or compressed images.",
                        file.bag,
                    )
                writer.write(message)
                self._bytes_out += _size(message)
        self._on_saved(file)


def _size(message: Message) -> int:
    return len(message.data) + _OVERHEAD_BYTES
