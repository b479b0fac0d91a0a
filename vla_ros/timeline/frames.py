"""Camera frames, kept undecoded until an observation needs their pixels."""

from collections.abc import Callable

import cv2
import numpy as np
from numpy.typing import NDArray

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
            if image.shape[:2] != (camera.height, camera.width):
                size = (camera.width, camera.height)
                image = np.asarray(cv2.resize(image, size, interpolation=cv2.INTER_AREA))
            self._pixels = image
        return self._pixels
