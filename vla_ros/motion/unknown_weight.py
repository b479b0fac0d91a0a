"""Keeps a weight that nobody has stated from hiding a contact.

A tool that tilts changes its sensor's reading by its weight times the chord of the tilt: the
distance between gravity's two directions, from 0 to 2. A contact that acts the other way would
reach the limit that much later. Readings here are less their zero, and less any weight that is
known. Each pair is a force in N and a torque in N m.
"""

import numpy as np

from vla_ros.arrays import Array

# The heaviest tool that is reckoned with: 10 kg, with its centre 0.15 m from the sensor.
_HEAVIEST = np.array([100.0, 15.0])
# Of a limit: a change of the reading that a dead band or a late sample may hide.
_HIDDEN_SHARE = 0.025
# Beyond this many possible zeros, every other one is dropped.
_MAX_KEPT = 256


def sizes(wrenches: Array) -> Array:
    """Return (..., 2): the magnitudes of the force and the torque of `wrenches`, (..., 6)."""
    return np.asarray(np.sqrt((wrenches * wrenches).reshape(*wrenches.shape[:-1], 2, 3).sum(-1)))


class WeightBound:
    """The most that the tool can weigh, given how little the reading has changed as it tilted."""

    def __init__(self, limits: Array) -> None:
        self._hidden = _HIDDEN_SHARE * limits
        self.forget()

    def forget(self) -> None:
        """The tool may be another one."""
        self._weight = _HEAVIEST
        self.on_tare()

    def on_tare(self) -> None:
        self._lowest = self._highest = np.zeros(6)
        self._last_chord = 0.0

    def add(self, reading: Array, chord: float) -> None:
        """Take in a reading, (6,), and the chord of the tilt since the tare."""
        self._lowest = np.minimum(self._lowest, reading)
        self._highest = np.maximum(self._highest, reading)
        # The reading is older than the tilt, so only the tilt before that counts as seen.
        seen, self._last_chord = min(chord, self._last_chord), chord
        if seen > 0:
            change = sizes(self._highest - self._lowest) + self._hidden
            self._weight = np.minimum(self._weight, change / seen)

    def margins(self, chord: float) -> Array:
        """Return (2,): by how much the weight can have changed the reading over this tilt."""
        return np.asarray(self._weight * chord)


class PossibleZeros:
    """Readings since the tare that came no faster than the tool turned, and so may be its weight.

    It needs neither the direction of gravity nor, if the joints' travel stands in for the tool's
    turning, a URDF.
    """

    def __init__(self, limits: Array) -> None:
        self._limits = limits
        self.on_tare()

    def on_tare(self) -> None:
        self._weight = np.zeros(6)
        self._kept = np.zeros((1, 6))

    @property
    def has_any(self) -> bool:
        """Whether there is a zero apart from the tare."""
        return len(self._kept) > 1

    def add(self, reading: Array, step_rad: float, turned_rad: float) -> None:
        """Take in a reading, (6,), and how far the tool has turned since the last and the tare."""
        step = _no_larger(reading - self._weight, _HEAVIEST * step_rad)
        self._weight = _no_larger(self._weight + step, _HEAVIEST * turned_rad)
        if self._distances(self._weight).min() > _HIDDEN_SHARE:
            self._kept = np.vstack([self._kept, self._weight])
        if len(self._kept) > _MAX_KEPT:
            self._kept = self._kept[::2]

    def farthest_from(self, reading: Array) -> Array | None:
        """Return (6,): the zero that makes most of a load of `reading`, unless that is the tare."""
        farthest = int(self._distances(reading).argmax())
        return self._kept[farthest] if farthest else None

    def _distances(self, reading: Array) -> Array:
        return np.asarray((sizes(self._kept - reading) / self._limits).max(axis=1))


def _no_larger(wrench: Array, largest: Array) -> Array:
    return np.asarray(wrench * np.minimum(largest / (sizes(wrench) + 1e-12), 1).repeat(3))
