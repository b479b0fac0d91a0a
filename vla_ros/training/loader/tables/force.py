"""A table's force columns as the windows of a contract."""

import logging
from collections.abc import Callable, Mapping
from functools import cache

import numpy as np

from vla_ros.config import Config, Sampling, Stream
from vla_ros.contract import Contract, Force
from vla_ros.errors import ConfigError, InputError
from vla_ros.recordings.datasets import Table
from vla_ros.recordings.datasets.table import Values
from vla_ros.timeline.force import ForceHistory, summarise
from vla_ros.timeline.slots import nearest

_log = logging.getLogger(__name__)
_DAY_NS = 86_400_000_000_000


def with_stored_sign(contract: Contract, table: Table, config: Config | None) -> Contract:
    """Say in the contract which sign the table's force has, since its rows are never negated.

    An export states it. Any other table is taken to hold what the robot's driver published.
    """
    stated = table.contract and table.contract.force and table.contract.force.acts_on
    if not contract.force or stated or (config and config.force and config.force.acts_on_robot):
        return contract
    force = contract.force.model_copy(update={"acts_on": None})
    return contract.model_copy(update={"force": force})


def with_exported_window(contract: Contract, table: Table, sampling: Sampling) -> Contract:
    """An export has only summaries, so the contract must ask for the window that they are of."""
    if not contract.force or not table.force_features:
        return contract
    stored = table.contract if table.contract and table.contract.force else None
    lacking = [name for name in contract.force.features if name not in table.force_features]
    if lacking or (stored is None and contract.force.features != ("last",)):
        raise ConfigError(
            f"{table.path} has summaries of force, but lacks "
            f"{repr(lacking[0]) if lacking else 'the meta/contract.json that gives their window'}. "
            "Give force='last' or force='none'."
        )
    if stored is None or contract.force.features == ("last",):
        return contract
    window_ns = stored.force_window_ns
    if window_ns == contract.force_window_ns:
        return contract
    again = "Export the bags again with sampling.force_window_s, or train on them."
    if sampling.force_window_s:
        raise ConfigError(
            f"sampling.force_window_s is {sampling.force_window_s:g}, but {table.path} has "
            f"windows of {window_ns / 1e9:g} s. {again}"
        )
    if window_ns < max(contract.history_skip, contract.decision_skip) * contract.frame_period_ns:
        _log.warning(
            "%s has force windows of %g s, which leave gaps at these skips. %s",
            *(table.path, window_ns / 1e9, again),
        )
    force = Force(acts_on=contract.force.acts_on, window_ns=window_ns)
    return contract.model_copy(update={"force": force})


def window_reader(
    force: Values, stamps_ns: list[int], row_ns: int, table: Table, contract: Contract
) -> Callable[[int], Values]:
    """Return a function from a slot's aim to its (features, 6), which may raise InputError."""
    assert contract.force
    features = contract.force.features
    if table.force_features:
        chosen = force[:, [table.force_features.index(name) for name in features]]
        return _of_summaries(dict(zip(stamps_ns, chosen, strict=True)), contract)

    stream = Stream(topic="force", stale_s=min(max(0.25, row_ns / 1e9), 60))
    history, count = ForceHistory("force", stream, _DAY_NS), force.shape[1]
    for stamp_ns, samples in zip(stamps_ns, force, strict=True):
        for number, wrench in enumerate(samples.tolist(), start=1):
            time_ns = stamp_ns - row_ns * (count - number) // count
            history.add_wrench(time_ns, tuple(wrench), time_ns)
    tare = history.tare_before(stamps_ns[0])

    @cache
    def window_at(aim_ns: int) -> Values:
        window = history.window(aim_ns, contract.force_window_ns)
        return summarise(window, tare, features).astype(np.float64)

    return window_at


def _of_summaries(rows: Mapping[int, Values], contract: Contract) -> Callable[[int], Values]:
    stamps_ns = list(rows)

    def window_at(aim_ns: int) -> Values:
        if (row := nearest(stamps_ns, aim_ns, contract.frame_tolerance_ns)) is None:
            raise InputError("no row is near the aim")
        return rows[stamps_ns[row]]

    return window_at
