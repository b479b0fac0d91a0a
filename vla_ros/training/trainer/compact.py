"""How `compact` is built and learns."""

from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from vla_ros.contract import Contract, Encoder
from vla_ros.errors import ConfigError
from vla_ros.policies.compact.cameras import PATCH_SIDE
from vla_ros.policies.compact.instructions import choose_text_encoder, resolve_text_encoder
from vla_ros.policies.compact.language import SentenceEncoder
from vla_ros.policies.compact.network import Architecture, CompactNetwork
from vla_ros.policies.compact.policy import write_checkpoint
from vla_ros.policies.compact.vision import VisionEncoder, resolve_vision_encoder
from vla_ros.training.loader.dataset import FrameSkipDataset
from vla_ros.training.trainer import data_checks
from vla_ros.training.trainer.batches import BatchIndices, TrainingBatch, training_indices
from vla_ros.training.trainer.compact_batches import BatchUploader, TrainingBatches
from vla_ros.training.trainer.distributed import TrainingGroup
from vla_ros.training.trainer.losses import summed_error
from vla_ros.training.trainer.trainee import Recipe, Trainee

_IMAGE_SIZE = 96
# The default side in pixels with a pretrained vision encoder: the usual size of their inputs.
_PRETRAINED_IMAGE_SIZE = 224
# The weight of the auxiliary loss that ties instructions to places in the image, against 1 for the
# actions' loss.
_GROUNDING_WEIGHT = 0.05


class CompactRecipe(Recipe):
    def __init__(self, vision_encoder: str | None, text_encoder: str | None) -> None:
        self._vision, self._text = vision_encoder, text_encoder
        self._encoders: dict[str, Encoder] = {}
        self.image_size = _PRETRAINED_IMAGE_SIZE if vision_encoder else _IMAGE_SIZE
        self.settings = {"vision_encoder": vision_encoder, "text_encoder": text_encoder}

    def find_models(self) -> dict[str, Any]:
        if self._text:
            self._encoders["text"] = resolve_text_encoder(self._text)
        if self._vision:
            self._encoders["vision"] = resolve_vision_encoder(self._vision)
        return {}  # the contract names them

    def complete(
        self, contract: Contract, instructions: list[str], stored: Contract | None
    ) -> Contract:
        for camera in contract.cameras:
            if min(camera.width or 0, camera.height or 0) < PATCH_SIDE:
                raise ConfigError(
                    f"The image size is {camera.width}x{camera.height}, but compact needs at least "
                    f"{PATCH_SIDE} pixels a side."
                )
        encoders = dict(self._encoders)
        if stored:
            encoders["text"] = stored.encoders["text"]
        elif not self._text:
            encoders = {"text": choose_text_encoder(instructions), **encoders}
        return contract.model_copy(update={"encoders": encoders})

    def reader(self, contract: Contract) -> str:
        return contract.encoders["text"].name

    def warn_of_instructions(self, contract: Contract, instructions: list[str]) -> None:
        data_checks.warn_of_instructions(instructions, contract.encoders["text"])

    def trainee(
        self,
        contract: Contract,
        training: FrameSkipDataset,
        validation: FrameSkipDataset | None,
        seed: int,
        group: TrainingGroup,
    ) -> Trainee:
        held_out = validation.instructions if validation else []
        return CompactTrainee(contract, sorted(training.instructions), held_out, seed, group)


class CompactTrainee(Trainee):
    """Constructing it may download encoders.

    Args:
        contract: What the network reads and predicts, with its statistics and encoders.
        trained_texts, held_out_texts: The instructions of the two sets.
        seed: Of the first weights.
        group: The processes that train together.
    """

    network: CompactNetwork
    learning_rate, weight_decay = 2e-3, 0.1

    def __init__(
        self,
        contract: Contract,
        trained_texts: list[str],
        held_out_texts: list[str],
        seed: int,
        group: TrainingGroup,
    ) -> None:
        self._contract, self._group = contract, group
        vision = None
        if "vision" in contract.encoders:
            vision = VisionEncoder(contract.encoders["vision"], group.device)
        camera = contract.cameras[0]
        self._upload = BatchUploader(group.device, vision, (camera.height or 0, camera.width or 0))

        texts = list(dict.fromkeys([*trained_texts, *held_out_texts]))
        sentences = SentenceEncoder(contract.encoders["text"], group.device)(texts).cpu()
        self._sentences = dict(zip(texts, sentences.numpy(), strict=True))
        mean = sentences[: len(trained_texts)].mean(dim=0)
        self._spread = max(float((sentences[: len(trained_texts)] - mean).std()), 0.01)

        architecture = Architecture(
            version=3 if contract.sensors else 2,
            sentence_width=len(mean),
            vision_width=vision.width if vision else None,
        )
        torch.manual_seed(seed)
        self.network = CompactNetwork(contract, architecture).to(group.device)
        self.network.sentence_mean.copy_(mean)
        self.network.sentence_scale.fill_(self._spread)
        self.action_scale = self.network.action.scale

    @cached_property
    def _parallel_network(self) -> nn.Module:
        """Made at the first step, because making it waits for the other processes."""
        return self._group.data_parallel(self.network)

    def indices(self, dataset: FrameSkipDataset, size: int, seed: int) -> Iterator[BatchIndices]:
        group = self._group
        return training_indices(dataset, size // group.size, seed, group.rank, group.size)

    def batches(self, dataset: FrameSkipDataset) -> TrainingBatches:
        shift = "vision" not in self._contract.encoders
        return TrainingBatches(dataset, self._sentences, self._spread, shift)

    def upload(self, example: TrainingBatch) -> TrainingBatch:
        return self._upload(example)

    def backward(self, example: TrainingBatch) -> Tensor:
        actions, grounding = self._parallel_network(example.batch)
        loss = summed_error(actions, example, self.action_scale) / example.valid.sum()
        (loss + _GROUNDING_WEIGHT * grounding).backward()
        return self._group.sum(loss.detach() / self._group.size)

    def predict(self, example: TrainingBatch) -> Tensor:
        actions: Tensor = self.network(example.batch)[0]
        return actions

    def write(self, folder: Path) -> None:
        write_checkpoint(folder, self._contract, self.network)
