"""A planner: a model that answers a question about images, in the words of a vocabulary."""

from collections.abc import Mapping
from dataclasses import dataclass

from vla_ros.config.planner import PlannerSettings
from vla_ros.errors import ConfigError, naming_missing_extras
from vla_ros.planner import decoding
from vla_ros.planner.cached_prompt import CachedPrompt
from vla_ros.planner.calibration import scaled
from vla_ros.planner.model import Images, Model
from vla_ros.planner.questions import check_askable, question_for
from vla_ros.planner.tuned import Tuned, find_vlm, read_tuned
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
        calibrated: Whether `probability` was calibrated for this question.
        raw_probability: The model's own, before any calibration.
    """

    text: str
    decision: Decision
    probability: float
    passes: int
    calibrated: bool
    raw_probability: float


class Planner:
    """Asks a model, and decodes its answer as the settings say.

    Args:
        model: With its adapter, if it has one.
        settings: What to ask.
        tuned: What the model was fine-tuned and calibrated for, if it was.

    Attributes:
        differences: A sentence for each setting that departs from `tuned`. With any, the
            probabilities are the model's own.
    """

    def __init__(self, model: Model, settings: PlannerSettings, tuned: Tuned | None = None) -> None:
        self.differences = list(tuned.differences(settings)) if tuned else []
        self._tuned = None if self.differences else tuned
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
            text, raw = decoding.constrained(prompt.logits_after, self._spellings)
        else:
            limit = max(map(len, self._spellings)) + _SPARE_TOKENS
            tokens, raw = decoding.free(prompt.logits_after, self.model.end_tokens, limit)
            text = self.model.text(tokens).strip()
        probability, calibrated = raw, False
        if self._tuned and self._tuned.covers(question):
            probability = scaled(raw, self._tuned.temperature, len(self.vocabulary.answers))
            calibrated = True
        decision = self.vocabulary.parse(text)
        return Answer(text, decision, probability, prompt.passes, calibrated, raw)


def load_planner(settings: PlannerSettings) -> Planner:
    """Load the settings' kind of model. Only that kind's libraries are imported."""
    with naming_missing_extras(), collector_paused():
        if settings.kind == "senna":
            from vla_ros.planner.senna.model import Senna

            return Planner(Senna(settings), settings)
        from vla_ros.planner.vlm import DEFAULT_CHECKPOINT, Vlm

        folder, _ = find_vlm(settings.checkpoint or DEFAULT_CHECKPOINT)
        if (tuned := read_tuned(folder)) is None:
            return Planner(Vlm(settings), settings)
        from vla_ros.planner.adapter import Adapter

        settings = tuned.completed(settings)
        model = Vlm(settings.model_copy(update={"checkpoint": tuned.base.checkpoint(folder)}))
        Adapter(model.network, tuned.rank).load(folder)
        return Planner(model, settings, tuned)
