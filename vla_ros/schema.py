"""The base of every stored format: frozen, closed to unknown keys, with readable errors."""

import reprlib
from collections.abc import Sequence
from typing import Annotated, Any

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    model_validator,
)

from vla_ros.errors import suggest


class Schema(BaseModel):
    """A section of a config, contract or status message."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, data: Any) -> Any:
        known = cls.model_fields
        for key in data if isinstance(data, dict) else ():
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


def _not_yes_or_no(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError(f"expected a number, but found {str(value).lower()}")
    return value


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
