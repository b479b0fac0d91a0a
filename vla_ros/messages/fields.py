"""Reads the numbers that a config's `sensors.NAME` points at, from a message of any type."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from rosbags.interfaces import Nodetype
from rosbags.serde import SerdeError
from rosbags.typesys import Stores, TypesysError, get_types_from_msg, get_typestore
from rosbags.typesys.store import Typestore

from vla_ros.config import SensorStream
from vla_ros.contract import MAX_SENSOR_WIDTH
from vla_ros.errors import MessageError, suggest
from vla_ros.messages.definitions import definition_of
from vla_ros.timeline.windows import Reading

_HEADER = "std_msgs/msg/Header"
_JOINT_STATE = "sensor_msgs/msg/JointState"
# A JointState's arrays that have a value for each entry of its `name`.
_BY_JOINT = ("position", "velocity", "effort")
_ARRAYS = (Nodetype.ARRAY, Nodetype.SEQUENCE)


@lru_cache(maxsize=64)
def _store_for(type_name: str, definition: str) -> Typestore:
    """Each definition has a store to itself, because two bags may define one name differently."""
    store = get_typestore(Stores.EMPTY)
    try:
        store.register(get_types_from_msg(definition, type_name))
        store.get_msgdef(type_name)
    except (TypesysError, KeyError, SyntaxError, RecursionError) as error:
        raise MessageError(f"the definition of {type_name} cannot be read") from error
    return store


def has_header(type_name: str, definition: str | None = None) -> bool:
    """Whether messages of this type have a stamp. Raises MessageError for an unknown type."""
    store = _store_for(type_name, definition or definition_of(type_name))
    return dict(store.fielddefs[type_name][1]).get("header") == (Nodetype.NAME, _HEADER)


class FieldReader:
    """Reads one field from messages of one type.

    A field that is an array, or a message, gives all its numbers in the order of its definition.

    Attributes:
        by_joint: Whether the values are a JointState's, and so are found by their joints' names.
    """

    def __init__(self, stream: SensorStream, type_name: str, definition: str | None = None) -> None:
        """Raises MessageError if the type is unknown, or has no numbers at the stream's field.

        Args:
            stream: Says which field to read.
            type_name: Such as sensor_msgs/msg/JointState.
            definition: The type's, as a bag has it. By default it is the installed one.
        """
        self._stream, self._type = stream, type_name
        self._store = _store_for(type_name, definition or definition_of(type_name))
        self._stamped = has_header(type_name, definition)
        self._path = tuple(stream.field.split("."))
        self._check((Nodetype.NAME, type_name), self._path)
        self.by_joint = type_name == _JOINT_STATE and stream.field in _BY_JOINT
        if stream.joints and not self.by_joint:
            raise MessageError(
                f"'joints' is for a JointState's {', '.join(_BY_JOINT)}, but this is the "
                f"'{stream.field}' of a {type_name}. Remove it"
            )

    def read(self, message: Any, columns: Sequence[str]) -> tuple[int | None, Reading | None]:
        """Return a message's stamp and values.

        Args:
            message: Serialised, or an object.
            columns: What `columns` gave for the messages that the policy was trained on.

        Returns:
            The stamp in nanoseconds, or None without a header; and a value for each column, or
            None for a JointState that is about other joints.

        Raises:
            MessageError: It is malformed, or does not have those columns.
        """
        message = self._parsed(message)
        stamp_ns = None
        if self._stamped:
            stamp_ns = message.header.stamp.sec * 1_000_000_000 + message.header.stamp.nanosec
        values: list[float] = []
        self._gather(message, (Nodetype.NAME, self._type), self._path, values)
        if self.by_joint:
            return stamp_ns, self._of_joints(message.name, values, columns)
        if len(values) != len(columns):
            raise MessageError(
                f"its '{self._stream.field}' has {len(values)} values, and {len(columns)} are "
                "expected. Publish what the policy is trained on"
            )
        return stamp_ns, tuple(values)

    def columns(self, messages: Sequence[Any], arm_joints: Sequence[str]) -> tuple[str, ...]:
        """Name the values that a new policy is to read, going by some of the topic's messages.

        Args:
            messages: At least one. Several publishers may share a joint topic, so give several.
            arm_joints: The joints that a JointState is read for, unless the config lists others.

        Raises:
            MessageError: None of the messages has a usable number of values.
        """
        if self._stream.joints:
            return self._stream.joints
        found: dict[str, None] = {}
        why = f"its '{self._stream.field}' is empty"
        for each in messages:
            try:
                message = self._parsed(each)
            except MessageError as error:
                why = str(error)
                continue
            if not self.by_joint:
                labels = self._labels(message, (Nodetype.NAME, self._type), self._path, "")
                found = found or dict.fromkeys(labels)
            elif len(getattr(message, self._stream.field)):
                found |= dict.fromkeys(message.name)
        columns = tuple(found)
        if self.by_joint:
            columns = tuple(name for name in arm_joints if name in found) or tuple(sorted(found))
        if len(columns) > MAX_SENSOR_WIDTH:
            raise MessageError(
                f"its '{self._stream.field}' has {len(columns)} values; the limit is "
                f"{MAX_SENSOR_WIDTH}"
            )
        if not columns:
            raise MessageError(why)
        return columns

    def _parsed(self, message: Any) -> Any:
        if not isinstance(message, bytes):
            return message
        try:
            return self._store.deserialize_cdr(message, self._type)
        except (SerdeError, AssertionError, IndexError, ValueError) as error:
            raise MessageError(f"the message is not a {self._type}") from error

    def _of_joints(
        self, names: Sequence[str], values: list[float], columns: Sequence[str]
    ) -> Reading | None:
        field, by_name = self._stream.field, dict(zip(names, values, strict=False))
        lacking = [name for name in columns if name not in names]
        if len(lacking) == len(columns):
            return None
        if len(values) != len(names):
            raise MessageError(f"it has {len(names)} joint names, but {len(values)} in '{field}'")
        if lacking:
            raise MessageError(
                f"a message has no joint '{lacking[0]}'. If publishers share the joints out, give "
                "each an entry of sensors, and list its 'joints'"
            )
        return tuple([by_name[name] for name in columns])

    def _fields(self, kind: Any, path: tuple[str, ...]) -> list[tuple[str, Any]]:
        """Return the fields of a message that `path` leads into: its first, or else all."""
        fields = self._store.fielddefs[kind[1]][1]
        return [field for field in fields if field[0] == path[0]] if path else fields

    def _check(self, kind: Any, path: tuple[str, ...]) -> None:
        """Raise MessageError unless `path` leads from a value of this kind to numbers alone."""
        wanted = f"a {self._type} has no numbers at '{self._stream.field}'"
        if kind[0] in _ARRAYS:
            self._check(kind[1][0], path)
        elif kind[0] == Nodetype.NAME:
            if not (fields := self._fields(kind, path)):
                hint = suggest(path[0], [name for name, _ in self._fields(kind, ())])
                raise MessageError(f"{wanted}. {hint} Set the sensor's field")
            for _, inner in fields:
                self._check(inner, path[1:])
        elif path or "string" in kind[1][0]:
            raise MessageError(f"{wanted}. Set the sensor's field to a part that has only numbers")

    def _gather(self, value: Any, kind: Any, path: tuple[str, ...], into: list[float]) -> None:
        if kind[0] == Nodetype.NAME:
            for name, inner in self._fields(kind, path):
                self._gather(getattr(value, name), inner, path[1:], into)
        elif kind[0] == Nodetype.BASE:
            into.append(float(value))
        elif kind[1][0][0] == Nodetype.BASE:
            into += np.asarray(value, np.float64).tolist()
        else:
            for element in value:
                self._gather(element, kind[1][0], path, into)

    def _labels(self, value: Any, kind: Any, path: tuple[str, ...], label: str) -> Iterator[str]:
        """Yield a name for each value that `_gather` finds, such as force.x or data.3."""
        if kind[0] == Nodetype.NAME:
            for name, inner in self._fields(kind, path):
                yield from self._labels(getattr(value, name), inner, path[1:], f"{label}.{name}")
        elif kind[0] == Nodetype.BASE:
            yield label.removeprefix(".")
        else:
            for index, element in enumerate(value):
                yield from self._labels(element, kind[1][0], path, f"{label}.{index}")
