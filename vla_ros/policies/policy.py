"""The interface between a model and everything else."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vla_ros.contract import Contract
from vla_ros.errors import CheckpointError, InputError
from vla_ros.timeline import Observation

# For each arm: three of position, three of rotation, and two fingers.
_TOOL_POSE_WIDTH = 8
# Pixels, for a blank image where the contract leaves the size to the camera.
_BLANK_SIDE = 256


class Policy(ABC):
    """A model that turns observations, sampled as its `contract` says, into action chunks.

    A back end needs `contract` and `predict`. The rest is optional.
    """

    contract: Contract

    @abstractmethod
    def predict(self, observation: Observation) -> NDArray[np.float64]:
        """Return the next chunk of actions.

        Args:
            observation: The cameras, joints and sensors, sampled as `contract` says.

        Returns:
            (steps, dimensions), un-normalised, in the contract's action space. Step j is due
            j + 1 step periods after the observation's stamp.
        """

    def images_seen(self, observation: Observation) -> dict[str, NDArray[np.uint8]]:
        """Return each camera's (H, height, width, 3) after the back end's resizing and cropping."""
        return observation.images

    def warm_up(self) -> None:
        """Pay for lazy initialisation now, so that the first real chunk is not late."""
        for _ in range(3):
            self.predict(blank_observation(self.contract))

    def update_weights(self, weights: Iterable[tuple[str, Any]], *, partial: bool = False) -> None:
        """Take new weights between two inferences: all of them, or on an error none.

        Args:
            weights: (name, tensor) pairs, on any device.
            partial: Whether some of the model's weights may be left out.
        """
        raise CheckpointError(f"{type(self).__name__} cannot take new weights.")

    def update_from(self, checkpoint: str | Path) -> None:
        """As `update_weights`, with the weights and statistics of another checkpoint."""
        raise CheckpointError(f"{type(self).__name__} cannot take new weights.")

    def release(self) -> None:  # noqa: B027
        """Free the GPU until `resume`."""

    def resume(self) -> None:  # noqa: B027
        """Retake the GPU, and be as ready as before `release`. On an error, stay released."""

    def close(self) -> None:
        """Free the GPU for good. Unlike `release`, it need not keep the weights."""
        self.release()


def state_width(contract: Contract) -> int:
    """Return how many values a slot's state has; 0 if the contract leaves that to the robot."""
    if contract.state == "tool_pose":
        return _TOOL_POSE_WIDTH * len(contract.action.arms)
    return len(contract.state_joints)


def flat_sensors(observation: Observation, contract: Contract) -> NDArray[np.float32]:
    """Return (H, values): the summary of each of the contract's `all_sensors`, side by side.

    Raises:
        InputError: The observation lacks one, or has it in another shape.
    """
    slots, given = len(observation.mask), observation.all_sensors
    parts = [np.zeros((slots, 0), np.float32)]
    for sensor in contract.all_sensors:
        summary, shape = given.get(sensor.name), (slots, *sensor.shape)
        if summary is None or summary.shape != shape:
            found = "none" if summary is None else summary.shape
            raise InputError(
                f"The policy was trained on {sensor.name}, of the shape {shape}, but the "
                f"observation has {found}."
            )
        parts.append(summary.reshape(slots, -1))
    return np.concatenate(parts, axis=1)


def blank_observation(contract: Contract) -> Observation:
    """Return an observation of the right shapes that shows nothing. Never act on its actions."""
    slots = contract.history
    sensors = {s.name: np.zeros((slots, *s.shape), np.float32) for s in contract.all_sensors}
    return Observation(
        stamp_ns=0,
        instruction="warm up",
        images={
            c.name: np.zeros((slots, c.height or _BLANK_SIDE, c.width or _BLANK_SIDE, 3), np.uint8)
            for c in contract.cameras
        },
        state=np.zeros((slots, state_width(contract))),
        mask=np.ones(slots, np.bool_),
    ).with_sensors(sensors)
