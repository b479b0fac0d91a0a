"""A table's force and other sensors as the windows of a contract."""

import logging
from collections.abc import Callable, Mapping
from functools import cache

import numpy as np

from vla_ros.config import Config, Sampling, Stream
from vla_ros.contract import FORCE, FORCE_AXES, Contract, Sensor
from vla_ros.errors import ConfigError, InputError
from vla_ros.recordings.datasets import Table
from vla_ros.recordings.datasets.table import Values
from vla_ros.timeline.force import ForceHistory
from vla_ros.timeline.slots import nearest
from vla_ros.timeline.windows import summarise
from vla_ros.training.loader.settings import Settings

_log = logging.getLogger(__name__)
# How much force history to keep: long enough that none of an episode is dropped.
_DAY_NS = 86_400_000_000_000


def with_table_sensors(
    contract: Contract, table: Table, config: Config | None, settings: Settings
) -> Contract:
    """Return the contract with the table's sensors. With a config, only those of its robot."""
    stored: dict[str, tuple[tuple[str, ...], bool]]
    stored = {FORCE: (FORCE_AXES, True)} if table.has_force else {}
    stored |= {sensor.name: (sensor.columns, sensor.tared) for sensor in table.sensors}
    if config is None:
        names = settings.chosen_sensors(stored, [n for n, (_, tared) in stored.items() if tared])
    else:
        names = settings.chosen_sensors(config.all_sensors, config.force_sensors)
        if lacking := [name for name in names if name not in (FORCE, *stored)]:
            if settings.sensors:
                raise ConfigError(f"{table.path} has no sensor '{lacking[0]}'. Leave it out.")
            _log.warning("%s lacks the config's %s, left out.", table.path, ", ".join(lacking))
    sampling, sensors = settings.sampling(config), []
    for name in (name for name in names if name in stored):
        sensor = settings.contract_sensor(name, *stored[name], sampling)
        sensor = _with_stored_sign(sensor, table, config)
        sensors.append(_with_exported_window(sensor, contract, table, sampling))
    return contract.with_sensors(sensors)


def _exported(name: str, table: Table) -> Sensor | None:
    """Return what the contract of an export says of a sensor."""
    described = table.contract.all_sensors if table.contract else ()
    return next((sensor for sensor in described if sensor.name == name), None)


def _summaries(name: str, table: Table) -> tuple[str, ...]:
    """Return the features that the table has of a sensor; none if it has the samples."""
    exported = _exported(name, table)
    return exported.features if exported and name != FORCE else table.force_features


def _with_stored_sign(sensor: Sensor, table: Table, config: Config | None) -> Sensor:
    """Say in the contract which sign the table's force has, since its rows are never negated.

    An export states it. Any other table is taken to hold what the robot's driver published.
    """
    exported, stream = (
        _exported(sensor.name, table),
        config and config.force_sensors.get(sensor.name),
    )
    if (exported and exported.acts_on) or (stream and stream.acts_on_robot):
        return sensor
    return sensor.model_copy(update={"acts_on": None})


def _with_exported_window(
    sensor: Sensor, contract: Contract, table: Table, sampling: Sampling
) -> Sensor:
    """An export has only summaries, so the contract must ask for the window that they are of."""
    if not (summaries := _summaries(sensor.name, table)):
        return sensor
    exported = _exported(sensor.name, table)
    lacking = [name for name in sensor.features if name not in summaries]
    if lacking or (exported is None and sensor.features != ("last",)):
        raise ConfigError(
            f"{table.path} has summaries of {sensor.name}, but lacks "
            f"{repr(lacking[0]) if lacking else 'the meta/contract.json that gives their window'}. "
            "Give force='last' or force='none'."
        )
    if table.contract is None or sensor.features == ("last",):
        return sensor
    window_ns = table.contract.window_ns(exported)
    if window_ns == contract.window_ns(sensor):
        return sensor
    remedy = "Export the bags again with sampling.force_window_s, or train on them."
    if sampling.force_window_s:
        raise ConfigError(
            f"sampling.force_window_s is {sampling.force_window_s:g}, but {table.path} has "
            f"windows of {window_ns / 1e9:g} s. {remedy}"
        )
    if window_ns < max(contract.history_skip, contract.decision_skip) * contract.frame_period_ns:
        _log.warning(
            "%s has %s windows of %g s, which leave gaps at these skips. %s",
            *(table.path, sensor.name, window_ns / 1e9, remedy),
        )
    return sensor.model_copy(update={"window_ns": window_ns})


def window_reader(
    sensor: Sensor,
    readings: Values,
    stamps_ns: list[int],
    row_ns: int,
    table: Table,
    contract: Contract,
) -> Callable[[int], Values]:
    """Return a function that gives a sensor's summary, (features, columns), at a time in ns.

    That function raises InputError where the episode has no data near the time.

    Args:
        sensor: The contract's sensor.
        readings: (T, k, columns): each row's k stored summaries, or k samples that end at the row.
        stamps_ns: The T rows' stamps.
        row_ns: The table's period.
        table: Says whether the readings are summaries or samples.
        contract: Gives the window's length, and how near a row must be.
    """
    features, window_ns = sensor.features, contract.window_ns(sensor)
    if summaries := _summaries(sensor.name, table):
        chosen = readings[:, [summaries.index(name) for name in features]]
        return _of_summaries(dict(zip(stamps_ns, chosen, strict=True)), contract)

    # Only force is ever read from a table's own samples.
    stream = Stream(topic="force", stale_s=min(max(0.25, row_ns / 1e9), 60))
    history, count = ForceHistory("force", stream, _DAY_NS), readings.shape[1]
    for stamp_ns, samples in zip(stamps_ns, readings, strict=True):
        for number, wrench in enumerate(samples.tolist(), start=1):
            time_ns = stamp_ns - row_ns * (count - number) // count
            history.add_reading(time_ns, tuple(wrench), time_ns)
    tare = history.tare_before(stamps_ns[0])

    @cache
    def window_at(aim_ns: int) -> Values:
        window = history.window(aim_ns, window_ns)
        return summarise(window, tare, features).astype(np.float64)

    return window_at


def _of_summaries(rows: Mapping[int, Values], contract: Contract) -> Callable[[int], Values]:
    stamps_ns = list(rows)

    def window_at(aim_ns: int) -> Values:
        if (row := nearest(stamps_ns, aim_ns, contract.frame_tolerance_ns)) is None:
            raise InputError("no row is near the aim")
        return rows[stamps_ns[row]]

    return window_at
