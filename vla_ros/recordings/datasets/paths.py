"""Paths that a dataset names, which must not lead out of it."""

import os
import re
from pathlib import Path

from vla_ros.errors import RecordingError

_FIELD = re.compile(r"\{(\w+)(?::(0?\d?d))?\}")


def fill_template(template: str, **fields: int | str) -> str:
    """Fill in a path template. str.format would let it read attributes or ask for any width."""
    return _FIELD.sub(lambda field: format(fields[field[1]], field[2] or ""), template)


def path_inside(root: Path, name: str | Path) -> Path:
    """Return the path of the file `name` under `root`, or raise RecordingError if it leads out.

    The file need not exist.
    """
    if not str(name).isprintable():
        raise RecordingError(f"{root} refers to {str(name)!r}, which is no usable file name.")
    path = root / name
    target, home = Path(os.path.realpath(path)), Path(os.path.realpath(root))
    # The Hugging Face cache links REPO/snapshots/REVISION/... to REPO/blobs.
    blobs = [folder.parent / "blobs" for folder in home.parents if folder.name == "snapshots"]
    spelled_inside = Path(os.path.abspath(path)).is_relative_to(os.path.abspath(root))
    if not (target.is_relative_to(home) or (spelled_inside and target.parent in blobs)):
        raise RecordingError(
            f"{root} refers to {str(name)!r}, which leads out of the dataset. Copy the file into "
            "it; `cp -rL` copies what links point to."
        )
    if target.exists() and not target.is_file():
        raise RecordingError(f"{path} is not a plain file.")
    return path
