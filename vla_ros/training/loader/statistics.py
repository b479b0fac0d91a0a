"""Normalisation statistics, kept for each episode so that any set of them needs no rereading."""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from vla_ros.contract import Statistics
from vla_ros.training.loader.episode import Episode

Moments = Mapping[str, NDArray[np.float64]]
"""For each quantity, (3, width): the count, mean and variance of each column."""

_LEAST_SCALES = {"state": 0.01, "force": 0.5, "action": 0.01}


def moments_of(episode: Episode) -> Moments:
    """Over its steps: the newest slot's state and force, and the valid actions."""
    steps = episode.valid[:, 0]
    force = episode.force[steps, -1]
    quantities = {
        "state": episode.state[steps, -1],
        "force": force.reshape(len(force), force.shape[1] * 6),
        "action": episode.actions[steps][episode.valid[steps]],
    }
    moments = {}
    for name, values in quantities.items():
        served = values.astype(np.float32).astype(np.float64)
        counts = np.full(served.shape[1], len(served))
        moments[name] = np.array([counts, served.mean(axis=0), served.var(axis=0)])
    return moments


def pooled(episodes: Sequence[Moments]) -> dict[str, Statistics]:
    statistics = {}
    for name, least_scale in _LEAST_SCALES.items():
        counts, means, variances = np.stack([moments[name] for moments in episodes], axis=1)
        shares = counts / counts.sum(axis=0)
        mean = (shares * means).sum(axis=0)
        deviation = np.sqrt((shares * (variances + (means - mean) ** 2)).sum(axis=0))
        scale = np.maximum(deviation, least_scale)
        statistics[name] = Statistics(mean=mean.tolist(), scale=scale.tolist())
    return statistics
