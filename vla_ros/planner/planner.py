"""A planner: a model that looks and answers, held to a vocabulary."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from vla_ros.config.planner import PlannerSettings
from vla_ros.errors import ConfigError, naming_missing_extras
from vla_ros.planner import decoding
from vla_ros.planner.questions import check_askable, question_for
from vla_ros.planner.reading import Reading
from vla_ros.planner.vocabulary import Decision, Vocabulary
from vla_ros.policies.importing import collector_paused

Images = Sequence[NDArray[np.uint8]]
"""RGB, each (height, width, 3), in the order of the views."""

# Beyond the longest answer: room for a full stop, and to show what a model says in its place.
_SPARE_TOKENS = 24


class Model(Protocol):
    """What differs between kinds of planner."""

    network: Any
    end_tokens: Collection[int]

    def prompt(self, images: Images, question: str) -> Mapping[str, Any]:
        """Return the network's arguments, for a batch of one."""

    def spellings(self, answer: str) -> list[decoding.Tokens]:
        """Return the ways in which the model might write an answer."""

    def text(self, tokens: Sequence[int]) -> str: ...


@dataclass(frozen=True)
class Answer:
    """`decision` is empty if free decoding gave a text that is no answer of the vocabulary."""

    text: str
    decision: Decision
    probability: float
    passes: int


class Planner:
    def __init__(self, model: Model, settings: PlannerSettings) -> None:
        self.model, self.vocabulary = model, Vocabulary(settings.words)
        self._settings = settings
        self._spellings: dict[decoding.Tokens, str] = {}
        for answer in self.vocabulary.answers:
            self._spellings |= dict.fromkeys(model.spellings(answer), answer)
        for answer in sorted({*self.vocabulary.answers} - {*self._spellings.values()}):
            raise ConfigError(
                f"The model's tokenizer has no spelling of its own for '{answer}'. Choose another "
                "word for planner.vocabulary."
            )

    def decide(self, images: Images, values: Mapping[str, str]) -> Answer:
        """`values` has a text for each of the settings' blanks."""
        return self.ask(images, question_for(self._settings, values))

    def ask(self, images: Images, question: str) -> Answer:
        check_askable(self._settings, len(images), question)
        reading = Reading(self.model.network, self.model.prompt(images, question))
        if self._settings.decoding == "constrained":
            text, probability = decoding.constrained(reading.logits_after, self._spellings)
        else:
            limit = max(map(len, self._spellings)) + _SPARE_TOKENS
            tokens, probability = decoding.free(reading.logits_after, self.model.end_tokens, limit)
            text = self.model.text(tokens).strip()
        return Answer(text, self.vocabulary.parse(text), probability, reading.passes)


def load_planner(settings: PlannerSettings) -> Planner:
    with naming_missing_extras(), collector_paused():
        if settings.kind == "senna":
            from vla_ros.planner.senna.model import Senna

            return Planner(Senna(settings), settings)
        from vla_ros.planner.vlm import Vlm

        return Planner(Vlm(settings), settings)
