"""Holds every training sample, with the images on disk so that memory need not fit them."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from vla_ros.contract import Contract
from vla_ros.policies.compact.policy import flat_force
from vla_ros.training.samples import Sample


class SampleStore:
    """Arrays with one row for each sample. `instruction` indexes `instructions`."""

    def __init__(self, episodes: Iterable[list[Sample]], contract: Contract, folder: Path) -> None:
        cameras = contract.cameras
        paths = [folder / f"camera{index}" for index in range(len(cameras))]
        known: dict[str, int] = {}
        rows = []
        for samples in episodes:
            for camera, path in zip(cameras, paths, strict=True):
                with path.open("ab") as file:
                    file.writelines(s.observation.images[camera.name].data for s in samples)
            for sample in samples:
                seen = sample.observation
                number = known.setdefault(seen.instruction, len(known))
                force = flat_force(seen)
                rows.append((number, seen.state, force, seen.mask, sample.actions, sample.valid))

        self.instructions = list(known)
        numbers, *columns = zip(*rows, strict=True)
        self.instruction: NDArray[np.int64] = np.array(numbers)
        self.state, self.force, self.mask, self.actions, self.valid = (
            np.array(column, dtype=np.float32) for column in columns
        )
        self.images = [
            np.memmap(path, np.uint8, "r").reshape(len(rows), *seen.images[camera.name].shape)
            for camera, path in zip(cameras, paths, strict=True)
        ]

    def __len__(self) -> int:
        return len(self.instruction)
