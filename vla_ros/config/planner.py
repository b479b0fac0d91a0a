"""The config's `planner` section. docs/reference/config.md describes each key."""

import re
from collections.abc import Mapping
from math import prod
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from vla_ros.errors import suggest
from vla_ros.schema import Number, Schema, Seconds, Topic

INSTRUCTION = "instruction"
SENNA_VIEWS = ("FRONT", "FRONT LEFT", "FRONT RIGHT", "BACK LEFT", "BACK RIGHT", "BACK")
SENNA_VALUES = ("speed", "command")
SENNA_VOCABULARY = {
    "speed": ("KEEP", "ACCELERATE", "DECELERATE", "STOP"),
    "path": ("STRAIGHT", "LEFT_TURN", "RIGHT_TURN", "LEFT_CHANGE", "RIGHT_CHANGE"),
}
MAX_ANSWERS = 1000
MAX_TEXT = 4000

_LEAST_SPEED = 0.05
_BLANK = re.compile(r"\{(\w+)\}")
_WORD = re.compile(r"\w([\w' -]{0,78}\w)?")
_QUOTE = "YAML reads yes, no, on and off as true and false. Put the word in quotes"


def blanks(template: str) -> set[str]:
    return set(_BLANK.findall(template))


def filled(template: str, values: Mapping[str, str]) -> str:
    """Replace each {name}. Braces within a value stay text."""
    return _BLANK.sub(lambda blank: values[blank[1]], template)


def _word(value: Any) -> str:
    if isinstance(value, bool):
        raise ValueError(_QUOTE)
    if not isinstance(value, str | int) or not _WORD.fullmatch(word := str(value).strip()):
        raise ValueError(f"{value!r} is not a word or short phrase without punctuation")
    return word


def _hold_or_move(speed: float) -> float:
    if 0 < speed < _LEAST_SPEED:
        raise ValueError(f"a speed is 0, which holds the arm, or at least {_LEAST_SPEED}")
    return speed


Name = Annotated[str, Field(pattern=r"^\w+$")]
Text = Annotated[str, Field(max_length=MAX_TEXT)]
Words = Annotated[
    tuple[Annotated[str, BeforeValidator(_word)], ...], Field(min_length=2, max_length=100)
]
Speed = Annotated[Number, Field(ge=0, le=2), AfterValidator(_hold_or_move)]


class ValueStream(Schema):
    """A topic that fills a blank in the question. Without `stale_s` it stands until replaced."""

    topic: Topic
    field: str = Field(default="data", pattern=r"^[a-z]\w*(\.[a-z]\w*)*$")
    stale_s: Seconds | None = None


class PlannerSettings(Schema):
    """The model, what it is asked, and what its decisions do to an arm."""

    kind: Literal["senna", "vlm"]
    checkpoint: str = ""
    device: str = "auto"
    dtype: Literal["auto", "float32", "float16", "bfloat16"] = "auto"
    processor: dict[Name, bool | int | float | str | dict[str, int]] = Field(default_factory=dict)
    views: tuple[str, ...] = Field(default=(), max_length=32)
    question: Text = ""
    values: dict[Name, ValueStream] = Field(default_factory=dict, max_length=32)
    vocabulary: dict[Name, Words] = Field(default_factory=dict)
    decoding: Literal["constrained", "free"] = "constrained"
    period_s: Seconds = 1.0
    tolerance_s: Number = Field(default=0.05, gt=0, le=1)
    expires_s: Seconds = 5.0
    min_probability: Number = Field(default=0.5, ge=0, le=1)
    speeds: dict[str, dict[str, Speed]] = Field(default_factory=dict)
    fallback_speed: Speed = 0.0
    instruction: Text = ""

    @property
    def words(self) -> dict[str, tuple[str, ...]]:
        """The words that each part of a decision may be."""
        return SENNA_VOCABULARY if self.kind == "senna" else self.vocabulary

    @property
    def blanks(self) -> set[str]:
        """The values that the question needs."""
        return set(SENNA_VALUES) if self.kind == "senna" else blanks(self.question)

    @model_validator(mode="after")
    def _askable(self) -> "PlannerSettings":
        if self.kind == "senna":
            for key in ("question", "vocabulary", "processor"):
                if getattr(self, key):
                    raise ValueError(f"Senna's {key} is fixed. Remove the setting, or use vlm")
        elif not self.vocabulary:
            raise ValueError("vlm needs a vocabulary: the words that it may answer with")
        for part, words in self.words.items():
            if len({word.casefold() for word in words}) < len(words):
                raise ValueError(f"vocabulary.{part} has a word twice")
        if (answers := prod(map(len, self.words.values()))) > MAX_ANSWERS:
            raise ValueError(f"the vocabulary has {answers} answers; the limit is {MAX_ANSWERS}")
        if INSTRUCTION in (*self.values, *self.words):
            raise ValueError("the name 'instruction' is kept for the task. Choose another")
        for name in self.values.keys() - self.blanks:
            raise ValueError(f"values has '{name}', but the question has no {{{name}}}")
        return self

    @model_validator(mode="after")
    def _effects_known(self) -> "PlannerSettings":
        if self.period_s >= self.expires_s:
            raise ValueError(
                f"each decision would expire before the next: period_s is {self.period_s:g}, and "
                f"expires_s {self.expires_s:g}"
            )
        for name in blanks(self.instruction) - (known := {INSTRUCTION, *self.words}):
            raise ValueError(f"instruction has {{{name}}}. {suggest(name, known)}")
        for part, speeds in self.speeds.items():
            if part not in self.words:
                raise ValueError(f"speeds has no part '{part}'. {suggest(part, self.words)}")
            for word in speeds.keys() - (words := self.words[part]):
                cure = _QUOTE if word in ("True", "False") else suggest(word, words)
                raise ValueError(
                    f"speeds.{part} has '{word}', which is not in the vocabulary. {cure}"
                )
            if missing := [word for word in words if word not in speeds]:
                raise ValueError(
                    f"speeds.{part} lacks {', '.join(missing)}. Give each word a speed"
                )
        return self
