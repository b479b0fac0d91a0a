"""A planner: a model that answers a question about images, in the words of a vocabulary."""

from collections.abc import Mapping
from dataclasses import dataclass

from vla_ros.config.planner import PlannerSettings
from vla_ros.errors import ConfigError, naming_missing_extras
from vla_ros.planner import decoding
from vla_ros.planner.cached_prompt import CachedPrompt
from vla_ros.planner.model import Images, Model
from vla_ros.planner.questions import check_askable, question_for
from vla_ros.planner.vocabulary import Decision, Vocabulary
from vla_ros.policies.importing import collector_paused

# Free decoding may run this far past the longest answer. That leaves room for a full stop, and
# shows what a model says when it gives no answer.
_SPARE_TOKENS = 24


@dataclass(frozen=True)
class Answer:
    """What a planner said.

    Attributes:
        text: The model's words.
        decision: Each part's word. Empty if free decoding gave a text outside the vocabulary.
        probability: Of the text, from 0 to 1. With constrained decoding, among the answers.
        passes: How often the network ran.
    """

    text: str
    decision: Decision
    probability: float
    passes: int


class Planner:
    """Asks a model, and decodes its answer as the settings say."""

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
        """Ask the settings' question.

        Args:
            images: RGB, each (height, width, 3), in the order of the views.
            values: A text for each blank in the question.
        """
        return self.ask(images, question_for(self._settings, values))

    def ask(self, images: Images, question: str) -> Answer:
        """Ask a question that is already worded, such as one from a labelled set."""
        check_askable(self._settings, len(images), question)
        prompt = CachedPrompt(self.model.network, self.model.prompt(images, question))
        if self._settings.decoding == "constrained":
            text, probability = decoding.constrained(prompt.logits_after, self._spellings)
        else:
            limit = max(map(len, self._spellings)) + _SPARE_TOKENS
            tokens, probability = decoding.free(prompt.logits_after, self.model.end_tokens, limit)
            text = self.model.text(tokens).strip()
        return Answer(text, self.vocabulary.parse(text), probability, prompt.passes)


def load_planner(settings: PlannerSettings) -> Planner:
    """Load the settings' kind of model. Only that kind's libraries are imported."""
    with naming_missing_extras(), collector_paused():
        if settings.kind == "senna":
            from vla_ros.planner.senna.model import Senna

            return Planner(Senna(settings), settings)
        from vla_ros.planner.vlm import Vlm

        return Planner(Vlm(settings), settings)
