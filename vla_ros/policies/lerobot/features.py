"""Turns an observation into the model's input features, laid out as its dataset's rows were."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from vla_ros.contract import FORCE, Contract
from vla_ros.errors import InputError
from vla_ros.policies.lerobot.documents import STATE
from vla_ros.policies.lerobot.settings import Settings
from vla_ros.timeline.observation import Observation

Features = dict[str, NDArray[Any]]


def features_of(observation: Observation, contract: Contract, settings: Settings) -> Features:
    """Return images as (history, height, width, 3) uint8, and vectors as (history, width).

    Args:
        observation: Sampled by `contract`. One that lacks an input raises InputError.
        contract: That of `settings`, perhaps since bound to a robot.
        settings: Which feature each input goes to.
    """
    slots, features = contract.history, Features()
    sizes = {camera.name: (camera.height, camera.width) for camera in contract.cameras}
    for key, name in settings.inputs.cameras.items():
        what, shape = f"the camera '{name}'", (slots, *sizes[name], 3)
        features[key] = _checked(what, observation.images.get(name), shape)
        if features[key].dtype != np.uint8:
            raise InputError(f"The policy needs {what} as uint8, not {features[key].dtype}.")
    if settings.inputs.state_width:
        state = _checked("the state", observation.state, (slots, settings.joint_count))
        features[STATE] = settings.state.to_model(state)
    for sensor in contract.all_sensors:
        what = "the force" if sensor.name == FORCE else f"the sensor '{sensor.name}'"
        values = _checked(what, observation.all_sensors.get(sensor.name), (slots, *sensor.shape))
        key = settings.inputs.sensors.get(sensor.name, STATE)
        before = features.get(key, np.empty((slots, 0)))
        features[key] = np.hstack([before, values.reshape(slots, -1)])
    return features


def _checked(what: str, array: NDArray[Any] | None, shape: tuple[int | None, ...]) -> NDArray[Any]:
    """A length of None in `shape` stands for any."""
    if array is None:
        raise InputError(f"The policy needs {what}, which the observation lacks.")
    fits = (wanted in (None, found) for wanted, found in zip(shape, array.shape, strict=False))
    if array.ndim != len(shape) or not array.size or not all(fits):
        wanted = ", ".join(str(length or "any") for length in shape)
        raise InputError(f"The policy needs {what} as [{wanted}], not {list(array.shape)}.")
    if array.dtype.kind == "f" and not np.isfinite(array).all():
        raise InputError(f"The policy needs {what} without NaN or infinity.")
    return array
