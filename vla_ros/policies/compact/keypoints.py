"""Reduces maps to the places where they peak: a spatial softmax."""

from functools import cache
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

# Lower weights change no float32 sum, and their gradients would be denormal, which is slow.
_LEAST_LOGIT = -30.0


def keypoints(logits: Tensor) -> tuple[Tensor, Tensor]:
    """Map (N, C, rows, columns) to mean places in [-1, 1], (N, C, 2), and peaks, (N, C, 1, 1)."""
    found: tuple[Tensor, Tensor] = _SpatialSoftmax.apply(logits)  # type: ignore[no-untyped-call, unused-ignore]
    return found


@cache
def _grid(rows: int, columns: int) -> Tensor:
    """Return (rows * columns, 3): each place's two coordinates, and a one."""
    with torch.inference_mode(False):  # or training could not use what a caller's mode made
        axes = torch.linspace(-1, 1, rows), torch.linspace(-1, 1, columns), torch.ones(1)
        grid: Tensor = torch.cartesian_prod(*axes)
    return grid


class _SpatialSoftmax(torch.autograd.Function):
    """Autograd's own gradient makes six passes over the logits, where two will do."""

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
