"""Runs a training batch's frames through the frozen blocks, and keeps the results for later."""

from collections.abc import Iterator, Sequence

import torch
from torch import Tensor

from vla_ros.policies.frame_cache import FrameCache
from vla_ros.policies.openvla import images
from vla_ros.policies.openvla.finetuned.network import FineTunedNetwork
from vla_ros.policies.openvla.layout import IMAGE_SIDE

# Of the host's memory, for each of the two caches. In the 7B model that is 60,000 summaries.
_CACHE_BYTES = 4 << 30
_FRAMES_AT_A_TIME_ON_GPU = 32


class FrozenFrames:
    """A frame's summary is made once, however many observations and epochs it is in.

    The newest slot needs the whole encoding, which is sixteen times as large. A CPU keeps that too.
    A GPU makes it again, which is a fiftieth of the sample's cost.
    """

    def __init__(self, network: FineTunedNetwork, device: torch.device) -> None:
        self._network, self._device = network, device
        blank = torch.zeros(1, IMAGE_SIDE, IMAGE_SIDE, 3, dtype=torch.uint8, device=device)
        encoded = network.encode(blank)
        self._encodings = FrameCache(_CACHE_BYTES // encoded.nbytes)
        self._summaries = FrameCache(_CACHE_BYTES // network.summarise(encoded).nbytes)

    def __call__(self, frames: images.Pixels) -> tuple[Tensor, Tensor]:
        """Map (B, H, views, height, width, 3) to `StepInput`'s `images` and `summaries`."""
        size, slots, views = frames.shape[:3]
        newest = self._encode([frame for sample in frames for frame in sample[-1]])
        summaries = torch.unflatten(self._network.summarise(newest), 0, (size, 1, views))
        if slots > 1:
            older = [frame for sample in frames for slot in sample[:-1] for frame in slot]
            kept = self._summaries.get(older, self._summarise).to(self._device)
            summaries = torch.cat([torch.unflatten(kept, 0, (size, -1, views)), summaries], dim=1)
        return torch.unflatten(newest, 0, (size, views)), summaries

    def _encode(self, frames: Sequence[images.Pixels]) -> Tensor:
        if self._device.type != "cpu":
            return self._encode_anew(frames)
        return self._encodings.get(frames, lambda new: [self._encode_anew([f])[0] for f in new])

    def _encode_anew(self, frames: Sequence[images.Pixels]) -> Tensor:
        prepared = [images.prepare(frame, "plain", self._device) for frame in frames]
        return self._network.encode(torch.stack(prepared))

    def _summarise(self, frames: Sequence[images.Pixels]) -> Iterator[Tensor]:
        # A CPU takes frames singly, here and in `_encode`: rounding depends on a batch's size, and
        # a resumed run, whose caches are empty, must compute the same values.
        step = 1 if self._device.type == "cpu" else _FRAMES_AT_A_TIME_ON_GPU
        for start in range(0, len(frames), step):
            summaries = self._network.summarise(self._encode(frames[start : start + step]))
            yield from (each.clone() for each in summaries.cpu())
