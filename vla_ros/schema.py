"""The base of every stored format: frozen, closed to unknown keys, with readable errors."""

import reprlib
from collections.abc import Sequence
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError, model_validator

from vla_ros.errors import suggest


class Schema(BaseModel):
    """A section of a config, contract or status message."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, data: Any) -> Any:
        for key in data if isinstance(data, dict) else ():
            if key not in cls.model_fields:
                raise ValueError(f"unknown key '{key}'. {suggest(str(key), cls.model_fields)}")
        return data


def _distinct(names: Sequence[str]) -> Sequence[str]:
    for name in names:
        if names.count(name) > 1:
            raise ValueError(f"'{name}' is listed twice")
    return names


JointNames = Annotated[tuple[str, ...], Field(max_length=64), AfterValidator(_distinct)]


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
