"""Which sensors an export appends to the state, the one vector that every LeRobot policy reads."""

import logging
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any, get_args

from vla_ros.contract import Contract, ForceFeature
from vla_ros.errors import ConfigError, RecordingError, suggest

_log = logging.getLogger(__name__)
# The default `max_state_dim` of SmolVLA and the π family.
_USUAL_STATE_WIDTH = 32

Choice = Mapping[str, tuple[ForceFeature, ...]]


def parse_choice(words: Iterable[str], sensors: Collection[str]) -> Choice:
    """Return the features of each sensor that `words` name.

    Args:
        words: Each is NAME, for the sensor's mean, or NAME:FEATURE,FEATURE.
        sensors: The names of the robot's sensors.
    """
    choice: dict[str, Any] = {}
    known = get_args(ForceFeature)
    for word in words:
        name, _, listed = (part.strip() for part in word.partition(":"))
        features = [part.strip() for part in listed.split(",") if part.strip()] or ["mean"]
        if name not in sensors:
            hint = suggest(name, sensors) if sensors else "It has none."
            raise ConfigError(
                f"--in-state names '{name}', but the config has no such sensor. {hint}"
            )
        if name in choice:
            raise ConfigError(
                f"--in-state names '{name}' twice. Give it once, as {name}:mean,last."
            )
        for feature in (feature for feature in features if feature not in known):
            raise ConfigError(f"--in-state has no feature '{feature}'. {suggest(feature, known)}")
        choice[name] = tuple(feature for feature in known if feature in features)
    return choice


def with_choice(contract: Contract, choice: Choice) -> Contract:
    """Return the contract with only the chosen sensors, each with only its chosen features."""
    recorded = {sensor.name: sensor for sensor in contract.all_sensors}
    for name in (name for name in choice if name not in recorded):
        raise RecordingError(f"--in-state names '{name}', but no bag has it.")
    return contract.with_sensors(
        sensor.model_copy(update={"features": choice[name]})
        for name, sensor in recorded.items()
        if name in choice
    )


def warn_if_wide(state: Sequence[str]) -> None:
    """Warn of a state, given by the names of its values, that common policies have no room for."""
    if len(state) > _USUAL_STATE_WIDTH:
        _log.warning(
            f"The state has {len(state)} values, and pretrained SmolVLA and π models take "
            f"{_USUAL_STATE_WIDTH}. For those, give --in-state fewer features."
        )
