"""Camera frames, kept undecoded until an observation needs their pixels."""

from collections.abc import Callable

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from vla_ros.contract import Camera


class Frame:
    """One image message. `decode` returns its RGB pixels, (height, width, 3) uint8."""

    __slots__ = ("__weakref__", "_decode", "_pixels")

    def __init__(self, decode: Callable[[], NDArray[np.uint8]]) -> None:
        self._decode = decode
        self._pixels: NDArray[np.uint8] | None = None

    def pixels(self, camera: Camera) -> NDArray[np.uint8]:
        """Return the frame at the contract's size. It is decoded once, however often used."""
        if self._pixels is None:
            image = self._decode()
            size = (camera.width or image.shape[1], camera.height or image.shape[0])
            if size != image.shape[1::-1] and camera.resize == "bicubic":
                image = np.asarray(Image.fromarray(image).resize(size, Image.Resampling.BICUBIC))
            elif size != image.shape[1::-1]:
                image = _averaged(image, size)
            self._pixels = image
        return self._pixels


def _averaged(image: NDArray[np.uint8], size: tuple[int, int]) -> NDArray[np.uint8]:
    """Resize by area. A large image is first halved, which OpenCV does many times faster."""
    height, width = image.shape[:2]
    if width % 2 == height % 2 == 0 and width >= 4 * size[0] and height >= 4 * size[1]:
        return _averaged(_averaged(image, (width // 2, height // 2)), size)
    return np.asarray(cv2.resize(image, size, interpolation=cv2.INTER_AREA))
