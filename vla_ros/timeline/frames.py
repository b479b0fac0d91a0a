"""Camera frames, kept undecoded until an observation needs their pixels."""

from collections.abc import Callable

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from vla_ros.contract import Camera


class Frame:
    """One image message. `decode` returns its RGB pixels, (height, width, 3) uint8."""

    __slots__ = ("_decode", "_pixels")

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
                image = np.asarray(cv2.resize(image, size, interpolation=cv2.INTER_AREA))
            self._pixels = image
        return self._pixels
