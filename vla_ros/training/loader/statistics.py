"""Normalisation statistics, kept for each episode so that any set of them needs no rereading."""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from vla_ros.contract import FORCE, Contract, Statistics
from vla_ros.training.loader.episode import Episode

Moments = Mapping[str, NDArray[np.float64]]
"""For each quantity, (3, width): the count, mean and variance of each column."""

# A column that hardly varies in training must not have its noise scaled up to a signal.
_LEAST_JOINT_SCALE = 0.01  # radians or metres
_LEAST_FORCE_SCALE = 0.5  # N or N m
# Another sensor's units are unknown, so its floor is this share of its largest deviation.
_LEAST_SENSOR_SHARE = 0.01


def moments_of(episode: Episode, contract: Contract) -> Moments:
    """Over its steps: the newest slot's state and sensors, and the valid actions."""
    steps = episode.valid[:, 0]
    quantities = {"state": episode.state[steps, -1]}
    for sensor in contract.all_sensors:
        summaries = episode.sensors[sensor.name][steps, -1]
        quantities[sensor.key] = summaries.reshape(len(summaries), -1)
    quantities["action"] = episode.actions[steps][episode.valid[steps]]
    moments = {}
    for name, values in quantities.items():
        served = values.astype(np.float32).astype(np.float64)
        counts = np.full(served.shape[1], len(served))
        moments[name] = np.array([counts, served.mean(axis=0), served.var(axis=0)])
    return moments


def pooled(episodes: Sequence[Moments], contract: Contract) -> dict[str, Statistics]:
    """Return a contract's statistics. Those of `force` are empty if it has none."""
    statistics = {
        "state": _pool(episodes, "state", _LEAST_JOINT_SCALE),
        FORCE: Statistics(mean=(), scale=()),
        "action": _pool(episodes, "action", _LEAST_JOINT_SCALE),
    }
    for sensor in contract.all_sensors:
        least_scale = _LEAST_FORCE_SCALE if sensor.tared else None
        statistics[sensor.key] = _pool(episodes, sensor.key, least_scale)
    return statistics


def _pool(episodes: Sequence[Moments], key: str, least_scale: float | None) -> Statistics:
    counts, means, variances = np.stack([moments[key] for moments in episodes], axis=1)
    shares = counts / counts.sum(axis=0)
    mean = (shares * means).sum(axis=0)
    deviation = np.sqrt((shares * (variances + (means - mean) ** 2)).sum(axis=0))
    if least_scale is None:
        # Below float32's resolution, a deviation is only the rounding of a constant.
        varies = deviation.max() > np.finfo(np.float32).eps * np.abs(mean).max()
        least_scale = _LEAST_SENSOR_SHARE * deviation.max() if varies else 1.0
    return Statistics(mean=mean.tolist(), scale=np.maximum(deviation, least_scale).tolist())
