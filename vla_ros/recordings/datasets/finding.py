"""Which paths are datasets, and of which format. A format's library is imported only for it."""

import logging
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from vla_ros.errors import RecordingError, naming_missing_extras
from vla_ros.recordings.bag_folders import find_bags
from vla_ros.recordings.datasets.table import Table

_log = logging.getLogger(__name__)
_INFO = Path("meta/info.json")
_HDF5_SUFFIXES = (".hdf5", ".h5", ".hdf")
_BAG_SUFFIXES = {".mcap", ".db3", ".sqlite3", ".bag"}


def is_dataset(path: Path | str) -> bool:
    """Return whether `path` is a LeRobot folder, an HDF5 file, or a folder of them that is no bag.

    Only names are looked at, so no file is opened.
    """
    path = _root(Path(path))
    if path.is_dir():
        return (path / _INFO).is_file() or (bool(_hdf5_files(path)) and not _holds_bag(path))
    return _is_hdf5(path)


def open_dataset(path: Path | str) -> Table:
    """Read the metadata of the one dataset at `path`. Raises RecordingError for none or several."""
    path = _root(Path(path))
    if not is_dataset(path):
        fault = f"it is no HDF5 file, and holds neither one nor {_INFO}"
        raise RecordingError(
            f"{path} is not a dataset: {fault if path.exists() else 'it does not exist'}."
        )
    with naming_missing_extras():
        if (path / _INFO).is_file():
            from vla_ros.recordings.datasets.lerobot import read_lerobot

            return read_lerobot(path)
        from vla_ros.recordings.datasets.aloha import read_aloha
        from vla_ros.recordings.datasets.robomimic import is_robomimic, read_robomimic

    first, *others = _datasets_in(path)
    if others:
        names = ", ".join(str(found) for found in (first, *others[:2])) + ", ..." * len(others[2:3])
        raise RecordingError(f"{path} holds {len(others) + 1} datasets ({names}). Give one.")
    if first.is_dir():
        return read_aloha(first, _hdf5_files(first))
    return read_robomimic(first) if is_robomimic(first) else read_aloha(first, [first])


def find_recordings(paths: Iterable[Path | str]) -> list[Path]:
    """Return the bags and datasets among `paths` and under them. Broken ones are listed too.

    A folder with bags stands for those alone: what lies beside them may be their own export, or
    an HDF5 file of some other kind.
    """
    found: dict[Path, Path] = {}
    for path in (_root(Path(path)) for path in paths):
        datasets = list(_datasets_under(path, set()))
        bags = []
        if not (_is_hdf5(path) or (path / _INFO).is_file()):
            try:
                bags = find_bags([path])
            except RecordingError as error:
                if not datasets:
                    more = f" Nor is a LeRobot dataset ({_INFO}) or an HDF5 file."
                    raise RecordingError(f"{error}{more * path.is_dir()}") from error
        if bags and datasets:
            message = "Only the bags in %s are read. To read %s too, give it by its own path."
            _log.warning(message, path, (_hdf5_files(path) or datasets)[0])
        for recording in bags or (each for one in datasets for each in _datasets_in(one)):
            found.setdefault(recording.resolve(), recording)
    return list(found.values())


def _root(path: Path) -> Path:
    """Return the dataset's folder for the path of its meta/info.json, and any other path as is."""
    return path.parents[1] if path.parts[-2:] == _INFO.parts else path


def _entries(folder: Path) -> list[Path]:
    """Return the visible entries, with episode_2 before episode_10."""
    paths = (path for path in folder.iterdir() if not path.name.startswith("."))
    return sorted(paths, key=lambda p: (re.sub("[0-9]+", lambda n: n[0].zfill(20), p.name), p))


def _holds_bag(folder: Path) -> bool:
    return any(
        _BAG_SUFFIXES.intersection(path.suffixes) and path.is_file() for path in _entries(folder)
    )


def _is_hdf5(path: Path) -> bool:
    return path.suffix.lower() in _HDF5_SUFFIXES and path.is_file()


def _hdf5_files(folder: Path) -> list[Path]:
    return [path for path in _entries(folder) if _is_hdf5(path)]


def _datasets_in(path: Path) -> list[Path]:
    """A robomimic file is a dataset by itself, and ALOHA's episodes are one together."""
    if path.is_file() or (path / _INFO).is_file():
        return [path]
    with naming_missing_extras():
        from vla_ros.recordings.datasets.robomimic import is_robomimic

    files = _hdf5_files(path)
    return files if any(map(is_robomimic, files)) else [path]


def _datasets_under(path: Path, seen: set[Path]) -> Iterator[Path]:
    if _is_hdf5(path):
        yield path
    elif path.is_dir() and path.resolve() not in seen:
        seen.add(path.resolve())
        # The search for bags lists a folder that cannot be read.
        with suppress(OSError):
            if is_dataset(path):
                yield path
            if (path / _INFO).is_file():
                return
            for folder in filter(Path.is_dir, _entries(path)):
                yield from _datasets_under(folder, seen)
