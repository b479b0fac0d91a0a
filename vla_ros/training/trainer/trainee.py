"""What the training loop needs of a kind of policy."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from torch import Tensor, nn
from torch.utils.data import Dataset

from vla_ros.contract import Contract
from vla_ros.training.loader.dataset import FrameSkipDataset
from vla_ros.training.trainer.batches import BatchIndices, TrainingBatch
from vla_ros.training.trainer.distributed import TrainingGroup


class Trainee(ABC):
    """A new network, and how it learns.

    Constructing one never waits for another process, so the processes can do it in turn.

    Attributes:
        network: Its state is all that training changes.
        action_scale: (dimensions,), by which the error in each is divided.
        learning_rate: The peak of the one-cycle schedule, unless the user gives one.
    """

    network: nn.Module
    action_scale: Tensor
    learning_rate: float
    weight_decay: float

    @abstractmethod
    def indices(self, dataset: FrameSkipDataset, size: int, seed: int) -> Iterator[BatchIndices]:
        """Yield this process's part of every step's batch, which has `size` samples in all."""

    @abstractmethod
    def batches(self, dataset: FrameSkipDataset) -> Dataset[TrainingBatch]:
        """Return what makes a batch of `BatchIndices`, on the host and perhaps in a worker."""

    @abstractmethod
    def upload(self, example: TrainingBatch) -> TrainingBatch:
        """Move a batch to the device."""

    @abstractmethod
    def backward(self, example: TrainingBatch) -> Tensor:
        """Give the parameters the gradients of all the processes, and return their loss."""

    @abstractmethod
    def predict(self, example: TrainingBatch) -> Tensor:
        """Return the actions, (B, steps, dimensions) and un-normalised."""

    @abstractmethod
    def write(self, folder: Path) -> None:
        """Write the checkpoint into `folder`, which must exist."""


class Recipe(ABC):
    """A kind of policy with the user's flags for it, before any recording is read.

    Attributes:
        image_size: The side in pixels, unless the user gives a size.
        settings: The flags that a resumed run must repeat.
    """

    image_size: int
    settings: dict[str, Any]

    @abstractmethod
    def find_models(self) -> dict[str, Any]:
        """Find or download the pretrained models, and return what a resumed run knows them by."""

    @abstractmethod
    def complete(
        self, contract: Contract, instructions: list[str], stored: Contract | None
    ) -> Contract:
        """Return the dataset's contract with the policy's own parts, or raise if it cannot be used.

        Args:
            contract: The training set's.
            instructions: All that there are.
            stored: The contract of the unfinished run that is being resumed, if one is.
        """

    @abstractmethod
    def reader(self, contract: Contract) -> str:
        """Return the name of the model that reads the instructions."""

    def warn_of_instructions(self, contract: Contract, instructions: list[str]) -> None:  # noqa: B027
        """Name those that the model cannot read, or tell apart."""

    @abstractmethod
    def trainee(
        self,
        contract: Contract,
        training: FrameSkipDataset,
        validation: FrameSkipDataset | None,
        seed: int,
        group: TrainingGroup,
    ) -> Trainee:
        """Return a new network for the completed contract."""
