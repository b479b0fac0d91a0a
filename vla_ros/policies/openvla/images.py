"""The image steps of the upstream evaluations, to the grey level, without TensorFlow.

Each pipeline maps (height, width, 3) RGB to (224, 224, 3).
"""

import io
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np
import simplejpeg
import torch
from numpy.typing import NDArray
from PIL import Image
from scipy import sparse

from vla_ros.policies.openvla.layout import IMAGE_SIDE

Pixels = NDArray[np.uint8]
_SIZE = (IMAGE_SIDE, IMAGE_SIDE)
# Of the Lanczos kernel: upstream resizes with TensorFlow's lanczos3.
_LOBES = 3
# In pixels. verl keeps 90% of the side, where the other pipelines keep 90% of the area.
_VERL_CROP = slice(12, 213)


def _jpeg(pixels: Pixels, **settings: int) -> io.BytesIO:
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, "JPEG", **settings)
    return file


def jpeg_round_trip(pixels: Pixels) -> Pixels:
    """Compress and decompress as TensorFlow does.

    It decodes with the fast integer DCT, whose result is up to 17 levels away from Pillow's.
    """
    data = _jpeg(pixels, quality=95, subsampling=2).getvalue()
    return np.asarray(simplejpeg.decode_jpeg(data, "RGB", fastdct=True, fastupsample=False))


@lru_cache(maxsize=16)
def _lanczos_matrix(length: int) -> Any:
    stride = length / IMAGE_SIDE
    centres = (np.arange(IMAGE_SIDE)[:, None] + 0.5) * stride
    x = (np.arange(length) + 0.5 - centres) / max(stride, 1)
    weights = np.sinc(x) * np.sinc(x / _LOBES) * (np.abs(x) < _LOBES)
    return sparse.csr_array(weights / weights.sum(axis=1, keepdims=True))


def lanczos_resize(pixels: Pixels) -> Pixels:
    """Resize as TensorFlow does, which unlike Pillow does not round between its two passes."""
    x: Any = pixels
    for _ in range(2):
        x = (_lanczos_matrix(len(x)) @ x.reshape(len(x), -1)).reshape(IMAGE_SIDE, -1, 3)
        x = x.transpose(1, 0, 2)
    return np.ascontiguousarray(x.round().clip(0, 255), dtype=np.uint8)


def centre_crop(pixels: Pixels) -> Pixels:
    """Keep 90% of the area, with aligned corners. Rounding follows float32 at every step."""
    share = np.sqrt(np.float32(0.9))
    start = (1 - share) / 2
    x = pixels * np.float32(1 / 255)
    for axis in (1, 0):
        last = np.float32(x.shape[axis] - 1)
        stride = (start + share - start) * last / np.float32(IMAGE_SIDE - 1)
        places = start * last + np.arange(IMAGE_SIDE, dtype=np.float32) * stride
        low, high = (x.take(f(places).astype(int), axis) for f in (np.floor, np.ceil))
        x = low + (high - low) * np.expand_dims(places - np.floor(places), (1 - axis, 2))
    return np.asarray(x.clip(0, 1) * np.float32(255.5), dtype=np.uint8)


def _plain(pixels: Pixels) -> Pixels:
    return np.array(Image.fromarray(pixels).resize(_SIZE, Image.Resampling.BICUBIC))


def _resize(pixels: Pixels) -> Pixels:
    return lanczos_resize(jpeg_round_trip(pixels))


def _verl(pixels: Pixels) -> Pixels:
    resized = np.array(Image.open(_jpeg(pixels)).resize(_SIZE, Image.Resampling.LANCZOS))
    kept = torch.from_numpy(resized[_VERL_CROP, _VERL_CROP]).permute(2, 0, 1).contiguous() / 255
    x = torch.nn.functional.interpolate(kept[None], _SIZE, mode="bilinear", antialias=True)
    return np.ascontiguousarray((x[0] * 255).byte().permute(1, 2, 0))


PIPELINES: dict[str, Callable[[Pixels], Pixels]] = {
    "plain": _plain,
    "resize": _resize,
    "crop": lambda pixels: centre_crop(_resize(pixels)),
    "verl": _verl,
}


def prepare(pixels: Pixels, pipeline: str, as_oft: bool) -> Pixels:
    """Return an image as the model takes it: (224, 224, 3) RGB.

    Args:
        pixels: (height, width, 3) RGB.
        pipeline: A key of `PIPELINES`.
        as_oft: Skip the JPEG and the resize if the size is right, as OFT's evaluation does.
    """
    if as_oft and pixels.shape[:2] == _SIZE and pipeline in ("resize", "crop"):
        return centre_crop(pixels) if pipeline == "crop" else pixels
    return PIPELINES[pipeline](pixels)
