"""Reads an episode's rows from a Parquet file, which may hold a thousand other episodes."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa  # type: ignore[import-untyped, unused-ignore]
from pyarrow import parquet

from vla_ros.errors import RecordingError
from vla_ros.recordings.datasets.table import MAX_VALUES, Values


class ParquetRows:
    """Reads ranges of rows from Parquet files, column by column.

    It keeps each column's last row group, so that episodes read in order decompress each group
    once.
    """

    def __init__(self) -> None:
        self._path: Path | None = None
        self._spans: dict[int, tuple[int, int]] | None = None

    def has(self, path: Path, key: str) -> bool:
        self._open(path)
        return key in self._keys

    def span(self, path: Path, episode: int | None) -> tuple[int, int]:
        """Return the first row of an episode or of the whole file, and the one after its last."""
        self._open(path)
        if episode is None:
            return 0, int(self._starts[-1])
        if self._spans is None:
            episode_of_row = self.values(path, "episode_index", 0, self._starts[-1])[:, 0]
            numbers, starts, counts = np.unique(
                episode_of_row, return_index=True, return_counts=True
            )
            if np.count_nonzero(np.diff(episode_of_row)) >= max(len(numbers), 1):
                raise ValueError("the rows of its episodes are mixed")
            spans = zip(numbers, starts, starts + counts, strict=True)
            self._spans = {int(number): (int(start), int(stop)) for number, start, stop in spans}
        return self._spans.get(episode, (0, 0))

    def values(self, path: Path, key: str, start: int, stop: int) -> Values:
        """Return (rows, columns). A missing number is NaN."""
        parts = [_matrix(part, key) for part in self.parts(path, key, start, stop)]
        return np.concatenate(parts) if parts else np.empty((0, 1))

    def parts(self, path: Path, key: str, start: int, stop: int) -> Iterator[Any]:
        """Yield the rows of a column, as an Arrow array for each row group."""
        if not self.has(path, key):
            raise KeyError(key)
        starts = self._starts
        for group in range(np.searchsorted(starts, start, "right") - 1, len(starts) - 1):
            if starts[group] >= stop:
                return
            self._open(path)
            if self._groups.get(key, (None,))[0] != group:
                self._groups[key] = group, self._read(path, key, group)
            first = max(start, starts[group])
            yield self._groups[key][1][first - starts[group] : stop - starts[group]]

    def _read(self, path: Path, key: str, group: int) -> Any:
        layout = self._metadata.row_group(group)
        for column in map(layout.column, range(layout.num_columns)):
            if column.path_in_schema.startswith(key) and column.num_values > 4 * MAX_VALUES:
                raise RecordingError(
                    f"{path} has {column.num_values} values of {key} in one row group; the limit "
                    f"is {4 * MAX_VALUES}."
                )
        with parquet.ParquetFile(path, metadata=self._metadata) as file:
            return file.read_row_group(group, [key], use_threads=False).column(key)

    def _open(self, path: Path) -> None:
        if path != self._path:
            with parquet.ParquetFile(path) as file:
                self._metadata, self._keys = file.metadata, set(file.schema_arrow.names)
            groups = map(self._metadata.row_group, range(self._metadata.num_row_groups))
            self._starts = np.cumsum([0, *(group.num_rows for group in groups)])
            self._groups: dict[str, tuple[int, Any]] = {}
            self._spans = None
            self._path = path


def _matrix(column: Any, key: str) -> Values:
    rows, array = len(column), column.combine_chunks()
    if isinstance(array.type, pa.BaseExtensionType):
        array = array.storage
    while hasattr(array.type, "value_type") and hasattr(array, "flatten"):
        if array.null_count or len(array.value_lengths().unique()) > 1:
            raise ValueError(f"the rows of {key} differ in length")
        array = array.flatten()
    values = np.asarray(array.to_numpy(zero_copy_only=False), np.float64)
    return values.reshape(rows, len(values) // max(rows, 1))
