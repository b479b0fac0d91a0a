"""The training dataset's metadata, which alone has the rate and the names of the columns."""

import logging
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from huggingface_hub.constants import HF_HOME

from vla_ros.contract import CONTRACT_FILE, Contract
from vla_ros.errors import ConfigError
from vla_ros.policies.lerobot.documents import ACTION, STATE, DatasetInfo, read_document
from vla_ros.policies.lerobot.files import CheckpointFiles

_log = logging.getLogger(__name__)
_INFO = "meta/info.json"


class Dataset:
    """The metadata of the dataset in `root`. It has a `contract` if `vla-ros export` wrote it."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self.info = read_document(root / _INFO, DatasetInfo)
        exported = (root / "meta" / CONTRACT_FILE).is_file()
        self.contract = Contract.load(root / "meta") if exported else None

    def names(self, key: str, width: int) -> tuple[str, ...] | None:
        """Return the names of a vector's values, if each has one."""
        column = self.info.features.get(key)
        if column is None or column.shape != (width,):
            found = f"the shape {list(column.shape)}" if column else "no such column"
            raise ConfigError(
                f"The checkpoint's {key} has {width} values, but the dataset {self.root} has "
                f"{found}. Name the one that it was trained on in the option dataset."
            )
        names = tuple(map(str, column.names or ()))
        return names if len(names) == width else None

    def image_size(self, key: str) -> tuple[int, int] | None:
        """Return the height and the width."""
        column = self.info.features.get(key)
        if column is None or len(shape := column.shape) != 3:
            return None
        return (shape[0], shape[1]) if shape[2] == 3 else (shape[1], shape[2])


def find_dataset(files: CheckpointFiles, given: str) -> Dataset | None:
    """Return the dataset that is `given`, or else the checkpoint's if it is on this machine."""
    if given:
        root = Path(given).expanduser()
        if not (root / _INFO).is_file():
            raise ConfigError(f"The option dataset is '{given}', which has no {_INFO}.")
        return Dataset(root)
    for root in dict.fromkeys(candidate.absolute() for candidate in _candidate_roots(files)):
        if os.path.isfile(root / _INFO):  # Path.is_file would raise for a forbidden folder
            if _was_trained_on(files, root):
                return Dataset(root)
            _log.warning(
                f"The dataset {root} is not used: its statistics are not the checkpoint's. If it "
                "has only grown since the training, name it in the option dataset."
            )
    return None


def _candidate_roots(files: CheckpointFiles) -> Iterator[Path]:
    yield files.folder
    if (source := files.training.dataset) is None:
        return
    below = source.subfolder or ""
    if source.root:
        # A relative path counts from where the trainer ran, which is usually above its output.
        for start in (Path(), *files.folder.parents):
            yield start / os.path.expanduser(source.root) / below
    elif isinstance(source.repo_id, str) and source.repo_id:
        home = Path(os.environ.get("HF_LEROBOT_HOME") or Path(HF_HOME) / "lerobot").expanduser()
        yield home / source.repo_id / below
        downloads = home / "hub" / f"datasets--{source.repo_id.replace('/', '--')}" / "snapshots"
        yield from (snapshot / below for snapshot in sorted(downloads.glob("*")))


def _was_trained_on(files: CheckpointFiles, root: Path) -> bool:
    """Return False if the dataset's means differ from those saved in the checkpoint.

    The path that training used may since have come to hold another dataset, with another rate.
    """
    if not (path := root / "meta/stats.json").is_file():
        return True
    theirs = read_document(path, dict[str, dict[str, Any]])
    for key in (STATE, ACTION):
        ours, mean = files.inputs.get(key, "mean"), theirs.get(key, {}).get("mean")
        if ours is not None and mean is not None:
            try:
                return bool(np.allclose(ours, np.reshape(mean, ours.shape), rtol=1e-4, atol=1e-6))
            except (TypeError, ValueError):
                return False
    return True
