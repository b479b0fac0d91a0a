"""The click of the `press` task's button."""

import mujoco

# The height of the button's top at rest.
TOP_M = 0.1
# How long the click lasts: less than a camera frame, so one force sample a frame can miss it.
CLICK_S = 0.02
# What the click adds to the force along the tool, far above the 0.3 N of noise.
CLICK_N = 12.0


class Button:
    """Clicks once, on passing `click_m`.

    The click is added to the sensor's reading and not to the physics, so that it can show in no
    joint and no pixel. The button feels the same after it as before.
    """

    def __init__(self, data: mujoco.MjData, click_m: float) -> None:
        self.click_m = click_m
        self._data = data
        self._position = data.joint("button").qpos
        self._clicked_s: float | None = None

    @property
    def depth_m(self) -> float:
        return float(self._position[0])

    @property
    def clicked(self) -> bool:
        return self._clicked_s is not None

    @property
    def extra_force_n(self) -> float:
        if self._clicked_s is None or self._data.time - self._clicked_s > CLICK_S - 1e-6:
            return 0.0
        return CLICK_N

    def update(self) -> None:
        """Call after each step of the physics."""
        if self._clicked_s is None and self.depth_m >= self.click_m:
            self._clicked_s = float(self._data.time)
