"""From the paths that a user gives to a contract and the sources of its rows."""

from collections.abc import Sequence
from pathlib import Path

from vla_ros.config import Config, load_config
from vla_ros.contract import Contract
from vla_ros.errors import ConfigError
from vla_ros.recordings.bags import find_bags
from vla_ros.training.bag_episodes import bag_source
from vla_ros.training.episode import Source
from vla_ros.training.settings import Settings, contract_for

_FOR_TABLES = ("action_space", "degrees", "gripper_range")


def find_sources(
    paths: Sequence[Path], config: Config | None, settings: Settings
) -> tuple[Contract, list[Source]]:
    """Return the contract, as yet without statistics, and the sources in a stable order."""
    return _of_bags(find_bags(paths), config or load_config(), settings)


def _of_bags(
    bags: Sequence[Path], config: Config, settings: Settings
) -> tuple[Contract, list[Source]]:
    for name in _FOR_TABLES:
        if getattr(settings, name):
            raise ConfigError(
                f"{name} describes a LeRobot or HDF5 dataset, but {bags[0]} is a bag, which the "
                "config describes. Leave it out."
            )
    contract = contract_for(config, settings)
    return contract, [bag_source(bag, contract, config, settings) for bag in bags]
