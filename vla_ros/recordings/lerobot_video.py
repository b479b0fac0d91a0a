"""One camera's video of one episode, encoded as its frames come."""

from pathlib import Path
from typing import Any

import av
import cv2
import numpy as np
from numpy.typing import NDArray

# Training reads frames at random, so every second one is a key frame, as in LeRobot's own videos.
_OPTIONS = {"g": "2", "crf": "18", "preset": "veryfast"}


class VideoWriter:
    """Encodes RGB frames of one `shape`, (height, width, 3), into an H.264 MP4 file.

    Attributes:
        histogram: (3, 256), the counts of each channel's levels before compression.
    """

    def __init__(self, path: Path, fps: int, shape: tuple[int, ...]) -> None:
        height, width, _ = shape
        self.histogram = np.zeros((3, 256), np.int64)
        self._container = av.open(str(path.absolute()), "w", format="mp4")
        self._stream = stream = self._container.add_stream("h264", fps, options=_OPTIONS)
        stream.width, stream.height, stream.pix_fmt = width, height, _pixel_format(shape)

    def add(self, pixels: NDArray[np.uint8]) -> None:
        frame = av.VideoFrame.from_ndarray(pixels, format="rgb24")
        self._container.mux(self._stream.encode(frame))
        for channel, counts in enumerate(self.histogram):
            counts += cv2.calcHist([pixels], [channel], None, [256], [0, 256]).ravel().astype(int)

    def close(self) -> None:
        with self._container:
            self._container.mux(self._stream.encode())


def video_feature(shape: tuple[int, ...], fps: int) -> dict[str, Any]:
    """Return a camera's entry in info.json."""
    height, width, channels = shape
    info = {
        "video.height": height,
        "video.width": width,
        "video.channels": channels,
        "video.codec": "h264",
        "video.pix_fmt": _pixel_format(shape),
        "video.fps": fps,
        "is_depth_map": False,
        "has_audio": False,
    }
    names = ["height", "width", "channels"]
    return {"dtype": "video", "shape": list(shape), "names": names, "info": info}


def _pixel_format(shape: tuple[int, ...]) -> str:
    """Return 4:2:0, which alone plays in browsers, unless an odd side rules it out."""
    return "yuv444p" if shape[0] % 2 or shape[1] % 2 else "yuv420p"
