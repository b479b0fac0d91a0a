"""The demo's video: the cell, what its cameras published, the instruction and the force."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import av
import mujoco
import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont

from vla_ros.config import Config
from vla_ros.sim.camera import RayCamera
from vla_ros.sim.cell import Cell
from vla_ros.sim.judging import EpisodeReport
from vla_ros.sim.robot import FRAME_PERIOD_NS
from vla_ros.sim.tasks import stage
from vla_ros.timeline.force import TARE_NS, Wrench

_RATE_HZ = round(1e9 / FRAME_PERIOD_NS)
# The layout, in pixels: a title, then the cell beside two camera views, then the force plot.
_TITLE_HEIGHT = 44
_CAMERA_SIDE = 192
_CELL_WIDTH = 448
_PLOT_HEIGHT = 116
_WIDTH = _CELL_WIDTH + _CAMERA_SIDE
_HEIGHT = _TITLE_HEIGHT + 2 * _CAMERA_SIDE + _PLOT_HEIGHT
_BACKGROUND = "#181a1e"
_TEXT_COLOUR = "#f0f0f0"
_ZERO_LINE_COLOUR = "#50555c"
_AXIS_COLOURS = {"x": "#f0705a", "y": "#6cc870", "z": "#68a8f8"}
# The force plot's range is at least this, so that noise does not fill it.
_MIN_FULL_SCALE_N = 10.0


@dataclass(frozen=True, eq=False)
class Clip:
    """One episode, and the stamped samples published around it."""

    report: EpisodeReport
    cameras: dict[str, list[tuple[int, NDArray[np.uint8]]]]
    wrenches: list[tuple[int, Wrench]]


def write_video(path: Path, clips: Sequence[Clip], config: Config) -> None:
    """Write an H.264 MP4 that plays at real speed."""
    with path.open("wb") as file, av.open(file, "w", format="mp4") as container:
        stream = container.add_stream("h264", _RATE_HZ)
        stream.width, stream.height, stream.pix_fmt = _WIDTH, _HEIGHT, "yuv420p"
        for clip in clips:
            for picture in _pictures(clip, config):
                frame = av.VideoFrame.from_ndarray(np.asarray(picture), format="rgb24")
                container.mux(stream.encode(frame))
        container.mux(stream.encode())


def _pictures(clip: Clip, config: Config) -> Iterator[Image.Image]:
    report = clip.report
    scene, _ = stage(config, report.number)
    cell = Cell(scene)
    overview = RayCamera(cell.model, "overview", _CELL_WIDTH, 2 * _CAMERA_SIDE)
    large, small = ImageFont.load_default(22), ImageFont.load_default(14)
    times_ns = np.array([stamp_ns for stamp_ns, _ in clip.wrenches]) - report.start_ns
    forces = np.array([wrench[:3] for _, wrench in clip.wrenches]).reshape(-1, 3)
    if (before := (times_ns > -TARE_NS) & (times_ns <= 0)).any():
        forces = forces - forces[before].mean(axis=0)
    length_ns = len(report.poses) * FRAME_PERIOD_NS

    for index, pose in enumerate(report.poses):
        elapsed_ns = index * FRAME_PERIOD_NS
        cell.data.qpos[:] = pose
        mujoco.mj_forward(cell.model, cell.data)
        picture = Image.new("RGB", (_WIDTH, _HEIGHT), _BACKGROUND)
        picture.paste(Image.fromarray(overview.render(cell.data, scene)), (0, _TITLE_HEIGHT))
        draw = ImageDraw.Draw(picture)
        draw.text((12, 9), report.outcome.instruction[:200], _TEXT_COLOUR, large)
        for row, (name, frames) in enumerate(clip.cameras.items()):
            top = _TITLE_HEIGHT + row * _CAMERA_SIDE
            if shown := [pixels for t, pixels in frames if t <= report.start_ns + elapsed_ns]:
                view = Image.fromarray(shown[-1]).resize(
                    (_CAMERA_SIDE, _CAMERA_SIDE), Image.Resampling.NEAREST
                )
                picture.paste(view, (_CELL_WIDTH, top))
            draw.text((_CELL_WIDTH + 6, top + 4), f"{name} camera", _TEXT_COLOUR, small)
        _plot_force(draw, times_ns / length_ns, forces, elapsed_ns / length_ns)
        yield picture
    if report.poses:
        draw.text(
            (12, _TITLE_HEIGHT + 2 * _CAMERA_SIDE - 36), report.outcome.detail, _TEXT_COLOUR, large
        )
        yield from [picture] * _RATE_HZ


def _plot_force(
    draw: ImageDraw.ImageDraw, shares: NDArray[np.float64], forces: NDArray[np.float64], now: float
) -> None:
    """`shares` and `now` are times as shares of the episode's length."""
    scale_n = float(np.abs(forces[(shares >= 0) & (shares <= 1)]).max(initial=_MIN_FULL_SCALE_N))
    top, middle = _HEIGHT - _PLOT_HEIGHT, _HEIGHT - _PLOT_HEIGHT / 2 + 8
    font = ImageFont.load_default(14)
    draw.line([(0, middle), (_WIDTH, middle)], _ZERO_LINE_COLOUR)
    draw.text((12, top + 4), f"wrist force after tare, ±{scale_n:.0f} N", _TEXT_COLOUR, font)
    past = (shares >= 0) & (shares <= now)
    for axis, (name, color) in enumerate(_AXIS_COLOURS.items()):
        draw.text((_WIDTH - 70 + 20 * axis, top + 4), name, color, font)
        heights = middle - forces[past, axis] / scale_n * (_PLOT_HEIGHT / 2 - 14)
        if past.sum() > 1:
            draw.line(np.column_stack([shares[past] * _WIDTH, heights]).ravel().tolist(), color)
