"""What differs between episodes: blocks, props, start pose, light and the sensor's bias."""

from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np
from numpy.typing import ArrayLike, NDArray

from vla_ros.errors import ConfigError, suggest

COLORS = {
    "red": (0.85, 0.10, 0.10),
    "green": (0.10, 0.65, 0.15),
    "blue": (0.10, 0.25, 0.90),
    "yellow": (0.92, 0.85, 0.10),
    "orange": (0.95, 0.45, 0.05),
    "purple": (0.55, 0.12, 0.75),
}
BLOCKS = 3
BLOCK_HALF_SIDE_M = 0.02
TARGETS = ("plate", "tray")
# The lowest and highest (x, y) at which things are put on the table.
_AREA_M = ((0.36, -0.17), (0.60, 0.17))
# The same for `place`, which must also fit the plate and the tray.
_CROWDED_AREA_M = ((0.34, -0.21), (0.62, 0.21))
# The radius that a block keeps free around its centre.
_BLOCK_ROOM_M = 0.05
# The same for a prop: the plate, the tray or the button.
_PROP_ROOM_M = 0.075
# How many such props each task has.
_PROPS = {"pick": 0, "place": len(TARGETS), "press": 1}
# The radius that the panel of `wipe` keeps free, and the area in which its middle lies.
_PANEL_ROOM_M = 0.125
_PANEL_AREA_M = ((0.42, -0.08), (0.54, 0.08))
# The ranges of its height in m, and of its slope along the stain in rad.
_PANEL_HEIGHT_M = (0.05, 0.08)
_PANEL_SLOPE_RAD = (-0.07, 0.07)
# The range of depths at which the button clicks in an evaluation.
_CLICK_M = (0.005, 0.045)
# Demonstrations go deeper. Otherwise a policy would let go near the deepest click that it knows,
# sure that one is about to come.
_DEMONSTRATED_CLICK_M = (0.005, 0.06)
# The tool starts near this point, above the middle of the table.
_HOME_M = (0.46, 0.0, 0.24)

Vector = NDArray[np.float64]


@dataclass(frozen=True, eq=False)
class Scene:
    """One episode's starting point. The target is block 0.

    Attributes:
        colors: The name of each block's colour.
        blocks: (3, 3): x and y in metres, and yaw in radians.
        tool_m: Where the point between the fingertips starts.
        grip: How far the gripper starts closed, from 0 to 1.
        light: RGB gain of the lamp; `towards_light` is its direction.
        camera_shift_m: Displacement of the scene camera from its mount.
        force_bias: The wrench sensor's offset, in N and N m.
        props: (n, 2): x and y of the plate and the tray, or of the button or the panel.
        target: In `place`, which of the two the block is to go to.
        click_m: In `press`, the depth at which the button clicks.
        panel_height_m: In `wipe`, the height of the panel's middle.
        panel_slope_rad: In `wipe`, how it rises along y.
    """

    colors: tuple[str, ...]
    blocks: Vector
    tool_m: Vector
    grip: float
    light: Vector
    towards_light: Vector
    table_rgb: Vector
    camera_shift_m: Vector
    force_bias: Vector
    noise_seed: int
    task: str
    props: Vector
    target: str = ""
    click_m: float = 0.0
    panel_height_m: float = 0.0
    panel_slope_rad: float = 0.0


def evaluation_scene(
    seed: int,
    episode: int,
    color: str = "",
    light: float = 1.0,
    task: str = "pick",
    target: str = "",
) -> Scene:
    """Return a layout from a random stream that demonstrations never draw from.

    Args:
        seed: With `episode`, it decides the layout.
        episode: The episode's number.
        color: The target block's. By default, a random one.
        light: A factor on the lamp's brightness.
        task: `pick`, `place`, `press` or `wipe`.
        target: In `place`, `plate` or `tray`. By default, a random one.
    """
    scene = _plain_scene(np.random.default_rng([1, seed, episode]), task, color)
    return replace(scene, light=scene.light * light, target=target or scene.target)


def demonstration_scene(rng: np.random.Generator, task: str, color: str = "") -> Scene:
    """Return a layout with its look varied, and sometimes with the arm as after a failed try."""
    scene = _plain_scene(rng, task, color)
    if task == "press":
        scene = replace(scene, click_m=rng.uniform(*_DEMONSTRATED_CLICK_M))
    elif task != "wipe" and rng.random() < 0.25:
        near = scene.blocks[0 if rng.random() < 0.7 else 1, :2] + rng.normal(0, 0.025, 2)
        tool_m = np.array([*near, rng.uniform(0.06, 0.2)])
        scene = replace(scene, tool_m=tool_m, grip=float(rng.random() < 0.5))
    return replace(
        scene,
        light=rng.uniform(0.6, 1.25) * rng.uniform(0.9, 1.1, 3),
        towards_light=scene.towards_light + rng.uniform(-0.5, 0.5, 3),
        table_rgb=scene.table_rgb * rng.uniform(0.7, 1.2) + rng.uniform(-0.05, 0.05, 3),
        camera_shift_m=rng.uniform(-0.02, 0.02, 3),
    )


def _plain_scene(rng: np.random.Generator, task: str, target_color: str) -> Scene:
    if target_color and target_color not in COLORS:
        raise ConfigError(f"There is no {target_color} block. {suggest(target_color, COLORS)}")
    colors = sorted(rng.permutation(list(COLORS)).tolist(), key=lambda name: name != target_color)
    places = _places(rng, task)
    yaw = np.pi if task == "place" else 0.25
    return Scene(
        colors=tuple(colors[:BLOCKS]),
        blocks=np.column_stack([places[:BLOCKS], rng.uniform(-yaw, yaw, BLOCKS)]),
        tool_m=_HOME_M + rng.uniform(-0.03, 0.03, 3),
        grip=float(task in ("press", "wipe")),
        light=np.ones(3),
        towards_light=np.array([0.5, -0.3, 1.0]),
        table_rgb=np.array([0.60, 0.57, 0.52]),
        camera_shift_m=np.zeros(3),
        force_bias=rng.normal(0, [4, 4, 4, 0.2, 0.2, 0.2]),
        noise_seed=int(rng.integers(2**32)),
        task=task,
        props=places[BLOCKS:],
        target=str(rng.choice(TARGETS)) if task == "place" else "",
        click_m=rng.uniform(*_CLICK_M) if task == "press" else 0.0,
        panel_height_m=rng.uniform(*_PANEL_HEIGHT_M) if task == "wipe" else 0.0,
        panel_slope_rad=rng.uniform(*_PANEL_SLOPE_RAD) if task == "wipe" else 0.0,
    )


def _places(rng: np.random.Generator, task: str) -> Vector:
    """Return an (x, y) in m for each block, and then for each prop."""
    rooms_m = [_BLOCK_ROOM_M] * BLOCKS
    if task != "wipe":
        area_m = _CROWDED_AREA_M if task == "place" else _AREA_M
        return _spread(rng, area_m, rooms_m + [_PROP_ROOM_M] * _PROPS[task])
    panel = rng.uniform(*_PANEL_AREA_M)
    while True:
        blocks = _spread(rng, _CROWDED_AREA_M, rooms_m)
        if np.linalg.norm(blocks - panel, axis=1).min() >= _PANEL_ROOM_M + _BLOCK_ROOM_M:
            return np.vstack([blocks, panel])


def _spread(rng: np.random.Generator, area_m: ArrayLike, rooms_m: list[float]) -> Vector:
    """Return a random (x, y) in m for each radius in `rooms_m`, with no two circles overlapping."""
    low, high = np.asarray(area_m)
    while True:
        places = rng.uniform(low, high, size=(len(rooms_m), 2))
        pairs = combinations(zip(places, rooms_m, strict=True), 2)
        if all(np.linalg.norm(a - b) >= room_a + room_b for (a, room_a), (b, room_b) in pairs):
            return np.asarray(places)
