"""rosbag2's sqlite3 files, read by row number, since early ones have no index of times."""

import shutil
import sqlite3
from collections.abc import Iterator, Set
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from vla_ros.recordings.storage.base import BLOCK_BYTES, Channel, DamageError, Record, Storage, Warn
from vla_ros.recordings.storage.sqlite_pages import SqlitePages

MAGIC = b"SQLite format 3\0"
_ROW_BYTES = 200  # what a row costs in memory, beside its payload
# SQLite lets any column hold any type, so a damaged row may hold something else.
_VALID_ROW = (
    "typeof(timestamp) = 'integer' AND typeof(topic_id) = 'integer' AND typeof(data) = 'blob'"
)
# A damaged schema can make sqlite3's own error message undecodable.
_UNREADABLE = (sqlite3.Error, UnicodeDecodeError, OverflowError)


def open_sqlite(path: Path, scratch: Path, warn: Warn) -> Storage:
    """Open a database without writing beside it. `scratch` is a free name for a copy."""
    logs = [end for end in ("-wal", "-journal") if _has_content(Path(f"{path}{end}"))]
    if logs:
        # SQLite reads a log only by writing beside it, so it gets a copy to do that to.
        for end in ("", *logs):
            shutil.copyfile(f"{path}{end}", f"{scratch}{end}")
        path = scratch
        try:
            with closing(sqlite3.connect(path)) as database:
                database.execute("PRAGMA writable_schema = ON")
                database.execute("PRAGMA journal_mode = DELETE")
        except _UNREADABLE as error:
            warn(f"has a {logs[0]} file that cannot be applied, and may lack its end ({error})")
        else:
            warn(f"was not closed by its recorder; it is read together with its {logs[0]} file")
    channels = _read_channels(path)
    try:
        storage: Storage = SqliteFile(path, warn)
    except _UNREADABLE as error:
        storage = SqlitePages(path, warn)
        warn(f"was cut short or is damaged ({error}); the messages that are whole are read")
    storage.channels, storage.definitions = channels, _read_definitions(path)
    return storage


def _has_content(path: Path) -> bool:
    return path.is_file() and path.stat().st_size > 0


@contextmanager
def _connect(path: Path) -> Iterator[sqlite3.Connection]:
    with closing(sqlite3.connect(f"{path.absolute().as_uri()}?immutable=1", uri=True)) as database:
        database.text_factory = lambda text: text.decode(errors="replace")
        yield database


def _read_channels(path: Path) -> dict[int, Channel]:
    channels = {}
    try:
        with _connect(path) as database:
            # With this, SQLite opens a file that is shorter than its header says.
            database.execute("PRAGMA writable_schema = ON")
            database.execute("SELECT topic_id, timestamp, data FROM messages LIMIT 0")
            rows = database.execute("SELECT * FROM topics")
            columns = [column[0] for column in rows.description]
            with suppress(sqlite3.DatabaseError):
                for row in rows:
                    topic = dict(zip(columns, row, strict=True))
                    encoding = topic.get("serialization_format") or "cdr"
                    names = (topic["name"], topic["type"] or "", encoding)
                    channels[int(topic["id"])] = Channel(*map(str, names))
    except (*_UNREADABLE, KeyError, TypeError, ValueError) as error:
        raise DamageError(
            f"is an SQLite database, but a bag's tables of topics and messages cannot be read "
            f"in it ({error})"
        ) from error
    return channels


def _read_definitions(path: Path) -> dict[str, str]:
    """Only bags from Iron on have this table."""
    query = (
        "SELECT topic_type, encoded_message_definition FROM message_definitions "
        "WHERE encoding = 'ros2msg'"
    )
    with suppress(*_UNREADABLE), _connect(path) as database:
        return {str(name): str(text) for name, text in database.execute(query) if text}
    return {}


class SqliteFile(Storage):
    """An undamaged database. A block is a range of rows, and indexing reads no payloads."""

    def __init__(self, path: Path, warn: Warn) -> None:
        super().__init__(path, warn)
        with _connect(path) as database:
            if self.size % database.execute("PRAGMA page_size").fetchone()[0]:
                raise sqlite3.DatabaseError("it ends within a page")
            records: list[Record] = []
            begin = size = 0
            for row, time_ns, channel, length in database.execute(
                "SELECT rowid, timestamp, topic_id, length(data) FROM messages "
                f"WHERE {_VALID_ROW} ORDER BY rowid"
            ):
                if not records:
                    begin, size = row, 0
                records.append((time_ns, channel, b""))
                size += length + _ROW_BYTES
                if size >= BLOCK_BYTES:
                    self.add_block(begin, row + 1, records)
                    records = []
            if records:
                self.add_block(begin, row + 1, records)

    def load(self, begin: int, end: int, skipped: Set[int]) -> list[Record]:
        records: list[Record] = []
        try:
            with _connect(self.path) as database:
                records += database.execute(
                    "SELECT timestamp, topic_id, data FROM messages WHERE rowid >= ? AND rowid < ? "
                    f"AND topic_id NOT IN ({','.join(map(str, skipped))}) AND {_VALID_ROW} "
                    "ORDER BY rowid",
                    (begin, end),
                )
        except _UNREADABLE as error:
            self.warn(f"is damaged near row {begin}, and messages there are lost: {error}")
        return records
