"""Normalisation statistics, kept for each episode so that any set of them needs no rereading."""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from vla_ros.contract import FORCE, Contract, Statistics
from vla_ros.training.loader.episode import Episode

Moments = Mapping[str, NDArray[np.float64]]
"""For each quantity, (3, width): the count, mean and variance of each column."""

# A column that hardly varies in training must not have its noise scaled up to a signal.
_MIN_JOINT_SCALE = 0.01  # radians or metres
_MIN_FORCE_SCALE = 0.5  # N or N m
# Another sensor's units are unknown, so its floor is this share of its largest deviation.
_MIN_SENSOR_SHARE = 0.01


def moments_of(episode: Episode, contract: Contract) -> Moments:
    """Return the moments of an episode's steps: the newest state and sensors, and the actions."""
    steps = episode.valid[:, 0]
    quantities = {"state": episode.state[steps, -1]}
    for sensor in contract.all_sensors:
        summaries = episode.sensors[sensor.name][steps, -1]
        quantities[sensor.key] = summaries.reshape(len(summaries), -1)
    quantities["action"] = episode.actions[steps][episode.valid[steps]]
    moments = {}
    for name, values in quantities.items():
        rounded = values.astype(np.float32).astype(np.float64)
        counts = np.full(rounded.shape[1], len(rounded))
        moments[name] = np.array([counts, rounded.mean(axis=0), rounded.var(axis=0)])
    return moments


def pooled(episodes: Sequence[Moments], contract: Contract) -> dict[str, Statistics]:
    """Combine episodes' moments into a contract's statistics. With no force, its entry is empty."""
    statistics = {
        "state": _pool(episodes, "state", _MIN_JOINT_SCALE),
        FORCE: Statistics(mean=(), scale=()),
        "action": _pool(episodes, "action", _MIN_JOINT_SCALE),
    }
    for sensor in contract.all_sensors:
        min_scale = _MIN_FORCE_SCALE if sensor.tared else None
        statistics[sensor.key] = _pool(episodes, sensor.key, min_scale)
    return statistics


def _pool(episodes: Sequence[Moments], key: str, min_scale: float | None) -> Statistics:
    counts, means, variances = np.stack([moments[key] for moments in episodes], axis=1)
    shares = counts / counts.sum(axis=0)
    mean = (shares * means).sum(axis=0)
    deviation = np.sqrt((shares * (variances + (means - mean) ** 2)).sum(axis=0))
    if min_scale is None:
        # Below float32's resolution, a deviation is only the rounding of a constant.
        varies = deviation.max() > np.finfo(np.float32).eps * np.abs(mean).max()
        min_scale = _MIN_SENSOR_SHARE * deviation.max() if varies else 1.0
    return Statistics(mean=mean.tolist(), scale=np.maximum(deviation, min_scale).tolist())
