"""TensorFlow's Lanczos resize and its crop, in torch, on whichever device the image is.

Both take (height, width, 3) uint8, and give (224, 224, 3) uint8.
"""

from functools import lru_cache

import numpy as np
import torch
from torch import Tensor

from vla_ros.policies.openvla.layout import IMAGE_SIDE

# Of the Lanczos kernel: upstream resizes with TensorFlow's lanczos3.
_LOBES = 3
# A row of the result draws on a few rows of the image. So its rows are made in bands of this many,
# each from only the rows that it needs, which saves nine tenths of the arithmetic.
_BAND_ROWS = 16
_CROP_AREA_SHARE = 0.9


@lru_cache(maxsize=32)
def _lanczos_bands(length: int, device: torch.device) -> tuple[Tensor, Tensor]:
    """Return the rows that the bands read, (bands * reach,), and weights, (bands, rows, reach)."""
    stride = length / IMAGE_SIDE
    centres = (np.arange(IMAGE_SIDE)[:, None] + 0.5) * stride
    x = (np.arange(length) + 0.5 - centres) / max(stride, 1)
    weights = np.sinc(x) * np.sinc(x / _LOBES)
    inside = np.abs(x) < _LOBES
    weights = weights * inside / (weights * inside).sum(axis=1, keepdims=True)

    read = inside.reshape(-1, _BAND_ROWS, length).any(axis=1)
    reach = read.sum(axis=1).max()
    rows = np.minimum(read.argmax(axis=1), length - reach)[:, None] + np.arange(reach)
    banded = np.take_along_axis(weights.reshape(-1, _BAND_ROWS, length), rows[:, None], axis=2)
    return (
        torch.tensor(rows.ravel(), device=device),
        torch.tensor(banded, dtype=torch.float32, device=device),
    )


def _resize_rows(x: Tensor) -> Tensor:
    """Map (rows, columns) to (224, columns) float32."""
    rows, weights = _lanczos_bands(len(x), x.device)
    bands = x.index_select(0, rows).float().view(len(weights), -1, x.shape[1])
    return torch.bmm(weights, bands).flatten(0, 1)


def lanczos_resize(image: Tensor) -> Tensor:
    """Resize as TensorFlow does, which unlike Pillow does not round between its two passes."""
    x = _resize_rows(image.flatten(1))  # (y, x * colour)
    x = _resize_rows(x.T.contiguous().view(image.shape[1], -1))  # (x, colour * y)
    return x.round_().clamp_(0, 255).byte().view(-1, IMAGE_SIDE).T.view(IMAGE_SIDE, IMAGE_SIDE, 3)


@lru_cache(maxsize=8)
def _crop_samples(device: torch.device) -> tuple[Tensor, Tensor, Tensor]:
    """Return the rows on either side of each sample, and how far it is from the first."""
    share, last = np.sqrt(np.float32(_CROP_AREA_SHARE)), np.float32(IMAGE_SIDE - 1)
    start = (1 - share) / 2
    stride = (start + share - start) * last / last
    places = torch.tensor(start * last + np.arange(IMAGE_SIDE, dtype=np.float32) * stride)
    low, high, between = places.floor().long(), places.ceil().long(), places.frac()
    return low.to(device), high.to(device), between.to(device)


def centre_crop(image: Tensor) -> Tensor:
    """Keep 90% of a resized image's area, with aligned corners.

    It rounds as TensorFlow does, in float32 after every operation.
    """
    low, high, between = _crop_samples(image.device)

    def sample_rows(x: Tensor) -> Tensor:
        before = x.index_select(0, low)
        return x.index_select(0, high).sub_(before).mul_(between[:, None]).add_(before)

    x = image.flatten(1).T.contiguous().float().mul_(1 / 255)  # (x * colour, y)
    x = sample_rows(x.view(IMAGE_SIDE, -1)).view(-1, IMAGE_SIDE)
    x = sample_rows(x.T.contiguous())  # (y, x * colour)
    return x.clamp_(0, 1).mul_(255.5).byte().view(IMAGE_SIDE, IMAGE_SIDE, 3)
