"""A fine-tuned planner's folder: its base, and what it was trained and calibrated for."""

import glob
import hashlib
from collections import defaultdict
from collections.abc import Iterator
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Literal

from pydantic import Field

from vla_ros.config.planner import Name, PlannerSettings, ProcessorSettings, Text, Words, filled
from vla_ros.errors import CheckpointError
from vla_ros.planner.calibration import TEMPERATURES
from vla_ros.planner.vocabulary import Vocabulary
from vla_ros.policies.checkpoints import find_checkpoint
from vla_ros.schema import Schema, explaining

PLANNER_FILE = "planner.json"
ADAPTER_FILE = "adapter_model.safetensors"
_READ_BYTES = 2**20


def find_vlm(name: str) -> tuple[Path, str | None]:
    """Return a checkpoint's folder, and its commit if it is on the hub.

    Of a base model only the config is downloaded. transformers knows which other files it needs.
    """
    folder = find_checkpoint(name, files=("config.json", PLANNER_FILE, ADAPTER_FILE))
    on_hub = "/" in name and not Path(name).expanduser().is_dir()
    return folder, folder.name if on_hub else None


class Base(Schema):
    """The model that an adapter belongs to.

    Attributes:
        name: OWNER/NAME on the hub, or a folder. A relative one counts from the adapter's folder.
        commit: For a name on the hub.
        sha256: For a folder, of its weight files in the order of their names.
    """

    name: str = Field(min_length=1)
    commit: str | None = Field(default=None, pattern=r"^[0-9a-f]{40}$")
    sha256: str | None = None

    @classmethod
    def pin(cls, name: str) -> "Base":
        folder, commit = find_vlm(name)
        if commit:
            return cls(name=name.partition("@")[0], commit=commit)
        return cls(name=str(folder.resolve()), sha256=_weights_digest(folder))

    def checkpoint(self, adapter_folder: Path) -> str:
        """Return the name to load it by. Raises CheckpointError for a folder that has changed."""
        if self.commit:
            return f"{self.name}@{self.commit}"
        folder = adapter_folder / Path(self.name).expanduser()
        if not folder.is_dir() or _weights_digest(folder) != self.sha256:
            raise CheckpointError(
                f"{adapter_folder} was trained on the model in {folder}, which is missing or has "
                f"other weights now. Set base.name in its {PLANNER_FILE} to a copy of that model."
            )
        return str(folder)


class HeldOut(Schema):
    """What the temperature was fitted on."""

    episodes: int
    samples: int
    accuracy: float


class Tuned(Schema):
    """The content of planner.json. docs/planner.md describes each key."""

    version: Literal[1] = 1
    base: Base
    rank: int = Field(ge=1, le=1024)
    question: Text
    vocabulary: dict[Name, Words] = Field(min_length=1)
    views: tuple[str, ...] = Field(min_length=1, max_length=32)
    processor: ProcessorSettings
    temperature: float = Field(ge=TEMPERATURES[0], le=TEMPERATURES[1])
    held_out: HeldOut

    def completed(self, settings: PlannerSettings) -> PlannerSettings:
        """Return the settings with its own views and image settings, where they give none."""
        processor = self.processor | settings.processor
        views = settings.views or self.views
        return settings.model_copy(update={"views": views, "processor": processor})

    def differences(self, settings: PlannerSettings) -> Iterator[str]:
        """Yield a sentence for each of the settings that the calibration does not hold for."""
        pairs: dict[str, tuple[object, object]] = {
            "question": (settings.question, self.question),
            "views": (list(settings.views), list(self.views)),
            "processor": (settings.processor, self.processor),
            "decoding": (settings.decoding, "constrained"),
        }
        if {*Vocabulary(settings.words).answers} != {*Vocabulary(self.vocabulary).answers}:
            pairs["vocabulary"] = (settings.words, self.vocabulary)
        for key, (given, own) in pairs.items():
            if given != own:
                yield f"{key} is {given!r}, but the checkpoint was calibrated for {own!r}."

    def covers(self, question: str) -> bool:
        """Whether a worded question is its own, with anything in the blanks."""
        return fnmatchcase(question, filled(glob.escape(self.question), defaultdict(lambda: "*")))


def read_tuned(folder: Path) -> Tuned | None:
    """Return what a checkpoint's folder was fine-tuned for, or None if it is a plain model."""
    if not (path := folder / PLANNER_FILE).exists():
        return None
    with explaining(f"Cannot use {path}", CheckpointError):
        return Tuned.model_validate_json(path.read_bytes().removeprefix(b"\xef\xbb\xbf"))


def _weights_digest(folder: Path) -> str:
    digest = hashlib.sha256()
    for path in sorted(folder.glob("*.safetensors")) or sorted(folder.glob("pytorch_model*.bin")):
        with path.open("rb") as file:
            while block := file.read(_READ_BYTES):
                digest.update(block)
    return digest.hexdigest()
