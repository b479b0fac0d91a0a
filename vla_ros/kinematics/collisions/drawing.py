"""What RViz is to show of the fence, the obstacles and the nearest pair, as plain values."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from vla_ros.arrays import Array
from vla_ros.config.arm import Arm
from vla_ros.kinematics.collisions.body import Part
from vla_ros.kinematics.collisions.pair_sets import Gap
from vla_ros.kinematics.collisions.shapes import placement

Color = tuple[float, float, float, float]

_FENCE: Color = (0.2, 0.6, 1.0, 0.15)
_OBSTACLE: Color = (1.0, 0.55, 0.1, 0.6)
_TOUCHABLE: Color = (0.6, 0.6, 0.6, 0.6)
_FAR: Color = (0.1, 0.8, 0.2, 1.0)
_NEAR: Color = (1.0, 0.1, 0.1, 1.0)
# A pair is drawn as near within so many of its margins.
_NEAR_MARGINS = 2
# Building a message of more would hold motion_node up, so a finer mesh is drawn as its box.
_MAX_TRIANGLES = 2000
_FLOOR_M = (2.0, 2.0, 0.001)
_LINE_M, _TEXT_M = 0.004, 0.03


@dataclass(frozen=True, eq=False)
class Drawing:
    """One marker. `kind` is the name of its type in visualization_msgs/Marker.

    Attributes:
        pose: (4, 4), in the first arm's base.
        points: (n, 3), in the frame of that pose.
    """

    namespace: str
    kind: Literal["CUBE", "SPHERE", "CYLINDER", "TRIANGLE_LIST", "LINE_LIST", "TEXT_VIEW_FACING"]
    pose: Array
    scale: Sequence[float]
    color: Color
    points: Array = field(default_factory=lambda: np.zeros((0, 3)))
    text: str = ""


def fence(arm: Arm, base: Array) -> Iterator[Drawing]:
    """Yield the box and the floor of an arm whose base is at the (4, 4) pose `base`."""
    if arm.workspace_min_m and arm.workspace_max_m:
        low, high = np.array(arm.workspace_min_m), np.array(arm.workspace_max_m)
        yield Drawing("fence", "CUBE", base @ placement((low + high) / 2), [*high - low], _FENCE)
    if arm.floor_m is not None:
        yield Drawing("fence", "CUBE", base @ placement((0, 0, arm.floor_m)), _FLOOR_M, _FENCE)


def obstacle(part: Part) -> Drawing:
    shape, color = part.shape, _TOUCHABLE if part.touches else _OBSTACLE
    if shape.triangles is not None and len(shape.triangles) <= _MAX_TRIANGLES:
        points = shape.triangles.reshape(-1, 3)
        return Drawing("obstacles", "TRIANGLE_LIST", shape.pose, (1, 1, 1), color, points)
    sizes_m = [*2 * (shape.half_m + shape.ball_m + [shape.disc_m, shape.disc_m, 0])]
    if shape.kind == "sphere":
        return Drawing("obstacles", "SPHERE", shape.pose, sizes_m, color)
    return Drawing("obstacles", "CYLINDER" if shape.disc_m else "CUBE", shape.pose, sizes_m, color)


def nearest_pair(gap: Gap) -> list[Drawing]:
    """Return a line between the pair's nearest points, and a label."""
    color = _NEAR if gap.distance_m < _NEAR_MARGINS * gap.margin_m else _FAR
    text = f"{gap.moving} to {gap.other}: {1000 * gap.distance_m:.0f} mm"
    above = placement(gap.ends_m.mean(axis=0) + np.array([0, 0, _TEXT_M]))
    return [
        Drawing("nearest", "LINE_LIST", np.eye(4), (_LINE_M, 0, 0), color, gap.ends_m),
        Drawing("nearest", "TEXT_VIEW_FACING", above, (0, 0, _TEXT_M), color, text=text),
    ]
