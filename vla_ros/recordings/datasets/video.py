"""Reads the frames of an episode from a video."""

from collections.abc import Iterator
from pathlib import Path

import av
import numpy as np

from vla_ros.contract import MAX_IMAGE_SIDE
from vla_ros.errors import RecordingError
from vla_ros.recordings.datasets.table import Pixels, Values, reading

# Only plain containers are opened. Others, such as playlists, can name further files.
_CONTAINERS = {"format_whitelist": "mov,mp4,matroska,webm,avi"}


def video_frames(path: Path, times_s: Values, period_s: float) -> Iterator[Pixels]:
    """Yield the frame nearest to each time, as (height, width, 3) RGB.

    Args:
        path: The video, which is sought once and then read in order.
        times_s: Increasing times within it, (T,).
        period_s: The dataset's period. No frame within three quarters of it is a RecordingError.
    """
    with reading(path, "a video"):
        frames = _decoded(path, float(times_s[0]))
        nearest = next(frames, None)
        following = next(frames, None)
        for time_s in times_s:
            while nearest and following and following.time - time_s < time_s - nearest.time:
                nearest, following = following, next(frames, None)
            if nearest is None or abs(nearest.time - time_s) > 0.75 * period_s:
                raise RecordingError(
                    f"{path} has no frame at {time_s:.3f} s, where the dataset has a row. It may "
                    "be cut short: copy or download it again."
                )
            yield np.asarray(nearest.to_ndarray(format="rgb24"), np.uint8)


def _decoded(path: Path, start_s: float) -> Iterator[av.VideoFrame]:
    try:
        with path.open("rb") as file, av.open(file, "r", container_options=_CONTAINERS) as video:
            if not video.streams.video:
                raise ValueError("it has no video stream")
            stream = video.streams.video[0]
            if max(stream.width, stream.height) > MAX_IMAGE_SIDE:
                raise ValueError(f"a side is longer than {MAX_IMAGE_SIDE} pixels")
            if start_s > 0 and stream.time_base:
                video.seek(round(start_s / stream.time_base), stream=stream)
            yield from video.decode(stream)
    except av.FFmpegError as error:
        raise ValueError(error.strerror) from error
