"""Between the model's numbers and a dataset's: tokens, and the statistics that scale them."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vla_ros.errors import CheckpointError, ConfigError

Array = NDArray[np.float64]

# The last 256 of Llama's 32000 tokens. The rows above them in the checkpoint are padding.
ACTION_TOKENS = range(31744, 32000)
# 256 bin edges have 255 centres between them, so the lowest two ids mean the same.
_CENTRES = 255
_BOUND_KEYS = {"quantile": ("q01", "q99"), "minmax": ("min", "max")}


def token_values(tokens: NDArray[np.int64]) -> Array:
    """Return each token's value in (-1, 1). Higher ids mean lower values."""
    stray = tokens[(tokens < ACTION_TOKENS.start) | (tokens >= ACTION_TOKENS.stop)]
    if stray.size:
        raise CheckpointError(
            f"the model gave the token {stray[0]}, which is no action "
            f"({ACTION_TOKENS.start} to {ACTION_TOKENS.stop - 1} are)"
        )
    bins = np.minimum(ACTION_TOKENS.stop - 1 - tokens, _CENTRES - 1)
    return np.asarray((2 * bins + 1) / _CENTRES - 1)


def choose_key(statistics: dict[str, Any], given: str, preferred: str) -> str:
    """Return the name of the dataset whose statistics apply, or raise ConfigError if in doubt.

    Args:
        statistics: The checkpoint's, by dataset.
        given: The option `unnorm_key`, or empty.
        preferred: The preset's dataset, used if none is given.
    """
    for key in (given, f"{given}_no_noops") if given else (preferred,):
        if key in statistics:
            return key
    if not given and len(statistics) == 1:
        return next(iter(statistics))
    fault = (
        f"no statistics for '{given}'" if given else f"statistics for {len(statistics)} datasets"
    )
    raise ConfigError(
        f"The checkpoint has {fault}. Set the option unnorm_key to one of: "
        f"{', '.join(sorted(statistics))}."
    )


@dataclass(frozen=True, eq=False)
class Bounds:
    """Maps [-1, 1] to [low, high], in the dimensions where `scaled` is true."""

    low: Array
    high: Array
    scaled: NDArray[np.bool_]

    @classmethod
    def read(cls, statistics: dict[str, Any], key: str, part: str, kind: str) -> "Bounds":
        """Read bounds from a checkpoint's statistics.

        Args:
            statistics: The checkpoint's, by dataset.
            key: The dataset.
            part: `action` or `proprio`.
            kind: `quantile` or `minmax`.
        """
        try:
            entry = statistics[key][part]
            low, high = np.array([entry[name] for name in _BOUND_KEYS[kind]], dtype=np.float64)
            scaled = np.array(entry.get("mask", [True] * len(low)), dtype=bool).reshape(low.shape)
        except (KeyError, TypeError, ValueError) as error:
            raise CheckpointError(
                f"The statistics of '{key}' have no usable {kind} bounds for '{part}': {error!r}."
            ) from error
        if not np.isfinite([low, high]).all():
            raise CheckpointError(f"The '{part}' statistics of '{key}' are not finite.")
        return cls(low, high, scaled)

    def unnormalise(self, values: Array) -> Array:
        return np.where(self.scaled, self.low + (values + 1) * (self.high - self.low) / 2, values)

    def normalise(self, values: Array) -> Array:
        unit = 2 * (values - self.low) / (self.high - self.low + 1e-8) - 1
        return np.clip(np.where(self.scaled, unit, values), -1, 1)
