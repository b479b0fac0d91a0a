"""The names of a sensor's values in an export, by which a policy's inputs are known again."""

from collections.abc import Sequence

from vla_ros.contract import FORCE, Sensor


def sensor_value_names(sensor: Sensor) -> list[str]:
    """Return the names of a sensor's values: SENSOR.mean.COLUMN, or mean.fx for `force`."""
    prefix = "" if sensor.name == FORCE else f"{sensor.name}."
    return [f"{prefix}{kind}.{column}" for kind in sensor.features for column in sensor.columns]


def sensors_at_end(names: Sequence[str], sensors: Sequence[Sensor]) -> tuple[Sensor, ...]:
    """Return the sensors whose values end a state, each with only the features that it has there.

    Args:
        names: Of the state's values.
        sensors: Those that may be there, in their order.
    """
    found = []
    for sensor in sensors:
        firsts = dict(
            zip(sensor_value_names(sensor)[:: len(sensor.columns)], sensor.features, strict=True)
        )
        if kinds := tuple(firsts[name] for name in names if name in firsts):
            found.append(sensor.model_copy(update={"features": kinds}))
    expected = [name for sensor in found for name in sensor_value_names(sensor)]
    return tuple(found) if list(names[len(names) - len(expected) :]) == expected else ()
