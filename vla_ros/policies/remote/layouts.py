"""How openpi's servers want a request laid out, and what their actions mean."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from vla_ros.contract import Action, Camera, Contract, Gripper
from vla_ros.errors import ConfigError
from vla_ros.policies.libero import libero_contract
from vla_ros.timeline import Observation

_SIDE = 224


@dataclass(frozen=True)
class Layout:
    """The keys of a request.

    Attributes:
        images: For each camera, its key, or the key of a map and its key in that.
        state: The keys that share the state, in order, each with its width. None is the rest.
        channels_first: Whether images are (3, height, width).
    """

    images: dict[str, tuple[str, ...]]
    state: dict[str, int | None]
    channels_first: bool = False

    @property
    def state_width(self) -> int | None:
        widths = list(self.state.values())
        return None if None in widths else sum(filter(None, widths))

    def request(
        self, observation: Observation, images: dict[str, NDArray[np.uint8]]
    ) -> dict[str, Any]:
        """Lay out the newest slot, with `images` in place of the observation's own."""
        request: dict[str, Any] = {"prompt": observation.instruction}
        for camera, (*maps, key) in self.images.items():
            image = images[camera][-1]
            holder = request.setdefault(maps[0], {}) if maps else request
            holder[key] = image.transpose(2, 0, 1) if self.channels_first else image
        state, named = observation.state[-1], sum(filter(None, self.state.values()))
        if len(state) < named or self.state_width not in (None, len(state)):
            raise ConfigError(
                f"The server takes a state of {named} values ({', '.join(self.state)}), but this "
                f"robot's has {len(state)}. Use a preset for this robot, or the option state_keys."
            )
        for key, width in self.state.items():
            request[key], state = state[:width], state[width:]
        return request


@dataclass(frozen=True)
class OpenpiPreset:
    """What one family of openpi's models means, and how it is asked."""

    contract: Contract
    layout: Layout


# An action of 1 puts the goal of DROID's impedance controller 0.2 rad from the measured position,
# 15 times a second. The arm covers about a quarter of that before the next goal, so this is not 3.
_DROID_RAD_S = 0.7
_CLOSED_IS_ONE = Gripper(open=0, closed=1)
_OPEN_IS_ONE = Gripper(open=1, closed=0)

# Each chunk is as long as the part that openpi's example for that robot executes before it asks
# again. Every published model of the family gives at least that many steps.
OPENPI_PRESETS = {
    "droid": OpenpiPreset(
        Contract(
            cameras=(Camera(name="scene"), Camera(name="wrist")),
            state_gripper=_CLOSED_IS_ONE,
            frame_period_ns=66_666_667,
            action=Action(
                space="joint_velocity",
                scale=_DROID_RAD_S,
                clip=1.0,
                gripper=_CLOSED_IS_ONE,
                binary_gripper=True,
                chunk_length=8,
            ),
            mode="synchronous",
        ),
        Layout(
            {
                "scene": ("observation/exterior_image_1_left",),
                "wrist": ("observation/wrist_image_left",),
            },
            {"observation/joint_position": 7, "observation/gripper_position": 1},
        ),
    ),
    "libero": OpenpiPreset(
        libero_contract(Gripper(open=-1, closed=1), chunk_length=5),
        Layout(
            {"scene": ("observation/image",), "wrist": ("observation/wrist_image",)},
            {"observation/state": 8},
        ),
    ),
    "aloha": OpenpiPreset(
        Contract(
            cameras=tuple(Camera(name=name) for name in ("scene", "left_wrist", "right_wrist")),
            state_gripper=_OPEN_IS_ONE,
            frame_period_ns=20_000_000,
            frame_tolerance=2.0,  # cameras are often slower than the arms' 50 Hz
            action=Action(space="joint_absolute", chunk_length=25).with_arms(
                [((), _OPEN_IS_ONE)] * 2
            ),
            mode="synchronous",
        ),
        Layout(
            {
                "scene": ("images", "cam_high"),
                "left_wrist": ("images", "cam_left_wrist"),
                "right_wrist": ("images", "cam_right_wrist"),
            },
            {"state": 14},
            channels_first=True,
        ),
    ),
}


def letterboxed(image: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """Return the image centred on a black square of 224 pixels, rounded as openpi rounds."""
    height, width = image.shape[:2]
    if height == width == _SIDE:
        return image
    shrink = max(height, width) / _SIDE
    height, width = max(int(height / shrink), 1), max(int(width / shrink), 1)
    top, left = (_SIDE - height) // 2, (_SIDE - width) // 2
    square = np.zeros((_SIDE, _SIDE, 3), np.uint8)
    small = Image.fromarray(image).resize((width, height), Image.Resampling.BILINEAR)
    square[top : top + height, left : left + width] = np.asarray(small)
    return square
