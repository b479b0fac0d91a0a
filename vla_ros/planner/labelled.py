"""Reads a labelled set: Senna's evaluation JSON, or ours."""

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
    """One question about one scene.

    Attributes:
        views: The camera of each image, or nothing if neither the settings nor the set name them.
        episode: The attempt that the scene is from, or nothing if the set does not say.
    """

    images: list[Path]
    question: str
    truth: Decision
    views: tuple[str, ...] = ()
    episode: str = ""


class StoredSample(Schema):
    images: list[str] = Field(min_length=1, max_length=32)
    values: dict[str, str | int | float] = Field(default_factory=dict)
    answer: str
    episode: str | int = ""


class StoredSet(Schema):
    """Version 2 added `views` and each sample's `episode`."""

    version: Literal[1, 2] = 1
    views: tuple[str, ...] = Field(default=(), max_length=32)
    samples: list[StoredSample]


_Entry = tuple[int, StoredSample, str | None]
"""A sample's index, the sample, and its own question if it is one of Senna's."""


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
        settings: The planner that will be asked. Of a set that names its views, it gets its own.
        values: For the question's blanks, wherever a sample has none of its own.
        root: The folder that the images' names are relative to. By default, the file's.
    """
    vocabulary, samples = Vocabulary(settings.words), []
    stored_views, entries = _read(path)
    views = settings.views or stored_views
    for view in views if stored_views else ():
        if view not in stored_views:
            raise RecordingError(
                f"The planner takes the view '{view}', but {path} has {', '.join(stored_views)}."
            )
    for index, sample, question in entries:
        where = f"Sample {index} of {path}"
        if not (truth := vocabulary.parse(sample.answer)):
            raise RecordingError(
                f"{where} has the answer {sample.answer[:80]!r}, which is not in the planner's "
                f"vocabulary. An answer looks like {vocabulary.answers[0]!r}."
            )
        names = sample.images
        if stored_views and len(names) != len(stored_views):
            raise RecordingError(f"{where} has {len(names)} images for {len(stored_views)} views.")
        if stored_views:
            names = [names[stored_views.index(view)] for view in views]
        own = values | {name: str(value) for name, value in sample.values.items()}
        try:
            question = question or question_for(settings, own)
            check_askable(settings, len(names), question)
        except InputError as error:
            raise RecordingError(f"{where}: {error}") from error
        images = [(root or path.parent) / name for name in names]
        for image in images:
            if not image.is_file():
                raise RecordingError(
                    f"{where} names {str(image)!r}, which is not a file. Give the folder that "
                    "the names count from as --image-root."
                )
        samples.append(Sample(images, question, truth, views, str(sample.episode)))
    if not samples:
        raise RecordingError(f"{path} has no planning question.")
    return samples


def _read(path: Path) -> tuple[tuple[str, ...], list[_Entry]]:
    """Return the views that the set names, and its entries."""
    if path.stat().st_size > MAX_FILE_BYTES:
        raise RecordingError(f"{path} is over {MAX_FILE_BYTES // 2**20} MiB. Split it.")
    try:
        document = from_json(path.read_text(encoding="utf-8-sig"))
        if not isinstance(document, list):
            stored = StoredSet.model_validate(document)
            return stored.views, [(n, sample, None) for n, sample in enumerate(stored.samples)]
        entries: list[_Entry] = []
        for index, entry in enumerate(
            TypeAdapter(list[_SennaConversation]).validate_python(document)
        ):
            question, answer = (turn.value for turn in entry.conversations[:2])
            if "SPEED plan" in question:  # the rest ask for descriptions
                sample = StoredSample(images=entry.images, answer=answer)
                entries.append((index, sample, question.rpartition("<image>\n")[2]))
        return (), entries
    except ValidationError as error:
        problems = "\n".join(explain(error).splitlines()[:5])
        raise RecordingError(f"{path} is not a labelled set:\n{problems}") from error
    except ValueError as error:
        raise RecordingError(f"{path} is not JSON in UTF-8: {error}") from error
