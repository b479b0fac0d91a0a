"""A key that is left empty counts as not given, except where that would remove a guard."""

import re
from collections.abc import Mapping
from typing import Any

from vla_ros.errors import ConfigError

_DEVICES = r"(second_)?(arm|force|gripper)|planner"
# Null and {} would read as absent.
_NEEDS_VALUE = re.compile(
    rf"dry_run|sim|{_DEVICES}|((second_)?(arm|force)|planner)\..+"
    r"|(second_)?gripper\.(max_effort|binary)"
    r"|(cameras|joint_states|sensors)\.[^.]+(\.stale_s)?"
    r"|collisions\.(enabled|between_arms|\w+_m|second_base_rpy|(obstacles|shapes)\..+)"
    r"|motion\.\w+_s"
)
# For these, that is just what they have by default.
_MAY_BE_EMPTY_SECTION = ("planner.processor", "planner.values", "planner.vocabulary")
# [] would leave these to the robot's files.
_NEEDS_NUMBERS = re.compile(r"(second_)?arm\.(min|max)_\w+")


def refuse_empty_guards(parameters: Mapping[str, Any], source: object) -> None:
    """Raise ConfigError for the first guard or device that is named, but given nothing.

    Args:
        parameters: Values by their dotted names, as a file or a command line gave them.
        source: What gave them, for the error.
    """
    for key, value in parameters.items():
        absent = value is None or (value == {} and key not in _MAY_BE_EMPTY_SECTION)
        if (absent and _NEEDS_VALUE.fullmatch(key)) or (
            value == [] and _NEEDS_NUMBERS.fullmatch(key)
        ):
            raise ConfigError(f"{source} gives '{key}' no value. Give it one, or remove the line.")
