"""Between the contract's vectors and the model's: another order, and other units."""

from dataclasses import dataclass

import numpy as np

from vla_ros.policies.lerobot.statistics import Array


@dataclass(frozen=True)
class Columns:
    """Converts a state or an action between the model's columns and the contract's.

    The model's column i, times scale[i], plus offset[i], is the contract's column indices[i].
    """

    indices: tuple[int, ...]
    scale: tuple[float, ...]
    offset: tuple[float, ...]

    @classmethod
    def unchanged(cls, width: int) -> "Columns":
        return cls(tuple(range(width)), (1.0,) * width, (0.0,) * width)

    def to_model(self, values: Array) -> Array:
        """Convert (..., contract's columns) to (..., model's columns)."""
        return np.asarray((values[..., list(self.indices)] - self.offset) / self.scale)

    def from_model(self, values: Array) -> Array:
        """The inverse of `to_model`, for a model that has every column of the contract."""
        return np.asarray((values * self.scale + self.offset)[..., np.argsort(self.indices)])
