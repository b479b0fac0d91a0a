"""The definitions of message types, in the text form that bags store beside the messages."""

import re
from functools import cache
from importlib import import_module
from typing import Any

from rosbags.typesys import Stores, get_typestore
from rosbags.typesys.store import Typestore

from vla_ros.errors import MessageError

# Between the definition of a type and that of each type that it contains.
_SEPARATOR = "=" * 80
# A generated class has IDL's names for these, and a .msg file its own.
_MSG_NAMES = {"double": "float64", "float": "float32", "boolean": "bool", "octet": "byte"}
_SEQUENCE = re.compile(r"sequence<(.+?)(?:, (\d+))?>")


@cache
def typestore() -> Typestore:
    """Return the standard types, which need no ROS installation."""
    return get_typestore(Stores.ROS2_HUMBLE)


def installed_class(type_name: str) -> Any:
    """Return ROS's class for a name such as nav_msgs/msg/Odometry, or None if it is not there."""
    if not (parts := re.fullmatch(r"([a-z]\w*)/msg/(\w+)", type_name, re.ASCII)):
        return None
    try:
        found = getattr(import_module(f"{parts[1]}.msg"), parts[2], None)
    except ImportError:
        return None
    return found if hasattr(found, "get_fields_and_field_types") else None


def standard_definition(type_name: str) -> str:
    """Return the definition of one of the `typestore`'s types."""
    return typestore().generate_msgdef(type_name, ros_version=2)[0]


@cache
def definition_of(type_name: str) -> str:
    """Return a type's definition, followed by those of all the types that it contains.

    An installed type comes before the standard one of its name, because it is what is published
    here, and a few have gained fields since Humble.

    Raises:
        MessageError: The type is neither installed nor a standard one.
    """
    if installed_class(type_name) is not None:
        sections: dict[str, str] = {}
        _describe(type_name.replace("/msg/", "/"), sections)
        (_, own), *others = sections.items()
        return own + "".join(f"{_SEPARATOR}\nMSG: {name}\n{text}" for name, text in others)
    if type_name in typestore().fielddefs:
        return standard_definition(type_name)
    raise MessageError(f"the type {type_name} is not installed; source its workspace")


def _describe(name: str, sections: dict[str, str]) -> None:
    """Add the fields of the installed type `pkg/Name`, and then of each type that it contains."""
    kind = installed_class(name.replace("/", "/msg/"))
    if kind is None:
        raise MessageError(f"the type {name} is not installed; source its workspace")
    sections[name] = ""
    for field, declared in kind.get_fields_and_field_types().items():
        if sequence := _SEQUENCE.fullmatch(declared):
            element, size = sequence[1], "[]"
        else:
            element, bracket, length = declared.partition("[")
            size = bracket + length
        element = element.partition("<")[0]  # a bound on a string changes nothing in its bytes
        sections[name] += f"{_MSG_NAMES.get(element, element)}{size} {field}\n"
        if "/" in element and element not in sections:
            _describe(element, sections)
