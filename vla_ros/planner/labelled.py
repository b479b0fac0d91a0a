"""Reads a labelled set: Senna's evaluation JSON, or ours."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, Field, TypeAdapter, ValidationError
from pydantic_core import from_json

from vla_ros.config.planner import PlannerSettings
from vla_ros.errors import InputError, RecordingError
from vla_ros.planner.questions import check_askable, question_for
from vla_ros.planner.vocabulary import Decision, Vocabulary
from vla_ros.schema import Schema, explain

# The whole file is parsed in memory.
MAX_FILE_BYTES = 512 * 2**20


@dataclass(frozen=True)
class Sample:
    images: list[Path]
    question: str
    truth: Decision


class _OurSample(Schema):
    images: list[str] = Field(min_length=1, max_length=32)
    values: dict[str, str | int | float] = Field(default_factory=dict)
    answer: str


class _OurSet(Schema):
    version: Literal[1] = 1
    samples: list[_OurSample]


class _SennaTurn(BaseModel):
    value: str


class _SennaConversation(BaseModel):
    images: list[str] = Field(min_length=1, max_length=32)
    conversations: list[_SennaTurn] = Field(min_length=2)


def read_labelled(
    path: Path, settings: PlannerSettings, values: dict[str, str], root: Path | None = None
) -> list[Sample]:
    """Read and check every sample now, since scoring them may take hours.

    Args:
        path: The JSON file.
        settings: The planner that will be asked.
        values: For the question's blanks, wherever a sample has none of its own.
        root: The folder that the images' names are relative to. By default, the file's.
    """
    vocabulary, samples = Vocabulary(settings.words), []
    for index, sample, question in _entries(path):
        where = f"Sample {index} of {path}"
        if not (truth := vocabulary.parse(sample.answer)):
            raise RecordingError(
                f"{where} has the answer {sample.answer[:80]!r}, which is not in the planner's "
                f"vocabulary. An answer looks like {vocabulary.answers[0]!r}."
            )
        own = values | {name: str(value) for name, value in sample.values.items()}
        try:
            question = question or question_for(settings, own)
            check_askable(settings, len(sample.images), question)
        except InputError as error:
            raise RecordingError(f"{where}: {error}") from error
        images = [(root or path.parent) / name for name in sample.images]
        for image in images:
            if not image.is_file():
                raise RecordingError(
                    f"{where} names {str(image)!r}, which is not a file. Give the folder that "
                    "the names count from as --image-root."
                )
        samples.append(Sample(images, question, truth))
    if not samples:
        raise RecordingError(f"{path} has no planning question.")
    return samples


def _entries(path: Path) -> Iterator[tuple[int, _OurSample, str | None]]:
    """Yield each sample's index, the sample, and its own question if it is one of Senna's."""
    if path.stat().st_size > MAX_FILE_BYTES:
        raise RecordingError(f"{path} is over {MAX_FILE_BYTES // 2**20} MiB. Split it.")
    try:
        document = from_json(path.read_text(encoding="utf-8-sig"))
        if not isinstance(document, list):
            for index, sample in enumerate(_OurSet.model_validate(document).samples):
                yield index, sample, None
            return
        for index, entry in enumerate(
            TypeAdapter(list[_SennaConversation]).validate_python(document)
        ):
            question, answer = (turn.value for turn in entry.conversations[:2])
            if "SPEED plan" in question:  # the rest ask for descriptions
                sample = _OurSample(images=entry.images, answer=answer)
                yield index, sample, question.rpartition("<image>\n")[2]
    except ValidationError as error:
        problems = "\n".join(explain(error).splitlines()[:5])
        raise RecordingError(f"{path} is not a labelled set:\n{problems}") from error
    except ValueError as error:
        raise RecordingError(f"{path} is not JSON in UTF-8: {error}") from error
