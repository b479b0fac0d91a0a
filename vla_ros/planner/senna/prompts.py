"""The text that Senna was trained on, and its token ids."""

from collections.abc import Mapping
from pathlib import Path

from sentencepiece import SentencePieceProcessor

from vla_ros.config.planner import SENNA_VIEWS
from vla_ros.errors import CheckpointError, InputError, suggest

# LLaVA's placeholder for an image. It is no token of the vocabulary.
IMAGE_TOKEN = -200
COMMANDS = (
    "go straight",
    "turn left",
    "turn right",
    "go straight and turn left",
    "go straight and turn right",
)

# The weights depend on these words, down to the punctuation.
_SYSTEM = (
    "A chat between a curious human and an artificial intelligence assistant. The assistant gives "
    "helpful, detailed, and polite answers to the human's questions. USER: "
)
_QUESTION = (
    "Your current speed is {} m/s, the navigation command is '{}', based on the understanding of "
    "the driving scene and the navigation information, what is your plan for the next three "
    "seconds? Please answer your SPEED plan and your PATH plan. SPEED includes KEEP, ACCELERATE "
    "and DECELERATE, and STOP, PATH includes STRAIGHT, RIGHT_CHANGE, LEFT_CHANGE, RIGHT_TURN, "
    "LEFT_TURN. For example, a correct answer format is like 'KEEP, LEFT_CHANGE'."
)


def planning_question(values: Mapping[str, str]) -> str:
    try:
        speed = int(float(values["speed"]))  # truncated, as in training
    except (ValueError, OverflowError) as error:
        raise InputError(f"speed must be a number of m/s, but is {values['speed']!r}") from error
    command = " ".join(values["command"].lower().replace("_", " ").split())
    if command not in COMMANDS:
        raise InputError(f"Senna has no command {command[:80]!r}. {suggest(command, COMMANDS)}")
    return _QUESTION.format(speed, command)


def read_tokenizer(folder: Path) -> SentencePieceProcessor:
    try:
        return SentencePieceProcessor(model_file=str(folder / "tokenizer.model"))
    except (OSError, RuntimeError) as error:
        raise CheckpointError(f"Cannot read {folder / 'tokenizer.model'}: {error}") from error


def prompt_ids(tokenizer: SentencePieceProcessor, question: str) -> list[int]:
    """Return the ids, with an IMAGE_TOKEN for each view.

    The text between two views is tokenised by itself, and so gains SentencePiece's leading space.
    """
    ids, before = [tokenizer.bos_id()], _SYSTEM
    for label in SENNA_VIEWS:
        ids += [*tokenizer.encode(f"{before}<{label} VIEW>:\n"), IMAGE_TOKEN]
        before = "\n"
    return [*ids, *tokenizer.encode(f"\n{question} ASSISTANT:")]
