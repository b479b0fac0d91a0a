"""Where our commands have left an arm, and so where its next motion starts."""

import numpy as np

from vla_ros.arrays import Array
from vla_ros.config.arm import Arm
from vla_ros.motion.controller.output import Output
from vla_ros.motion.sensors import ArmSensors
from vla_ros.motion.slow_paths import Trail
from vla_ros.motion.stalls import SAG_SHARE
from vla_ros.motion.yielding import Yielding

# Above encoder noise: an arm that has moved this far is no longer held by our last command.
_OFF_COMMAND_RAD = 0.003
# Someone has jogged the arm, so the recorded path no longer leads out of a contact.
_JOGGED_RAD = 0.02


class RestingPlace:
    """Notices whether something else has moved the arm since our last command.

    Attributes:
        max_sag: For each joint, how far from its command a free arm may rest, (joints,).
        trail: The path by which the arm came.
        yielding: How far a contact has pushed it aside. That is nobody's move.
    """

    def __init__(self, arm: Arm, sensors: ArmSensors, horizon_s: float) -> None:
        self._max_error = np.array(arm.limit("max_tracking_error"))
        self.max_sag: Array = SAG_SHARE * self._max_error
        self.trail = Trail(arm, horizon_s)
        self.yielding = Yielding(arm)
        self._sensors = sensors
        self._settling = False
        self._left_at: Array | None = None

    def note(self, commanding: bool, retracing: bool) -> None:
        """Look at the measured position, which must be usable.

        Args:
            commanding: Whether a plan of ours is still running.
            retracing: Whether that plan goes back along the trail.
        """
        position = self._unyielded
        if commanding or self._settling:
            self._settling, self._left_at = commanding or self._sensors.moving, position
            if not retracing:
                self.trail.extend(self._sensors.position)
        elif self._left_at is not None and np.abs(position - self._left_at).max() > _JOGGED_RAD:
            self.trail.clear()

    def forget(self) -> None:
        self._left_at, self._settling = None, False
        self.trail.clear()

    def origin(self, output: Output, commanded: Array) -> Array:
        """Return where the next motion starts, (joints,).

        The controller's own word is best. Without it, an arm that sags is still held by our last
        command, and would jump to any other. One that others have moved starts where it is.
        """
        if not output.finished:
            return commanded
        if (held := output.held_position) is not None:
            return held
        position = self._unyielded
        if not self.left_alone(commanded):
            return position
        away = np.abs(commanded - position)
        if output.uncertain:
            return commanded if output.blends and (away < self.max_sag).all() else position
        blocked = (away > self._max_error).any()
        return position if blocked and output.blends else commanded

    def left_alone(self, commanded: Array) -> bool:
        """Whether the arm is where our last command left it, or has only come nearer to that."""
        if self._left_at is None:
            return False
        low, high = np.sort([self._left_at, commanded], axis=0)
        position = self._unyielded
        inside = (low - _OFF_COMMAND_RAD <= position) & (position <= high + _OFF_COMMAND_RAD)
        return bool(inside.all())

    @property
    def _unyielded(self) -> Array:
        """Where the arm would be if nothing pushed it, which is what a command must match."""
        return self._sensors.position - self.yielding.offset
