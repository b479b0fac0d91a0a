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
# Combinations of one word from each part of the vocabulary.
MAX_ANSWERS = 1000
# Characters in a question or an instruction.
MAX_TEXT = 4000

# As a share of the policy's own speed. The only speed below it is 0, which holds the arm.
_LEAST_SPEED = 0.05
_BLANK = re.compile(r"\{(\w+)\}")
_WORD = re.compile(r"\w([\w' -]{0,78}\w)?")
_QUOTING_HINT = "YAML reads yes, no, on and off as true and false. Put the word in quotes"


def blanks(template: str) -> set[str]:
    """Return each name that stands in braces."""
    return set(_BLANK.findall(template))


def filled(template: str, values: Mapping[str, str]) -> str:
    """Replace each {name}. Braces within a value stay text."""
    return _BLANK.sub(lambda blank: values[blank[1]], template)


def _word(value: Any) -> str:
    if isinstance(value, bool):
        raise ValueError(_QUOTING_HINT)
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
ProcessorSettings = dict[Name, bool | int | float | str | dict[str, int]]
Speed = Annotated[Number, Field(ge=0, le=2), AfterValidator(_hold_or_move)]


class ValueStream(Schema):
    """A topic that fills a blank in the question. Without `stale_s` it stands until replaced."""

    topic: Topic = Field(description="A topic of any installed type.")
    field: str = Field(
        default="data",
        pattern=r"^[a-z]\w*(\.[a-z]\w*)*$",
        description="The number or text in the message, such as twist.linear.x.",
    )
    stale_s: Seconds | None = Field(
        default=None, description="The age at which the planner stops deciding. Default: never."
    )


class PlannerSettings(Schema):
    """The model, what it is asked, and what its decisions do to an arm."""

    kind: Literal["senna", "vlm"] = Field(description="The kind of model.")
    checkpoint: str = Field(
        default="", description="A folder, or a name on the hub. Empty is the kind's own."
    )
    device: str = Field(default="auto", description="auto, cpu, cuda or cuda:N.")
    dtype: Literal["auto", "float32", "float16", "bfloat16"] = Field(
        default="auto", description="The type of the model's weights."
    )
    processor: ProcessorSettings = Field(
        default_factory=dict, description="A setting of a vlm's image processor."
    )
    views: tuple[str, ...] = Field(
        default=(),
        max_length=32,
        description="The cameras that the model sees, in order. The first leads.",
    )
    question: Text = Field(
        default="",
        description="What a vlm is asked. {instruction} is the task, and another {NAME} is a "
        "value.",
    )
    values: dict[Name, ValueStream] = Field(
        default_factory=dict,
        max_length=32,
        description="The topics that fill the question's blanks.",
    )
    vocabulary: dict[Name, Words] = Field(
        default_factory=dict, description="The words that one part of an answer may be."
    )
    decoding: Literal["constrained", "free"] = Field(
        default="constrained",
        description="constrained lets the model answer only from the vocabulary.",
    )
    period_s: Seconds = Field(
        default=1.0, description="The least time between the starts of two decisions."
    )
    tolerance_s: Number = Field(
        default=0.05,
        gt=0,
        le=1,
        description="How far the other cameras' frames may be from the first's.",
    )
    expires_s: Seconds = Field(default=5.0, description="How long a decision stands.")
    min_probability: Number = Field(
        default=0.5, ge=0, le=1, description="A less probable decision does not stand."
    )
    speeds: dict[str, dict[str, Speed]] = Field(
        default_factory=dict,
        description="The arm's speed while a decision has this word, as a share of the policy's "
        "own.",
    )
    fallback_speed: Speed = Field(
        default=0.0, description="The arm's speed while no decision stands. 0 holds it."
    )
    instruction: Text = Field(
        default="", description="The policy's instruction, made from {instruction} and each {PART}."
    )

    @property
    def words(self) -> dict[str, tuple[str, ...]]:
        """The words that each part of a decision may be."""
        return SENNA_VOCABULARY if self.kind == "senna" else self.vocabulary

    @property
    def blanks(self) -> set[str]:
        """The values that the question needs."""
        return set(SENNA_VALUES) if self.kind == "senna" else blanks(self.question)

    @model_validator(mode="after")
    def _question_is_complete(self) -> "PlannerSettings":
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
    def _effects_use_known_words(self) -> "PlannerSettings":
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
                cure = _QUOTING_HINT if word in ("True", "False") else suggest(word, words)
                raise ValueError(
                    f"speeds.{part} has '{word}', which is not in the vocabulary. {cure}"
                )
            if missing := [word for word in words if word not in speeds]:
                raise ValueError(
                    f"speeds.{part} lacks {', '.join(missing)}. Give each word a speed"
                )
        return self
