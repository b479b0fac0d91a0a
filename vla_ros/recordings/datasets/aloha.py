"""ALOHA's layout: a file for each episode, with /action and /observations/{qpos,images}."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from vla_ros.errors import RecordingError
from vla_ros.recordings.datasets.hdf5 import (
    Hdf5Episode,
    force_among,
    image_size,
    open_tree,
    text_of,
)
from vla_ros.recordings.datasets.table import (
    Table,
    checked_length,
    checked_rate,
    left_out,
    numbered,
)

_EXPECTED = "an ALOHA episode (/action, /observations/qpos) or robomimic's (/data/demo_N/actions)"
_STATE, _IMAGES = "observations/qpos", "observations/images"
_RATES = ("fps", "frame_rate")
_INSTRUCTIONS = ("language_instruction", "instruction", "language_raw", "task")
# Each of ALOHA's arms has six joints and then a gripper.
_GRIPPERS = {14: (6, 13)}


@dataclass(frozen=True)
class _Form:
    """What the episodes of a dataset must agree on."""

    states: int
    actions: int
    cameras: tuple[tuple[str, tuple[int, int]], ...]
    has_force: bool
    fps: float | None


def read_aloha(path: Path, files: Sequence[Path]) -> Table:
    """A file that is unreadable, or unlike most of the others, is left out with a warning."""
    read, faults = [], []
    for file in files:
        try:
            read.append(_episode(file))
        except RecordingError as error:
            faults.append(str(error))
    if not read:
        raise RecordingError(faults[0])
    form = Counter(form for _, form in read).most_common(1)[0][0]
    faults += [
        f"{episode.files[0]} has {key} {value}, but the others have {getattr(form, key)}."
        for episode, own in read
        for key, value in [(k, v) for k, v in vars(own).items() if v != getattr(form, k)][:1]
    ]
    return Table(
        path=path,
        kind="aloha",
        episodes=[episode for episode, own in read if own == form],
        fps=form.fps,
        cameras=dict(form.cameras),
        state_names=numbered("state", form.states),
        action_names=numbered("action", form.actions),
        state_grippers=_GRIPPERS.get(form.states, ()),
        action_grippers=_GRIPPERS.get(form.actions, ()),
        has_force=form.has_force,
        warnings=left_out("Episodes", faults),
    )


def _episode(path: Path) -> tuple[Hdf5Episode, _Form]:
    with open_tree(path, _EXPECTED) as tree:
        action_key = "action" if tree.get("actions") is None else "actions"
        actions, state = tree.array(action_key), tree.array(_STATE)
        sizes = {
            name: size
            for name, array in tree.arrays(_IMAGES).items()
            if "depth" not in name.lower() and (size := image_size(array, f"{name} in {path}"))
        }
        images = {name: f"{_IMAGES}/{name}" for name in sizes}
        force = [f"observations/{name}" for name in force_among(tree.arrays("observations"))]
        lengths = {
            key: len(tree.array(key)) for key in (action_key, _STATE, *images.values(), *force)
        }
        length = checked_length(min(lengths.values()), path)
        # Some recorders keep the observation that follows the last action.
        if not length or max(lengths.values()) > length + 1:
            rows = ", ".join(f"{key} has {count}" for key, count in lengths.items())
            raise RecordingError(f"{path} needs one row a frame in each array, but {rows}.")
        notes = tree.get("/").attrs
        rates = [checked_rate(notes[key], path) for key in _RATES if key in notes]
        texts = [text_of(notes[key] if key in notes else tree.get(key)) for key in _INSTRUCTIONS]
        episode = Hdf5Episode(
            name=path.stem,
            length=length,
            paths=list(tree.files),
            state_keys=[_STATE],
            action_keys=[action_key],
            force_keys=force,
            image_keys=images,
            instruction=next(filter(None, texts), ""),
        )
        widths = math.prod(state.shape[1:]), math.prod(actions.shape[1:])
        return episode, _Form(*widths, tuple(sizes.items()), bool(force), next(iter(rates), None))
