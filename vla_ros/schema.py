"""The base of every stored format: frozen, closed to unknown keys, with readable errors."""

import reprlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Annotated, Any, get_args

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    model_validator,
)

from vla_ros.errors import ConfigError, VlaRosError, newer_version, suggest


class Schema(BaseModel):
    """A section of a config, contract or status message."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _refuse_the_unknown(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        known = cls.model_fields
        # First, because a later version's new keys would look like misspellings.
        if "version" in known and isinstance(version := data.get("version"), int):
            newest = max(get_args(known["version"].annotation))
            if version > newest:
                raise ValueError(f"it {newer_version(version, newest)}")
        for key in data:
            if key not in known:
                raise ValueError(f"unknown key '{key}'. {suggest(str(key), known)}")
        return data


def _distinct(names: Sequence[str]) -> Sequence[str]:
    for name in names:
        if names.count(name) > 1:
            raise ValueError(f"'{name}' is listed twice")
    return names


JointNames = Annotated[tuple[str, ...], Field(max_length=64), AfterValidator(_distinct)]


def _valid_topic(name: str) -> str:
    parts = name.removeprefix("/").split("/")
    if not all(part.isascii() and part.isidentifier() for part in parts):
        raise ValueError(
            f"'{name}' is not a ROS topic name: use letters, digits and _ between single slashes"
        )
    return name


def _valid_sensor_name(name: str) -> str:
    if not (name.isascii() and name.isidentifier()):
        raise ValueError(f"'{name}' cannot name a sensor: use letters, digits and _")
    return name


def _not_yes_or_no(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError(f"expected a number, but found {str(value).lower()}")
    return value


SensorName = Annotated[str, AfterValidator(_valid_sensor_name)]
Topic = Annotated[str, AfterValidator(_valid_topic)]
Number = Annotated[float, BeforeValidator(_not_yes_or_no)]
Positive = Annotated[Number, Field(gt=0)]
Seconds = Annotated[Number, Field(gt=0, le=60)]
Latency = Annotated[Number, Field(ge=0, le=5)]


def explain(error: ValidationError) -> str:
    """Return one line for each problem: the dotted key, what is wrong and the value found."""
    lines = []
    for problem in error.errors():
        text = problem["msg"].removeprefix("Value error, ")
        if problem["type"] == "missing":
            text = "this key is required"
        elif problem["type"] not in ("value_error", "json_invalid"):
            text += f", but found {reprlib.repr(problem['input'])}"
        key = ".".join(map(str, problem["loc"]))
        lines.append(f"{key}: {text}" if key else text)
    return "\n".join(lines)


@contextmanager
def explaining(heading: str, kind: type[VlaRosError] = ConfigError) -> Iterator[None]:
    """Turn a failed validation into an error of ours."""
    try:
        yield
    except ValidationError as error:
        # Not chained: pydantic's own text quotes all of its input, which may hold an API key.
        raise kind(f"{heading}:\n{explain(error)}") from None


def differences(one: Any, other: Any, key: str = "") -> Iterator[tuple[str, Any, Any]]:
    """Yield the dotted key and both values wherever two dumps differ. An absent key is None."""
    if isinstance(one, tuple) and isinstance(other, tuple) and len(one) == len(other):
        one, other = dict(enumerate(one)), dict(enumerate(other))
    if isinstance(one, dict) and isinstance(other, dict):
        for name in one | other:
            yield from differences(one.get(name), other.get(name), f"{key}.{name}".lstrip("."))
    elif one != other:
        yield key, one, other
