"""Camera frames, kept undecoded until an observation needs their pixels."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from vla_ros.contract import Camera

# Two images from a real camera differ within these few of their bytes, which are quick to compare.
_GLANCE_STRIDE = 9973


class Frame:
    """One image message.

    Args:
        decode: Returns its RGB pixels, (height, width, 3) uint8.
        data: The buffer that those come from, if it is to be compared with other frames'.
    """

    __slots__ = ("__weakref__", "_data", "_pixels", "decode")

    def __init__(self, decode: Callable[[], NDArray[np.uint8]], data: Any = None) -> None:
        self.decode, self._data = decode, data
        self._pixels: NDArray[np.uint8] | None = None

    def repeats(self, other: "Frame") -> bool:
        """Whether both are known to hold the same image, byte for byte."""
        if self is other or self._data is None or other._data is None:
            return self is other
        ours, theirs = (np.frombuffer(frame._data, np.uint8) for frame in (self, other))
        glance = slice(None, None, _GLANCE_STRIDE)
        return np.array_equal(ours[glance], theirs[glance]) and np.array_equal(ours, theirs)

    def pixels(self, camera: Camera) -> NDArray[np.uint8]:
        """Return the frame at the contract's size. It is decoded once, however often used."""
        if self._pixels is None:
            image = self.decode()
            size = (camera.width or image.shape[1], camera.height or image.shape[0])
            if size != image.shape[1::-1] and camera.resize == "bicubic":
                image = np.asarray(Image.fromarray(image).resize(size, Image.Resampling.BICUBIC))
            elif size != image.shape[1::-1]:
                image = _averaged(image, size)
            self._pixels = image
        return self._pixels


def _averaged(image: NDArray[np.uint8], size: tuple[int, int]) -> NDArray[np.uint8]:
    """Resize by area, in steps of at most a half where possible, which is many times faster.

    Halving by linear interpolation averages each pair of pixels, so it equals resizing by area.
    """
    import cv2  # here, so that a policy's server and `make gpu-check` run without OpenCV

    sides = list(zip(image.shape[1::-1], size, strict=True))
    halved = tuple(side if side % 2 or side < 4 * goal else side // 2 for side, goal in sides)
    if halved != image.shape[1::-1]:
        return _averaged(np.asarray(cv2.resize(image, halved)), size)
    if all(2 * goal <= side < 4 * goal for side, goal in sides):
        image = np.asarray(cv2.resize(image, (2 * size[0], 2 * size[1])))
    return np.asarray(cv2.resize(image, size, interpolation=cv2.INTER_AREA))
