"""Turns the dataset's samples into the batches that `compact` learns from."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.utils.data import Dataset

from vla_ros.policies.compact.network import Batch
from vla_ros.policies.compact.vision import VisionEncoder
from vla_ros.policies.frame_cache import FrameCache
from vla_ros.training.loader.dataset import FrameSkipDataset
from vla_ros.training.trainer.batches import BatchIndices, Stacked, TrainingBatch, draw_hidden

# Noise added to an instruction's embedding, in standard deviations of the embeddings. Without it,
# the network can recognise an episode by its exact wording.
_SENTENCE_NOISE = 0.7
# Augmentation shifts an image by at most its shorter side divided by this: 2 of 96 pixels.
_SHIFT_DIVISOR = 48
# The memory that training on a CPU may use to keep the frozen encoder's output between epochs.
_PATCH_CACHE_BYTES = 2 << 30


class TrainingBatches(Dataset[TrainingBatch]):
    """Builds a whole batch from its indices, so that a loader's worker copies each frame once.

    Args:
        dataset: Where the samples come from.
        sentences: The embedding of each instruction, (sentence_width,).
        spread: The standard deviation of those embeddings, which scales their noise.
        shift: Whether augmentation also moves the images by a few pixels.
    """

    def __init__(
        self,
        dataset: FrameSkipDataset,
        sentences: Mapping[str, NDArray[np.float32]],
        spread: float,
        shift: bool = False,
    ) -> None:
        self._dataset, self._sentences, self._spread = dataset, sentences, spread
        self._shift = shift

    def __getitem__(self, batch_indices: BatchIndices) -> TrainingBatch:
        seed, indices = batch_indices
        rng = None if seed is None else np.random.default_rng(seed)
        stacked = Stacked.read(self._dataset, indices, draw_hidden(rng, len(indices)))
        samples, shown = stacked.samples, stacked.shown
        sentence = np.stack([self._sentences[sample["instruction"]] for sample in samples])
        if rng is not None:
            noise = rng.standard_normal(sentence.shape, np.float32)
            sentence += _SENTENCE_NOISE * self._spread * noise

        # A hidden slot repeats the newest frame, which is encoded once for both.
        frame_numbers = shown.cumsum().reshape(shown.shape) - 1
        counted = list(zip(samples, shown.sum(axis=1), strict=True))
        images = [
            np.concatenate([s["images"][camera.name].numpy()[-n:] for s, n in counted])
            for camera in self._dataset.contract.cameras
        ]
        observation_of_frame = np.nonzero(shown)[0].copy()
        if rng is not None and self._shift:
            images = [_shifted(frames, observation_of_frame, rng) for frames in images]
        tensor = torch.from_numpy
        batch = Batch(
            images=[tensor(each) for each in images],
            observation_of_frame=tensor(observation_of_frame),
            frame_of_slot=tensor(np.where(shown, frame_numbers, frame_numbers[:, -1:])),
            sentence=tensor(sentence),
            state=tensor(stacked.state),
            sensors=tensor(stacked.sensors),
            mask=tensor(stacked.mask),
        )
        return TrainingBatch(batch, tensor(stacked.actions), tensor(stacked.valid))


def _shifted(
    frames: NDArray[np.uint8], observation_of_frame: NDArray[np.intp], rng: np.random.Generator
) -> NDArray[np.uint8]:
    """Move each observation's frames by the same few pixels, in place. The edge stays as it was."""
    height, width = frames.shape[1:3]
    max_shift = min(height, width) // _SHIFT_DIVISOR
    corners = rng.integers(2 * max_shift + 1, size=(observation_of_frame[-1] + 1, 2))[
        observation_of_frame
    ]
    height, width = height - 2 * max_shift, width - 2 * max_shift
    for frame, (top, left) in zip(frames, corners.tolist(), strict=True):
        inner = frame[top : top + height, left : left + width]
        frame[max_shift : max_shift + height, max_shift : max_shift + width] = inner
    return frames


class BatchUploader:
    """Moves a batch to the device, and runs its frames through the frozen encoder if there is one.

    Args:
        device: Where the network trains.
        vision: The pretrained encoder, or None if the network reads pixels.
        size: The frames' height and width, in pixels.
    """

    def __init__(
        self, device: torch.device, vision: VisionEncoder | None, size: tuple[int, int]
    ) -> None:
        self._device, self._vision = device, vision
        if vision is not None:
            rows, columns = vision.grid(*size)
            frame_bytes = 4 * rows * columns * vision.width
            self._patches = FrameCache(_PATCH_CACHE_BYTES // frame_bytes)

    def __call__(self, example: TrainingBatch) -> TrainingBatch:
        images, *others = example.batch
        batch = Batch([self._frames(each) for each in images], *map(self._move, others))
        return TrainingBatch(batch, self._move(example.actions), self._move(example.valid))

    def _move(self, tensor: Any) -> Tensor:
        moved: Tensor = tensor.to(self._device, non_blocking=True)
        return moved

    def _frames(self, frames: Tensor) -> Tensor:
        vision = self._vision
        if vision is None:
            return self._move(frames)
        if self._device.type != "cpu":
            return vision(self._move(frames))

        # On a CPU the encoder is nearly all of a step, so later epochs reuse its output. Frames
        # are encoded one at a time because rounding depends on the batch's size, and a resumed run,
        # whose cache is empty, must compute the same values.
        def encode(new: Sequence[NDArray[np.uint8]]) -> list[Tensor]:
            return [vision(torch.from_numpy(frame)[None])[0] for frame in new]

        return self._patches.get(frames.numpy(), encode)
