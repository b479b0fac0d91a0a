"""The box that the tool stays in, and the floor that the whole forearm stays above."""

import numpy as np

from vla_ros.arrays import Array, interpolated
from vla_ros.config.arm import Arm
from vla_ros.kinematics.chain import Chain

# Joints brake at their own rates, so braking strays from the path. Plans leave it this room.
_FOLLOWING_MARGIN_M = 0.004
# What a stop must still leave, for the path between two checked points.
_BRAKING_MARGIN_M = 0.001
# A straight move in joint space is a curve for the tool, so it is checked at so many points.
_DENSE_POINTS = 100
# Rounding: an arm that stands beyond a bound does not count as going further out by this.
_NOISE_M = 1e-5


class Workspace:
    """Each check names the bound that is crossed furthest, or returns None."""

    def __init__(self, arm: Arm, urdf: str) -> None:
        self._chain = Chain(urdf, arm, arm.joints)
        self._low = np.array(arm.workspace_min_m or (-np.inf,) * 3)
        self._high = np.array(arm.workspace_max_m or (np.inf,) * 3)
        self._floor_m = -np.inf if arm.floor_m is None else arm.floor_m
        self._faces = [
            f"{arm.tool_link} past arm.workspace_{end}_m ({axis} = {bound:g})"
            for end, bounds in (("min", self._low), ("max", self._high))
            for axis, bound in zip("xyz", bounds, strict=True)
        ]
        # An arm that yields may be this far from its command. What is below pushes it inwards.
        self._yield_m = arm.yield_room_m * np.array([1, 1, 0, 1, 1, 1, 0])
        self._faces.append(f"the arm below arm.floor_m ({self._floor_m:g})")

    def outside(self, position: Array) -> str | None:
        """Say which bound a position is past, if any."""
        return self._worst(self._depths(position[None])[0])

    def left_by(self, path: Array, margin_m: float = _FOLLOWING_MARGIN_M) -> str | None:
        """Say which bound `path`, (points, joints), crosses. From beyond one, it may come back."""
        depths = self._depths(path) + self._yield_m
        if depths.max() <= -margin_m:  # the usual case, which every stop waits for
            return None
        start = np.minimum(depths[0] + _NOISE_M, np.where(depths[0] > 0, np.inf, 0))
        return self._worst(depths.max(axis=0) - np.maximum(start, -margin_m))

    def left_between(self, path: Array) -> str | None:
        """The same, for points that lie far apart."""
        places = np.linspace(0, len(path) - 1, max(len(path), _DENSE_POINTS))
        return self.left_by(interpolated(places.tolist(), range(len(path)), path))

    def left_by_braking(self, path: Array) -> str | None:
        """The same, for a stop, which may use most of the margin."""
        return self.left_by(path, _BRAKING_MARGIN_M)

    def _depths(self, path: Array) -> Array:
        """Return (points, faces): how far each point is past each bound, negative inside."""
        origins = self._chain.origins(path)
        tool, lowest = origins[:, -1], origins[:, :, 2:].min(axis=1)
        return np.concatenate([self._low - tool, tool - self._high, self._floor_m - lowest], axis=1)

    def _worst(self, depths: Array) -> str | None:
        return self._faces[int(depths.argmax())] if depths.max() > 0 else None
