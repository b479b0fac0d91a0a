"""The image steps of the upstream evaluations, to the grey level, without TensorFlow.

The steps that must be libjpeg's or Pillow's own run on the host, in strips on several threads. The
rest run on the model's device, and the host does not wait for them.
"""

import io
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache, partial
from typing import IO

import numpy as np
import simplejpeg
import torch
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor

from vla_ros.policies.device import upload
from vla_ros.policies.openvla.layout import IMAGE_SIDE
from vla_ros.policies.openvla.resampling import centre_crop, lanczos_resize

Pixels = NDArray[np.uint8]
_SIZE = (IMAGE_SIDE, IMAGE_SIDE)
# In pixels. verl keeps 90% of the side, where the other pipelines keep 90% of the area.
_VERL_CROP = slice(12, 213)
# JPEG compresses blocks of this many rows apart, and decoding smooths colour from the next block.
_JPEG_BLOCK_ROWS = 16
# A thinner strip is not worth handing to a thread.
_MIN_STRIP_ROWS = 112
_THREADS = min(os.cpu_count() or 1, 8)


@lru_cache
def _threads_of(process_id: int) -> ThreadPoolExecutor:
    """Return a pool for each process, because threads do not survive a fork."""
    return ThreadPoolExecutor(_THREADS, "images")


def _in_strips(work: Callable[[Pixels], Pixels], pixels: Pixels, margin: int = 0) -> Pixels:
    """Return `work(pixels)`, for work that keeps the rows and looks `margin` rows up and down."""
    strips = max(min(_THREADS, len(pixels) // _MIN_STRIP_ROWS), 1)
    rows = -(-len(pixels) // (strips * _JPEG_BLOCK_ROWS)) * _JPEG_BLOCK_ROWS

    def strip(top: int) -> Pixels:
        above = min(top, margin)
        return work(pixels[top - above : top + rows + margin])[above : above + rows]

    others = _threads_of(os.getpid()).map(strip, range(rows, len(pixels), rows))
    return np.concatenate([strip(0), *others])


def _memory_file() -> IO[bytes]:
    # Pillow lets other threads run only while it writes to a real file. conda's Python has no
    # such file in memory, so there the strips are compressed in turn.
    return open(os.memfd_create("jpeg"), "w+b") if hasattr(os, "memfd_create") else io.BytesIO()


def _jpeg(pixels: Pixels, quality: int) -> bytes:
    with _memory_file() as file:
        Image.fromarray(pixels).save(file, "JPEG", quality=quality, subsampling="4:2:0")
        file.seek(0)
        return file.read()


def _as_tensorflow_stores(pixels: Pixels) -> Pixels:
    # It decodes with the fast integer DCT, whose result is up to 17 levels away from Pillow's.
    data = _jpeg(pixels, quality=95)
    return np.asarray(simplejpeg.decode_jpeg(data, "RGB", fastdct=True, fastupsample=False))


def jpeg_round_trip(pixels: Pixels) -> Pixels:
    """Compress and decompress as TensorFlow does."""
    return _in_strips(_as_tensorflow_stores, pixels, _JPEG_BLOCK_ROWS)


def _resized(method: Image.Resampling, pixels: Pixels, height: int | None = None) -> Pixels:
    """Do Pillow's pass along the rows or, given a height, the one along the columns after it."""
    return np.array(Image.fromarray(pixels).resize((IMAGE_SIDE, height or len(pixels)), method))


def _plain(pixels: Pixels, device: torch.device) -> Tensor:
    bicubic = partial(_resized, Image.Resampling.BICUBIC)
    if pixels.shape[:2] != _SIZE:
        pixels = bicubic(_in_strips(bicubic, pixels), IMAGE_SIDE)
    return upload(np.array(pixels), device)


def _resize(pixels: Pixels, device: torch.device) -> Tensor:
    return lanczos_resize(upload(jpeg_round_trip(pixels), device))


def _verl(pixels: Pixels, device: torch.device) -> Tensor:
    lanczos = partial(_resized, Image.Resampling.LANCZOS)

    def narrowed(strip: Pixels) -> Pixels:
        return lanczos(np.asarray(simplejpeg.decode_jpeg(_jpeg(strip, quality=75), "RGB")))

    resized = lanczos(_in_strips(narrowed, pixels, _JPEG_BLOCK_ROWS), IMAGE_SIDE)
    kept = upload(resized, device)[_VERL_CROP, _VERL_CROP].permute(2, 0, 1).contiguous() / 255
    x = torch.nn.functional.interpolate(kept[None], _SIZE, mode="bilinear", antialias=True)
    return (x[0] * 255).byte().permute(1, 2, 0)


_PIPELINES: dict[str, Callable[[Pixels, torch.device], Tensor]] = {
    "plain": _plain,
    "resize": _resize,
    "crop": lambda pixels, device: centre_crop(_resize(pixels, device)),
    "verl": _verl,
}


def prepare(pixels: Pixels, pipeline: str, device: torch.device, as_oft: bool = False) -> Tensor:
    """Return an image as the model takes it: (224, 224, 3) RGB, uint8, on `device`.

    Args:
        pixels: (height, width, 3) RGB.
        pipeline: `plain`, `resize`, `crop` or `verl`.
        device: The model's.
        as_oft: Skip the JPEG and the resize if the size is right, as OFT's evaluation does.
    """
    if as_oft and pixels.shape[:2] == _SIZE and pipeline in ("resize", "crop"):
        whole = _plain(pixels, device)
        return centre_crop(whole) if pipeline == "crop" else whole
    return _PIPELINES[pipeline](pixels, device)
