"""The config's keys one by one, under the dotted names that ROS gives parameters."""

from collections.abc import Iterator
from dataclasses import dataclass
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from pydantic.fields import FieldInfo

from vla_ros.schema import Schema

# pydantic's names for the bounds on a number, and how each is said.
_BOUND_WORDS = {"gt": "above", "ge": "at least", "lt": "below", "le": "at most"}
_TYPE_WORDS = {bool: "true or false", int: "a whole number", float: "a number", str: "text"}


@dataclass(frozen=True)
class Key:
    """One key of the config, with what its schema says of it.

    Attributes:
        name: Dotted, such as `arm.max_velocity`.
        value: As in JSON. None if the key is unset, an empty list, or in an absent section.
        description: What it means.
        allowed: The values that it takes, in words.
        lowest: The bound of a number, or of a list's numbers, if it has one.
        highest: Likewise.
    """

    name: str
    value: Any
    description: str
    allowed: str
    lowest: float | None
    highest: float | None


def keys_of(config: Schema) -> Iterator[Key]:
    """Yield every key of a config, those that are unset and those of absent sections included."""
    return _section_keys(type(config), config.model_dump(mode="json"), "")


def may_be_unset(kind: type[Schema], name: str) -> bool:
    """Whether `keys_of` can give this key no value, in some config of this kind."""
    annotation: Any = kind
    for part in name.split("."):
        options, _ = _alternatives(annotation)
        if NoneType in options:
            return True
        if get_origin(options[0]) is dict:
            annotation = get_args(options[0])[1]
        elif _is_section(options[0]) and part in options[0].model_fields:
            annotation = options[0].model_fields[part].annotation
        else:
            return False
    options, _ = _alternatives(annotation)
    return NoneType in options or get_origin(options[0]) is tuple


def _section_keys(kind: type[Schema], values: dict[str, Any], prefix: str) -> Iterator[Key]:
    for name, field in kind.model_fields.items():
        annotation = Annotated[field.annotation, field]  # type: ignore[name-defined]
        yield from _keys(f"{prefix}{name}", annotation, values.get(name), field.description or "")


def _keys(name: str, annotation: Any, value: Any, description: str) -> Iterator[Key]:
    options, bounds = _alternatives(annotation)
    options = [option for option in options if option is not NoneType]
    mappings = [option for option in options if get_origin(option) is dict]
    if _is_section(options[0]):
        yield from _section_keys(options[0], value or {}, f"{name}.")
    elif mappings and (isinstance(value, dict) or options == mappings):
        for entry, inner in (value or {}).items():
            yield from _keys(f"{name}.{entry}", get_args(mappings[0])[1], inner, description)
    else:
        allowed = ", or ".join(_in_words(option) for option in options if option not in mappings)
        if get_origin(options[0]) is tuple:
            _, bounds = _alternatives(get_args(options[0])[0])
        limits = " and ".join(f"{_BOUND_WORDS[kind]} {bound:g}" for kind, bound in bounds.items())
        yield Key(
            name=name,
            value=None if value == [] else value,
            description=description,
            allowed=f"{allowed}, {limits}" if limits else allowed,
            lowest=bounds.get("ge", bounds.get("gt")),
            highest=bounds.get("le", bounds.get("lt")),
        )


def _alternatives(annotation: Any) -> tuple[list[Any], dict[str, float]]:
    """Unwrap unions and `Annotated`. Return the plain types, and the bounds found on the way."""
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin in (Union, UnionType):
        parts = [_alternatives(argument) for argument in arguments]
        options = [option for own, _ in parts for option in own]
        return options, {kind: bound for _, own in parts for kind, bound in own.items()}
    if origin is not Annotated:
        return [annotation], {}
    options, bounds = _alternatives(arguments[0])
    for note in arguments[1:]:
        for constraint in note.metadata if isinstance(note, FieldInfo) else [note]:
            bounds |= {k: getattr(constraint, k) for k in _BOUND_WORDS if hasattr(constraint, k)}
    return options, bounds


def _is_section(option: Any) -> bool:
    return get_origin(option) is None and isinstance(option, type) and issubclass(option, Schema)


def _in_words(option: Any) -> str:
    if get_origin(option) is Literal:
        return "one of " + ", ".join(map(repr, get_args(option)))
    if get_origin(option) is tuple:
        items, _ = _alternatives(get_args(option)[0])
        return f"a list, each {_in_words(items[0])}"
    return _TYPE_WORDS.get(option, "a value")
