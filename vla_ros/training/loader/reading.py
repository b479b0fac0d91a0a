"""One training sample, read from the cache."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from vla_ros.contract import FORCE, FORCE_AXES, Contract
from vla_ros.training.loader.entry import StoredEpisode, row_type
from vla_ros.training.loader.jitter import jittered_rows, reach_ns

_TENSORS = ("state", "mask", "actions", "valid")


class SampleReader:
    """Holds no file open, so it can be forked or pickled."""

    def __init__(self, contract: Contract) -> None:
        self._contract, self._row_type = contract, row_type(contract)
        self._sensor_keys = {sensor.name: sensor.key for sensor in contract.all_sensors}

    def read(
        self, episode: StoredEpisode, step: int, jitter: float, seed: list[int]
    ) -> dict[str, Any]:
        with episode.opened() as file:
            number = int(episode.read(file, "steps", "<i8", step, step + 1)[0])
            row = self._row(episode, file, number)
            if jitter and self._contract.history > 1:
                self._jitter(episode, file, number, row, jitter, np.random.default_rng(seed))
            images = {}
            for camera, frames in zip(self._contract.cameras, row["frames"].T, strict=True):
                shape: Any = (len(frames), camera.height, camera.width, 3)
                slots = np.empty(shape, np.uint8)
                for pixels, frame in zip(slots, frames.tolist(), strict=True):
                    episode.read_into(file, pixels, frame * pixels.nbytes)
                images[camera.name] = torch.from_numpy(slots)
        sensors = {name: torch.from_numpy(row[k].copy()) for name, k in self._sensor_keys.items()}
        force = sensors.pop(FORCE, None)
        return {
            "images": images,
            "force": torch.zeros(len(row["mask"]), 0, len(FORCE_AXES)) if force is None else force,
            "sensors": sensors,
            **{name: torch.from_numpy(row[name].copy()) for name in _TENSORS},
            "instruction": episode.instructions[row["instruction"]],
            "stamp_ns": int(row["stamp_ns"]),
        }

    def _row(self, episode: StoredEpisode, file: int, number: int) -> Any:
        return episode.read(file, "rows", self._row_type, number, number + 1)[0]

    def _jitter(
        self,
        episode: StoredEpisode,
        file: int,
        number: int,
        row: Any,
        jitter: float,
        rng: np.random.Generator,
    ) -> None:
        """Give `row` the newest slots of other rows as its older ones."""
        stamps_ns = self._stamps_up_to(episode, file, number)
        chosen, row["mask"] = jittered_rows(stamps_ns.tolist(), self._contract, jitter, rng)
        for slot, index in enumerate(chosen[:-1]):
            other = self._row(episode, file, number + 1 - len(stamps_ns) + index)
            for name in ("frames", "state", *self._sensor_keys.values()):
                row[name][slot] = other[name][-1]

    def _stamps_up_to(self, episode: StoredEpisode, file: int, number: int) -> NDArray[np.int64]:
        """Return those within jitter's reach, without reading all of a long episode's."""
        count = 64
        while True:
            start = max(number - count, 0)
            stamps_ns = episode.read(file, "stamps", "<i8", start, number + 1)
            if not start or stamps_ns[-1] - stamps_ns[0] > reach_ns(self._contract):
                return stamps_ns
            count *= 4
