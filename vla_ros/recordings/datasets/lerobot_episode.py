"""One episode of a LeRobot dataset."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from vla_ros.contract import FORCE, Sensor
from vla_ros.errors import RecordingError, suggest
from vla_ros.recordings.datasets.image_files import decode_file
from vla_ros.recordings.datasets.lerobot_features import CameraFeature, sensor_feature
from vla_ros.recordings.datasets.lerobot_vectors import Vector
from vla_ros.recordings.datasets.parquet_rows import ParquetRows
from vla_ros.recordings.datasets.paths import path_inside
from vla_ros.recordings.datasets.table import Episode, Pixels, Values, reading
from vla_ros.recordings.datasets.video import video_frames

_ROWS = "a LeRobot dataset's rows"


@dataclass(frozen=True)
class Layout:
    """What the episodes of a dataset share.

    Attributes:
        force: The keys of its features.
        in_state: Where each sensor's values are, if an export appended them to the state.
    """

    root: Path
    fps: float
    cameras: Mapping[str, CameraFeature]
    state: Vector
    actions: Vector
    force: Sequence[str]
    in_state: Mapping[str, Vector]
    tasks: Mapping[int, str]
    metadata: Sequence[Path]
    marks_repeats: bool
    rows: ParquetRows = field(default_factory=ParquetRows)


@dataclass(eq=False)
class LeRobotEpisode(Episode):
    """An episode whose rows are in a Parquet file, and whose frames are there or in videos.

    Attributes:
        data: The Parquet file.
        number: Its `episode_index` in that file, or None if the file holds no other episode.
        videos: For each camera, its file and the time in seconds at which the episode starts in it.
        task: The instruction of rows that name none.
    """

    name: str
    length: int
    layout: Layout = field(repr=False)
    data: Path
    number: int | None
    videos: Mapping[str, tuple[Path, float]]
    task: str
    outcome: str = ""

    @property
    def files(self) -> Sequence[Path]:
        videos = [path for path, _ in self.videos.values() if path.exists()]
        return [*self.layout.metadata, self.data, *videos]

    @property
    def state(self) -> Values:
        return self._vector(self.layout.state)

    @property
    def actions(self) -> Values:
        return self._vector(self.layout.actions)

    @property
    def instructions(self) -> list[str]:
        if not self._has("task_index"):
            return [self.task] * self.length
        numbers = self._columns(["task_index"], 1)[:, 0]
        return [self.layout.tasks.get(number, self.task) for number in numbers.tolist()]

    @property
    def force(self) -> Values | None:
        if FORCE in self.layout.in_state:
            return self._vector(self.layout.in_state[FORCE]).reshape(self.length, -1, 6)
        if not self.layout.force:
            return None
        with reading(self.data, _ROWS):
            return self._columns(self.layout.force).reshape(self.length, -1, 6)

    def readings(self, sensor: Sensor) -> Values:
        if sensor.name == FORCE:
            return super().readings(sensor)
        if sensor.name in self.layout.in_state:
            values = self._vector(self.layout.in_state[sensor.name])
        else:
            values = self._columns([sensor_feature(sensor)], math.prod(sensor.shape))
        return values.reshape(self.length, *sensor.shape)

    @property
    def times_s(self) -> Values | None:
        if not self._has("timestamp"):
            return None
        times_s = self._columns(["timestamp"], 1)[:, 0]
        # Converters leave zeros there, or the time of day. The rows are then a period apart.
        usable = times_s[0] >= 0 and times_s[-1] < 86_400 and (np.diff(times_s) > 0).all()
        return times_s if usable else None

    @property
    def repeated(self) -> NDArray[np.bool_]:
        if not self.layout.marks_repeats:
            return super().repeated
        return np.asarray(self._columns(["repeated"], 1)[:, 0] != 0)

    def frames(self, camera: str) -> Iterator[Pixels]:
        cameras, fps = self.layout.cameras, self.layout.fps
        if camera not in cameras:
            raise RecordingError(
                f"{self.name} has no camera {camera!r}. {suggest(camera, cameras)}"
            )
        if not cameras[camera].is_video:
            return self._images(cameras[camera].key)
        path, start_s = self.videos[camera]
        times_s = np.arange(self.length) / fps if (own := self.times_s) is None else own
        return video_frames(path, start_s + times_s, 1 / fps)

    def _images(self, key: str) -> Iterator[Pixels]:
        with reading(self.data, _ROWS):
            for part in self.layout.rows.parts(self.data, key, *self._span()):
                for stored in (cell.as_py() for cell in part):
                    data = stored.get("bytes") or stored["path"] if type(stored) is dict else stored
                    if isinstance(data, str):
                        data = path_inside(self.layout.root, data).read_bytes()
                    yield decode_file(data or b"", f"{key} in {self.data}")

    def _has(self, key: str) -> bool:
        with reading(self.data, _ROWS):
            return self.layout.rows.has(self.data, key)

    def _span(self) -> tuple[int, int]:
        start, stop = self.layout.rows.span(self.data, self.number)
        if stop - start != self.length:
            raise RecordingError(
                f"{self.data} has {stop - start} rows of {self.name}, but the dataset's list of "
                f"episodes gives {self.length}. Correct the list, or copy the dataset again."
            )
        return start, stop

    def _vector(self, vector: Vector) -> Values:
        return self._columns(vector.keys, vector.width).take(np.array(vector.order, int), axis=1)

    def _columns(self, keys: Sequence[str], width: int | None = None) -> Values:
        with reading(self.data, _ROWS):
            parts = [self.layout.rows.values(self.data, key, *self._span()) for key in keys]
        values = np.concatenate([np.empty((self.length, 0)), *parts], axis=1)
        if width not in (None, values.shape[1]):
            raise RecordingError(
                f"{self.data} has {values.shape[1]} values in a row of {' and '.join(keys)}, but "
                f"meta/info.json gives {width}. Correct its shape there."
            )
        return values
