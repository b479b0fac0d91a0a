"""The trained part of each camera's encoder. The instruction steers where it looks."""

from functools import cache
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

PATCH_SIDE = 4
_SHARPNESS = 4
# Lower weights change no float32 sum, and their gradients would be denormal, which is slow.
_LEAST_LOGIT = -30.0


class CameraEncoder(nn.Module):
    """Three convolutions, the last two modulated by the task (FiLM), then a spatial softmax.

    With language only at the MLP the network does not learn which object is meant.
    With `vision_width` the input is a pretrained encoder's patches, and not pixels.
    """

    def __init__(self, channels: int, task_width: int, vision_width: int | None) -> None:
        super().__init__()
        self._pretrained = vision_width is not None
        if vision_width is None:
            self.patches = nn.Conv2d(3, channels // 2, PATCH_SIDE, stride=PATCH_SIDE)
            first = nn.Conv2d(channels // 2, channels, 3, stride=2, padding=1)
        else:  # its patches are coarse enough as they are
            self.patches = nn.Conv2d(vision_width, 2 * channels, 1)
            first = nn.Conv2d(2 * channels, channels, 1)
        self.convolutions = nn.ModuleList([first, nn.Conv2d(channels, channels, 3, padding=1)])
        self.film = nn.Linear(task_width, 2 * 2 * channels)

    def forward(self, images: Tensor, task: Tensor) -> Tensor:
        """Map (N, height, width, 3) uint8, or (N, rows, columns, vision_width), to x, y and
        strength of each channel: (N, 3 * channels).

        The time goes into passes over memory, so whatever can be is folded into a small tensor.
        """
        x = self.patches(images.permute(0, 3, 1, 2)) if self._pretrained else self._pixels(images)
        gain, shift, last_gain, last_shift = self.film(task).view(len(task), 4, -1, 1, 1).unbind(1)
        x = (self.convolutions[0](x.relu_()) * (1 + gain)).add_(shift)
        logits = self.convolutions[1](x.relu_()) * (_SHARPNESS * (1 + last_gain))
        # A shift moves no softmax, so only the peak needs it.
        places, peak = _SpatialSoftmax.apply(logits)  # type: ignore[no-untyped-call, unused-ignore]
        strength = (peak / _SHARPNESS + last_shift).tanh()
        return torch.cat([2 * places.flatten(1), strength.flatten(1)], dim=1)

    def _pixels(self, images: Tensor) -> Tensor:
        # On a CPU, NumPy converts bytes five times as fast as torch does.
        x = torch.from_numpy(images.numpy().astype(np.float32)) if images.is_cpu else images.float()
        # Dividing by the mean brightness takes out most of a change of light.
        x.mul_(2 / (x.mean(dim=(1, 2, 3), keepdim=True) + 1))
        weight, bias = self.patches.weight, self.patches.bias
        assert bias is not None
        centred = bias - 2 * weight.sum(dim=(1, 2, 3))  # as if 2 were taken from every pixel
        return functional.conv2d(x.permute(0, 3, 1, 2), weight, centred, PATCH_SIDE)


@cache
def _grid(rows: int, columns: int) -> Tensor:
    """Return (rows * columns, 3): each place's two coordinates, and a one."""
    with torch.inference_mode(False):  # or training could not use what a caller's mode made
        axes = torch.linspace(-1, 1, rows), torch.linspace(-1, 1, columns), torch.ones(1)
        grid: Tensor = torch.cartesian_prod(*axes)
    return grid


class _SpatialSoftmax(torch.autograd.Function):
    """Maps logits (N, C, rows, columns) to each channel's expected place in [-1, 1], (N, C, 2),
    and its largest logit, (N, C, 1, 1).

    Autograd's own gradient of these makes six passes over the logits, where two will do.
    """

    @staticmethod
    def forward(context: Any, logits: Tensor) -> tuple[Tensor, Tensor]:
        grid = _grid(*logits.shape[2:]).to(logits, non_blocking=True)
        peak, peak_at = functional.max_pool2d(logits, logits.shape[2:], return_indices=True)
        weights = (logits - peak).clamp_(min=_LEAST_LOGIT).exp_().flatten(2).mT
        moments, total = torch.split((grid.T @ weights).mT, 2, dim=2)
        places = moments / total
        context.save_for_backward(grid, weights, total, places, peak_at)
        context.shape = logits.shape
        return places, peak

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> Tensor:
        of_places, of_peak = gradients
        grid, weights, total, places, peak_at = context.saved_tensors
        # d place / d logit = probability * (the logit's own position - place)
        offset = -(of_places * places).sum(dim=2, keepdim=True)
        of_logits: Tensor = (grid @ (torch.cat([of_places, offset], dim=2) / total).mT).mul_(
            weights
        )
        of_logits.mT.scatter_add_(2, peak_at.flatten(2), of_peak.flatten(2))
        return of_logits.mT.view(context.shape)
