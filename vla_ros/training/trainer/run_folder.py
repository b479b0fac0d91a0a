"""The folder that a run writes. While it holds resume.safetensors, the run is unfinished."""

import fcntl
import json
import os
import shutil
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Literal

from pydantic import Field, ValidationError
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save
from torch import Tensor

from vla_ros.contract import CONTRACT_FILE
from vla_ros.errors import CheckpointError
from vla_ros.schema import Schema, differences, explain

RESUME_FILE = "resume.safetensors"
# The subfolder in which files are written before they are renamed into place.
_SCRATCH = ".unfinished"


class RunRecord(Schema):
    """What a run was given, and how far it came. It is JSON in the resume file's header."""

    version: Literal[1] = 1
    settings: dict[str, Any]
    data: dict[str, Any]
    step: int = Field(default=0, ge=0)


class RunFolder(ExitStack):
    """Saves and resumes a run in its output folder, and writes the final checkpoint there.

    Every file appears whole or not at all, whenever the process or the machine stops.
    """

    def __init__(self, path: Path) -> None:
        super().__init__()
        self.path, self._scratch = path, path / _SCRATCH

    def read(self) -> RunRecord | None:
        """Return the unfinished run, or None if the folder is new or empty. Refuse any other."""
        file = self.path / RESUME_FILE
        if not file.is_file():
            if self.path.is_file() or any(p != self._scratch for p in self.path.glob("*")):
                raise CheckpointError(f"{self.path} exists already. Give a new folder as --out.")
            return None
        try:
            with safe_open(file, "pt") as opened:  # type: ignore[no-untyped-call, unused-ignore]
                return RunRecord.model_validate_json((opened.metadata() or {}).get("record", ""))
        except (SafetensorError, ValidationError) as error:
            problem = explain(error) if isinstance(error, ValidationError) else error
            raise CheckpointError(
                f"Cannot resume from {file}: {problem}. Give a new folder as --out."
            ) from error

    def read_tensors(self) -> dict[str, Tensor]:
        """Return the `Learner.state` of the run that `read` found. In the 7B model it is 3 GB."""
        return {name: each.clone() for name, each in load_file(self.path / RESUME_FILE).items()}

    def lock_and_read(self) -> RunRecord | None:
        """As `read`, and keep other runs out until this one ends."""
        self._scratch.mkdir(parents=True, exist_ok=True)
        lock = self.enter_context((self._scratch / "lock").open("w"))
        try:
            # Not flock, which the loader's workers would hold on to after a kill.
            fcntl.lockf(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except (BlockingIOError, PermissionError):
            raise CheckpointError(
                f"Another run is training into {self.path}. End it, or give a new folder as --out."
            ) from None
        return self.read()

    def save(self, record: RunRecord, tensors: Mapping[str, Tensor]) -> None:
        on_host = {name: tensor.cpu().contiguous() for name, tensor in tensors.items()}
        draft = self._scratch / RESUME_FILE
        draft.write_bytes(save(on_host, {"record": record.model_dump_json()}))
        self._publish(draft)

    def finish(self, write_checkpoint: Callable[[Path], None]) -> None:
        """Write the checkpoint, and remove the resume file, which marks the run as finished."""
        draft = self._scratch / "checkpoint"
        draft.mkdir(exist_ok=True)
        write_checkpoint(draft)
        # Nothing loads a folder without a contract, so that comes last.
        for file in sorted(draft.iterdir(), key=lambda file: file.name == CONTRACT_FILE):
            self._publish(file)
        (self.path / RESUME_FILE).unlink()
        self.close()  # NFS cannot remove a folder in which a file is open
        shutil.rmtree(self._scratch)

    def _publish(self, draft: Path) -> None:
        _sync(draft)
        draft.replace(self.path / draft.name)
        _sync(self.path)

    def check_same(self, what: str, earlier: Mapping[str, Any], now: Mapping[str, Any]) -> None:
        """Raise CheckpointError if the unfinished run had other settings or data than this one."""
        lines = [f"  {key} was {a}, and is now {b}" for key, a, b in json_differences(earlier, now)]
        if lines:
            raise CheckpointError(
                "\n".join([f"{self.path} holds an unfinished run with other {what}:", *lines[:6]])
                + "\nRun it as before to resume, or give a new folder as --out."
            )


def json_differences(one: Any, other: Any) -> Iterator[tuple[str, str, str]]:
    """Yield the dotted key and both values, as text, wherever two JSON values differ."""
    for key, *values in differences(one, other):
        first, second = ("not set" if value is None else json.dumps(value) for value in values)
        yield key, first, second


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
