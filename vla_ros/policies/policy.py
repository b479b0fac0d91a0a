"""The interface between a model and everything else."""

from abc import ABC, abstractmethod

import numpy as np
from numpy.typing import NDArray

from vla_ros.contract import Contract
from vla_ros.timeline import Observation


class Policy(ABC):
    """A model that turns observations, sampled as its `contract` says, into action chunks."""

    contract: Contract

    @abstractmethod
    def predict(self, observation: Observation) -> NDArray[np.float64]:
        """Return (steps, dimensions), un-normalised, in the contract's action space."""

    def warm_up(self) -> None:
        """Pay for lazy initialisation now, so that the first real chunk is not late."""
        for _ in range(3):
            self.predict(blank_observation(self.contract))


def blank_observation(contract: Contract) -> Observation:
    """Return an observation of the right shapes that shows nothing."""
    slots, force = contract.history, contract.force
    return Observation(
        stamp_ns=0,
        instruction="warm up",
        images={
            c.name: np.zeros((slots, c.height, c.width, 3), np.uint8) for c in contract.cameras
        },
        state=np.zeros((slots, len(contract.state_joints))),
        mask=np.ones(slots, np.bool_),
        force=np.zeros((slots, len(force.features), 6), np.float32) if force else None,
    )
