"""Finds each camera's images in a request, and brings them to the contract's form."""

import reprlib
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vla_ros.contract import MAX_IMAGE_SIDE, Camera, Contract
from vla_ros.errors import InputError
from vla_ros.policies.remote.codec import numbers
from vla_ros.policies.remote.layouts import OPENPI_PRESETS
from vla_ros.timeline import Frame

Pixels = NDArray[np.uint8]


def at_size(slots: Pixels, camera: Camera) -> Pixels:
    """Return (H, height, width, 3), resized as the timeline would have."""
    height, width = slots.shape[1:3]
    if camera.height in (None, height) and camera.width in (None, width):
        return slots
    return np.stack([Frame(image.copy).pixels(camera) for image in slots])


def read_images(request: dict[Any, Any], contract: Contract, max_bytes: int) -> dict[str, Pixels]:
    found = zip(contract.cameras, _find(request, contract), strict=True)
    return {c.name: _pixels(value, c, contract.history, max_bytes) for c, value in found}


def _find(request: dict[Any, Any], contract: Contract) -> list[Any]:
    names = [camera.name for camera in contract.cameras]
    found = [_at(request, ("images", name)) for name in names]
    if all(value is not None for value in found):
        return found
    for keys in (preset.layout.images for preset in OPENPI_PRESETS.values()):
        roles = [_role(name, list(keys)) for name in names]
        found = [_at(request, keys[role]) for role in set(roles) if role in keys]
        if len(found) == len(names) and all(value is not None for value in found):
            return [_at(request, keys[role]) for role in roles]
    images = request.get("images")
    has = f"'images' has {reprlib.repr(list(images))}" if isinstance(images, dict) else None
    raise InputError(
        f"the policy takes a map 'images' of {', '.join(names)}, but "
        + (has or f"the request's keys are {reprlib.repr(list(request))}")
    )


def _at(value: Any, path: tuple[str, ...]) -> Any:
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def _role(name: str, roles: list[str]) -> str:
    """Return which of an openpi robot's cameras a name stands for."""
    for index, role in enumerate(roles):
        # A checkpoint without a preset only numbers its views.
        if name == f"image_{index}" or all(word in name.lower() for word in role.split("_")):
            return role
    return "" if "wrist" in name.lower() else "scene"


def _pixels(value: Any, camera: Camera, history: int, max_bytes: int) -> Pixels:
    if not isinstance(value, np.ndarray):
        raise InputError(f"the image '{camera.name}' is a {type(value).__name__}, not an array")
    array = given = numbers(value, camera.name)
    if array.ndim == 3:
        array = array[None]
    if array.ndim == 4 and array.shape[1] == 3 != array.shape[3]:
        array = array.transpose(0, 2, 3, 1)
    if not (
        array.shape[3:] == (3,)
        and len(array) in (1, history)
        and all(0 < side <= MAX_IMAGE_SIDE for side in array.shape[1:3])
    ):
        raise InputError(
            f"the image '{camera.name}' has the shape {given.shape}, not (height, width, 3) or "
            f"({history}, height, width, 3) with sides of 1 to {MAX_IMAGE_SIDE}"
        )
    filled = history * (camera.height or array.shape[1]) * (camera.width or array.shape[2]) * 3
    if filled > max_bytes and not (camera.height and camera.width):
        raise InputError(
            f"{history} slots of the image '{camera.name}' would take {filled} bytes; the limit "
            f"is {max_bytes}"
        )
    if array.dtype != np.uint8:
        top = 1 if array.dtype.kind == "f" else 255
        if array.min() < 0 or array.max() > top:
            raise InputError(
                f"the {array.dtype} image '{camera.name}' has values outside 0 to {top}"
            )
        array = (array * 255 if top == 1 else array).astype(np.uint8)
    # Always a copy, so that a back end may write to it as it may to a local observation.
    array = at_size(array, camera)
    slots = np.empty((history, *array.shape[1:]), np.uint8)
    slots[:] = array
    return slots
