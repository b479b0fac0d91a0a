"""The contract's sensors, other than the first arm's force, that a policy was trained on."""

import math
from collections.abc import Sequence

from vla_ros.contract import Contract, Sensor
from vla_ros.errors import ConfigError
from vla_ros.policies.lerobot.inputs import Inputs
from vla_ros.policies.lerobot.timing import is_dataset_contract
from vla_ros.policies.lerobot.value_names import sensors_at_end
from vla_ros.policies.lerobot.vectors import Vector
from vla_ros.policies.policy import state_width


def total_width(sensors: Sequence[Sensor]) -> int:
    return sum(math.prod(sensor.shape) for sensor in sensors)


def choose_sensors(given: Contract | None, inputs: Inputs, state: Vector) -> tuple[Sensor, ...]:
    """Return the sensors that end the state or are inputs of their own, in the contract's order.

    Args:
        given: The preset's contract, or else the checkpoint's or its dataset's, if there is one.
        inputs: Says which sensors are inputs of their own.
        state: The model's whole state.
    """
    stated = {sensor.name: sensor for sensor in given.sensors} if given else {}
    for name, width in inputs.sensor_widths.items():
        if name not in stated or total_width([stated[name]]) != width:
            raise ConfigError(
                f"The policy lists {width} values of the sensor {name}, which no contract "
                "describes. Copy the dataset's meta/ into the checkpoint."
            )
    if given is None:
        return ()
    read = {name: stated[name] for name in inputs.sensor_widths}
    others = [sensor for sensor in given.sensors if sensor.name not in read]
    if state.names:
        read |= {sensor.name: sensor for sensor in sensors_at_end(state.names, others)}
    else:
        appended = [sensor for sensor in given.all_sensors if sensor.name not in inputs.sensors]
        if state.width == state_width(given) + total_width(appended):
            read |= {sensor.name: sensor for sensor in others}
    # An export's other sensors are columns that the policy never read: see `choose_inputs`.
    if (unread := [name for name in stated if name not in read]) and not is_dataset_contract(given):
        raise ConfigError(
            f"The contract asks for the sensor {unread[0]}, but the policy was not trained with "
            "it. Remove it from the contract's sensors, or train on `vla-ros export --in-state "
            f"{unread[0]}`."
        )
    # The windows are made explicit, because default ones would change with decision_skip.
    return tuple(
        read[name].model_copy(update={"window_ns": given.window_ns(sensor)})
        for name, sensor in stated.items()
        if name in read
    )
