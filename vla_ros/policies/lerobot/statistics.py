"""A processor's saved statistics. LeRobot passes a feature that has none through unchanged."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError
from safetensors.numpy import load_file

from vla_ros.errors import CheckpointError
from vla_ros.policies.lerobot.documents import Step, StepConfig

Array = NDArray[np.float64]

# The two statistics that each of LeRobot's normalisation modes uses.
_STATISTICS_OF_MODE = {
    "MIN_MAX": ("min", "max"),
    "QUANTILES": ("q01", "q99"),
    "QUANTILE10": ("q10", "q90"),
    "MEAN_STD": ("mean", "std"),
}


class Normalisation:
    """The statistics of one normalising processor step. With no `step`, there are none."""

    def __init__(self, folder: Path, step: Step | None) -> None:
        self._folder, self._step = folder, step
        self._values: dict[str, dict[str, Array]] = {}
        if step is None or not step.state_file:
            return
        try:
            tensors = load_file(folder / step.state_file)
        except (OSError, TypeError, SafetensorError) as error:
            raise CheckpointError(
                f"Cannot read the statistics {folder / step.state_file}: {error}. Copy the "
                "checkpoint again."
            ) from error
        for name, tensor in tensors.items():
            key, _, figure = name.rpartition(".")
            self._values.setdefault(key, {})[figure] = tensor.astype(np.float64).ravel()

    @property
    def keys(self) -> set[str]:
        return set(self._values)

    def get(self, key: str, figure: str, width: int | None = None) -> Array | None:
        """Return a statistic such as "mean", or None if it is absent, not finite or mis-sized."""
        values = self._values.get(key, {}).get(figure)
        if values is None or width not in (None, len(values)) or not np.isfinite(values).all():
            return None
        return values

    def width(self, key: str) -> int | None:
        figures = (self.get(key, first) for first, _ in _STATISTICS_OF_MODE.values())
        return next((len(values) for values in figures if values is not None), None)

    def span(self, key: str, width: int) -> Array | None:
        """Return (2, width): low and high values that the training data reached."""
        for mode, figures in _STATISTICS_OF_MODE.items():
            first, second = (self.get(key, figure, width) for figure in figures)
            if first is not None and second is not None:
                spread = [first - second / 2, first + second / 2]
                return np.array(spread if mode == "MEAN_STD" else [first, second])
        return None

    def check(self, key: str, kind: str, width: int, declared: dict[str, str]) -> None:
        """Refuse a feature that is meant to be normalised and would not be, or not properly."""
        config = self._step.config if self._step else StepConfig()
        mode = config.norm_map.get(kind) or declared.get(kind, "IDENTITY")
        if config.normalize_min_max and kind in ("STATE", "ACTION"):
            mode = "MIN_MAX"
        only = config.normalize_observation_keys
        if mode not in _STATISTICS_OF_MODE or (
            kind != "ACTION" and only is not None and key not in only
        ):
            return
        applied = config.normalize_min_max or (
            kind in config.norm_map and (kind == "ACTION" or key in config.features)
        )
        for figure in _STATISTICS_OF_MODE[mode]:
            values = self._values.get(key, {}).get(figure)
            if values is None or not applied:
                raise CheckpointError(
                    f"{self._folder} normalises {key} by {mode}, but its processors have no "
                    f"'{figure}' for it, and the model would work on raw values. A base model "
                    "has no statistics for your robot: fine-tune it first."
                )
            if self.get(key, figure, width) is None:
                found = f"{len(values)} values" if len(values) != width else "NaN or infinity"
                raise CheckpointError(
                    f"The '{figure}' of {key} in {self._folder} has {found}; expected {width} "
                    "finite values. Mend the dataset's meta/stats.json and train again."
                )
