"""Checks a caller's instructions, images and states, and says which one is wrong."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from vla_ros.errors import InputError
from vla_ros.policies.openvla.actions import Array
from vla_ros.policies.openvla.images import Pixels
from vla_ros.timeline import Observation


def check_instructions(instructions: Sequence[str]) -> None:
    if isinstance(instructions, str) or not len(instructions):
        raise InputError(f"instructions is {instructions!r}; give a list of one or more strings")
    for row, text in enumerate(instructions):
        if not isinstance(text, str):
            raise InputError(f"instructions[{row}] is {text!r}, not a string")


def checked_images(images: Any, size: int, count: int) -> list[list[Pixels]]:
    """Return `count` views of (height, width, 3) for each of `size` instructions."""
    wanted = f"each of the {size} instructions needs a list of {count} images"
    try:
        found = [len(views) for views in images]
    except TypeError as error:
        raise InputError(f"{wanted}, but images is not a list of lists") from error
    if found != [count] * size:
        raise InputError(f"{wanted}, but the entries of images have the lengths {found}")
    return [
        [_checked_view(view, f"images[{row}][{index}]") for index, view in enumerate(views)]
        for row, views in enumerate(images)
    ]


def checked_history(observation: Observation, camera: str, slots: int) -> list[Pixels]:
    """Return a camera's `slots` frames of (height, width, 3), oldest first."""
    frames = list(observation.images.get(camera, ()))
    if len(frames) != slots:
        raise InputError(f"the model takes {slots} frames of '{camera}', but gets {len(frames)}")
    return [_checked_view(frame, f"a frame of '{camera}'") for frame in frames]


def checked_states(states: ArrayLike | None, size: int, width: int) -> Array:
    """Return (size, width)."""
    wanted = f"the model takes a state of {width} values for each of the {size} instructions"
    if states is None:
        raise InputError(f"{wanted}, but gets no states")
    try:
        values = np.atleast_2d(np.asarray(states, dtype=np.float64))
    except (TypeError, ValueError, RuntimeError) as error:
        raise InputError(f"{wanted}, but states is no array of numbers: {error}") from error
    if values.shape != (size, width):
        raise InputError(f"{wanted}, but gets the shape {values.shape}")
    if not np.isfinite(values).all():
        raise InputError("the state holds NaN or infinity")
    return values


def _checked_view(view: Any, name: str) -> Pixels:
    wanted = "give RGB as uint8, (height, width, 3), on the host"
    try:
        pixels = np.asarray(view)
    except (TypeError, ValueError, RuntimeError) as error:
        raise InputError(f"{name} is no array ({error}); {wanted}") from error
    if pixels.dtype != np.uint8 or pixels.shape[2:] != (3,) or not pixels.size:
        raise InputError(f"{name} is {pixels.dtype} of the shape {pixels.shape}; {wanted}")
    return pixels
