"""The stained panel of the `wipe` task."""

from math import cos, hypot, sin, tan

import mujoco

from vla_ros.sim.scene import Scene, Vector

# A spot comes off under fingers that press this hard,
CLEANING_N = 5.0
# with their middle this near to its own.
_REACH_M = 0.018
_SPOTS = 7
# How far a wiped spot is sunk into the panel, out of sight.
_SUNK_M = 0.005


class Panel:
    """Sets the panel up for a scene, and takes off the spots that are rubbed.

    Attributes:
        spots_left: Those that are still there, in order along y: each one's x and y, in m.
        pressing_n: The force along the tool, without the sensor's bias and noise.
        peak_force_n: The most that has acted on the tool, in any direction.
    """

    def __init__(self, data: mujoco.MjData, scene: Scene) -> None:
        self._data, self._scene = data, scene
        slope = scene.panel_slope_rad
        data.mocap_pos[0, 2] = scene.panel_height_m
        data.mocap_quat[0] = cos(slope / 2), sin(slope / 2), 0, 0
        x, y = scene.props[0].tolist()
        names = [f"spot_{index}" for index in range(_SPOTS)]
        self.spots_left = {n: (x, y + cos(slope) * data.model.body(n).pos[1]) for n in names}
        self.pressing_n = self.peak_force_n = 0.0

    @property
    def share_wiped(self) -> float:
        return 1 - len(self.spots_left) / _SPOTS

    def height_m(self, y_m: float) -> float:
        """Return the height of its face at this y, when nothing presses on it."""
        scene = self._scene
        return scene.panel_height_m + tan(scene.panel_slope_rad) * (y_m - float(scene.props[0, 1]))

    def update(self, tool_m: Vector, force: Vector) -> None:
        """Call after each step of the physics, with what acts on the tool, (3,) in its frame."""
        self.pressing_n = -float(force[2])
        self.peak_force_n = max(self.peak_force_n, hypot(*force))
        if self.pressing_n < CLEANING_N or not self._data.joint("panel").qpos[0] > 1e-4:
            return
        for name, (x, y) in list(self.spots_left.items()):
            if hypot(tool_m[0] - x, tool_m[1] - y) < _REACH_M:
                self._data.joint(name).qpos[0] = _SUNK_M
                del self.spots_left[name]
