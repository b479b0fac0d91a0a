"""The interface between a model and everything else."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vla_ros.contract import Contract
from vla_ros.errors import CheckpointError
from vla_ros.timeline import Observation

_TOOL_POSE_WIDTH = 8
_BLANK_SIDE = 256


class Policy(ABC):
    """A model that turns observations, sampled as its `contract` says, into action chunks.

    A back end needs `contract` and `predict`. The rest is optional.
    """

    contract: Contract

    @abstractmethod
    def predict(self, observation: Observation) -> NDArray[np.float64]:
        """Return (steps, dimensions), un-normalised, in the contract's action space."""

    def images_seen(self, observation: Observation) -> dict[str, NDArray[np.uint8]]:
        """Return each camera's slots after the back end's own resizing and cropping."""
        return observation.images

    def warm_up(self) -> None:
        """Pay for lazy initialisation now, so that the first real chunk is not late."""
        for _ in range(3):
            self.predict(blank_observation(self.contract))

    def update_weights(self, weights: Iterable[tuple[str, Any]], *, partial: bool = False) -> None:
        """Take new (name, tensor) pairs between two inferences: all of them, or on an error none.

        Every weight must be given, unless `partial`.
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
    if contract.state == "tool_pose":
        return _TOOL_POSE_WIDTH * len(contract.action.each_arm())
    return len(contract.state_joints)


def blank_observation(contract: Contract) -> Observation:
    """Return an observation of the right shapes that shows nothing."""
    slots, force = contract.history, contract.force
    return Observation(
        stamp_ns=0,
        instruction="warm up",
        images={
            c.name: np.zeros((slots, c.height or _BLANK_SIDE, c.width or _BLANK_SIDE, 3), np.uint8)
            for c in contract.cameras
        },
        state=np.zeros((slots, state_width(contract))),
        mask=np.ones(slots, np.bool_),
        force=np.zeros((slots, len(force.features), 6), np.float32) if force else None,
    )
