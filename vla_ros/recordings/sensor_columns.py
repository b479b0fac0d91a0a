"""Which values each of a robot's sensors has. A config names the field, and only bags its width."""

import logging
from collections.abc import Iterable, Sequence
from itertools import islice
from pathlib import Path

from vla_ros.config import Config, SensorStream
from vla_ros.contract import FORCE, FORCE_AXES
from vla_ros.errors import MessageError, RecordingError, suggest
from vla_ros.messages.fields import FieldReader
from vla_ros.recordings.bags import Bag
from vla_ros.recordings.recorded_robot import open_recorded_robot

_log = logging.getLogger(__name__)
# Enough to hear from each of the publishers that share a joint topic.
_MESSAGES_READ = 200


def sensor_columns(
    bags: Sequence[Path], config: Config, names: Iterable[str]
) -> dict[str, tuple[str, ...]]:
    """Return the columns of the named sensors, each from the first bag that has it.

    The first arm's force needs no bag. Another arm's is left out, with a warning, if no bag has
    it, because a config names it for the force stop whether or not it is recorded.

    Raises:
        RecordingError: No bag has a usable message for one of the config's `sensors`.
    """
    streams = {name: config.all_sensors[name] for name in names}
    columns: dict[str, tuple[str, ...]] = {FORCE: FORCE_AXES}
    faults: dict[str, str] = {}
    for path in bags:
        if not (lacking := [name for name in streams if name not in columns]):
            break
        try:
            with open_recorded_robot(path, config) as (bag, robot):
                recorded = [topic.name for topic in bag.topics if topic.count]
                for name in lacking:
                    stream = robot.all_sensors[name]
                    try:
                        if stream.topic not in recorded:
                            hint = suggest(stream.topic, recorded).rstrip(".")
                            raise MessageError(f"there is no message on it. {hint}")
                        own = isinstance(stream, SensorStream) and _columns(bag, stream, config)
                        columns[name] = own or FORCE_AXES
                    except MessageError as error:
                        faults.setdefault(name, f"In {path}, {error}")
        except RecordingError as error:  # whoever reads the bag's samples reports it
            faults = dict.fromkeys(lacking, str(error).rstrip(".")) | faults
    for name, stream in streams.items():
        if name not in columns and isinstance(stream, SensorStream):
            raise RecordingError(
                f"No bag gives sensors.{name} on {stream.topic}. {faults.get(name)}. Correct that "
                "entry of the config, or remove it."
            )
        if name not in columns:
            _log.warning("No bag has a message on %s, so %s is left out.", stream.topic, name)
    return {name: columns[name] for name in streams if name in columns}


def _columns(bag: Bag, stream: SensorStream, config: Config) -> tuple[str, ...]:
    first, *others = islice(bag.messages({stream.topic}), _MESSAGES_READ)
    reader = FieldReader(stream, first.type, bag.definitions.get(first.type))
    messages = [message.data for message in (first, *others) if message.type == first.type]
    return reader.columns(messages, [name for arm in config.arms for name in arm.joints])
