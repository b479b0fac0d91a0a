"""One episode of a table as rows, with slots chosen by the functions that the live node runs."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vla_ros.contract import Camera, Contract
from vla_ros.errors import InputError, RecordingError
from vla_ros.recordings import datasets
from vla_ros.recordings.datasets.table import Values
from vla_ros.timeline import Frame
from vla_ros.timeline.slots import choose_slots, history_aims, nearest
from vla_ros.training.loader.episode import AddFrame, Episode
from vla_ros.training.loader.tables.chunks import Places, aligned_chunks
from vla_ros.training.loader.tables.columns import Columns
from vla_ros.training.loader.tables.plausibility import Limits, check_values
from vla_ros.training.loader.tables.sensors import window_reader

# Beyond this a value overflows the float32 in which it is served.
_MAX_VALUE = 1e30


@dataclass(frozen=True)
class TableRows:
    """`rows_in_a_frame` is the table's rate over the contract's. Of `instructions`, the first
    overrides the table's, and the second stands in where it has none."""

    table: datasets.Table
    contract: Contract
    columns: Columns
    limits: Limits
    fps: float
    rows_in_a_frame: Fraction
    action_offset: int
    instructions: tuple[str, str]

    def read(
        self, episode: datasets.Episode, add_frame: AddFrame, warn: Callable[[str], None]
    ) -> Iterator[Episode]:
        contract, columns = self.contract, self.columns
        state, commands = episode.state, episode.actions
        state, commands = columns.state.served(state), columns.actions.served(commands)
        readings = [episode.readings(sensor) for sensor in contract.all_sensors]
        seen = np.all([_finite(values) for values in (state, *readings)], axis=0)
        commanded, fresh = _finite(commands), ~episode.repeated
        if faulty := np.count_nonzero(~(seen & commanded)):
            warn(f"{faulty} rows of {episode.name} are not finite, and count as lost")
        seen, commanded = seen & fresh, commanded & fresh
        if not (whole := seen & commanded).any():
            return
        where = f"{episode.name} of {self.table.path}"
        check_values(state[whole], commands[whole], columns, self.limits, self.fps, where)

        places = self._places(episode, where)
        stamps_ns = [self._stamp_ns(place) for place in places[seen].tolist()]
        state, commands = state[seen], commands[commanded]
        actions, valid, own = self._chunks(commands, places[commanded], places[seen], state)
        slots, windows, mask = self._history(stamps_ns, [values[seen] for values in readings])
        frames = np.zeros((len(stamps_ns), len(contract.cameras)), np.int64)
        for number, camera in enumerate(contract.cameras if valid[:, 0].any() else ()):
            frames[:, number] = _add_frames(episode, camera, seen, add_frame)
        override, fallback = self.instructions
        texts = zip(episode.instructions, seen, strict=True)
        yield Episode(
            name=episode.name,
            stamps_ns=np.array(stamps_ns),
            instructions=[override or text or fallback for text, used in texts if used],
            frames=frames[slots],
            state=state[slots],
            sensors=windows,
            mask=mask,
            actions=actions,
            valid=valid,
            commands=own,
            grippers=columns.actions.grippers,
        )

    def _places(self, episode: datasets.Episode, where: str) -> Places:
        """Return each row's place in the table's periods. Deleted rows leave gaps."""
        times_s = episode.times_s
        if times_s is None or len(times_s) < 2:
            return np.arange(episode.length)
        periods = np.diff(times_s) * self.fps
        if not 0.5 < (usual := np.median(periods)) < 1.5:
            raise RecordingError(
                f"The timestamps of {where} are {usual / self.fps:.3g} s apart, but its fps is "
                f"{self.fps:g}. Correct fps in meta/info.json."
            )
        # An interval up to this long is a late row, which a short one makes up for.
        return np.cumsum([0, *np.maximum(np.floor(periods + 0.25), 1)]).astype(np.int64)

    def _stamp_ns(self, place: int) -> int:
        """Counting in the contract's periods keeps rows exactly on the edges of force windows."""
        return int(place * self.contract.frame_period_ns / self.rows_in_a_frame)

    def _chunks(
        self, commands: Values, commanded: Places, seen: Places, state: Values
    ) -> tuple[Values, NDArray[np.bool_], Values]:
        """Return the chunks, which of their steps are valid, and each frame's own action row."""
        served, grippers = self.contract.action, self.columns.actions.grippers
        starts = seen + self.action_offset
        stored = self.columns.action.model_copy(update={"chunk_length": served.chunk_length})
        span = self.rows_in_a_frame * self.contract.action_skip
        actions, valid = aligned_chunks(commands, commanded, starts, span, stored, grippers)
        if stored.space == "joint_absolute" and served.space == "joint_delta":
            arms = np.setdiff1d(np.arange(state.shape[1]), grippers)
            actions[..., arms] -= state[:, None, arms]
        own = np.maximum(np.searchsorted(commanded, starts, "right") - 1, 0)
        return actions, valid, commands[own]

    def _history(self, stamps_ns: list[int], readings: list[Values]) -> tuple[Any, Any, Any]:
        """Return for each row and slot: the row that it shows, each sensor's summary, and the mask."""
        contract, sensors = self.contract, self.contract.all_sensors

        def row_at(aim_ns: int) -> int:
            if (row := nearest(stamps_ns, aim_ns, contract.frame_tolerance_ns)) is None:
                raise InputError("no row is near the aim")
            return row

        readers = [
            window_reader(sensor, values, stamps_ns, self._stamp_ns(1), self.table, contract)
            for sensor, values in zip(sensors, readings, strict=True)
        ]
        chosen = [choose_slots(history_aims(contract, t), row_at, readers) for t in stamps_ns]
        slots, windows, mask = zip(*chosen, strict=True)
        summaries = {
            sensor.name: np.array([row[number] for row in windows])
            for number, sensor in enumerate(sensors)
        }
        return np.array(slots), summaries, np.array(mask)


def _finite(values: Values) -> NDArray[np.bool_]:
    return np.asarray((np.abs(values) < _MAX_VALUE).all(axis=tuple(range(1, values.ndim))))


def _add_frames(
    episode: datasets.Episode, camera: Camera, used: NDArray[np.bool_], add_frame: AddFrame
) -> list[int]:
    frames = zip(episode.frames(camera.name), used, strict=True)
    return [add_frame(Frame(pixels.view).pixels(camera)) for pixels, wanted in frames if wanted]
