"""Finds a checkpoint: a folder, a shipped one, or a name on the Hugging Face hub."""

import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from huggingface_hub import snapshot_download

from vla_ros.contract import CONTRACT_FILE, SHIPPED_CHECKPOINTS, Contract
from vla_ros.errors import CheckpointError, ConfigError, suggest

FINE_TUNE_FILE = "finetune.json"
"""Marks a folder that `vla-ros train --policy openvla-oft` wrote."""

_HUB_NAME = re.compile(r"(?P<repository>\w[\w.-]*/\w[\w.-]*)(@(?P<revision>\w[\w./-]*))?")
# What is downloaded by default. No code is ever fetched.
_WANTED = ["*.json", "*.safetensors", "*.pt"]
# Subfolders are skipped: OFT's holds an adapter that is already merged into its shards.
_UNWANTED = ["*/*"]
# From a subfolder that a back end asks for, only settings and tokenizers are downloaded.
_WANTED_IN_SUBFOLDERS = ["*.json", "*.txt", "*.model", "*.jinja"]


def find_checkpoint(
    name_or_path: str | Path,
    subfolders: Sequence[str] = (),
    files: Sequence[str] = _WANTED,
    nested: bool = False,
) -> Path:
    """Return the checkpoint's folder, downloading it first if it is on the hub.

    Args:
        name_or_path: A folder, a shipped checkpoint's name, or OWNER/NAME on the hub. That may
            end in @REVISION: a branch, a tag or a commit.
        subfolders: The only subfolders to download from.
        files: Patterns of the files to download from the top folder.
        nested: Whether those patterns may reach into subfolders too.
    """
    shipped = {folder.name: folder for folder in SHIPPED_CHECKPOINTS.iterdir()}
    name, path = str(name_or_path), Path(name_or_path).expanduser()
    if not name:
        raise ConfigError(f"No checkpoint is set. Give a folder, or one of: {', '.join(shipped)}.")
    if name in shipped and not (path / CONTRACT_FILE).is_file():
        return shipped[name]
    if path.is_dir():
        return path
    if not (on_hub := _HUB_NAME.fullmatch(name)):
        raise CheckpointError(
            f"The checkpoint '{name}' is neither a folder nor a shipped one. "
            + suggest(path.name, shipped)
        )
    repository, revision = on_hub["repository"], on_hub["revision"]
    try:
        folder = Path(
            snapshot_download(
                repository,
                revision=revision,
                allow_patterns=[*files],
                ignore_patterns=[] if nested else _UNWANTED,
            )
        )
        if inner := [
            f"{each}/{pattern}" for each in subfolders for pattern in _WANTED_IN_SUBFOLDERS
        ]:
            # The folder is named after its commit.
            snapshot_download(repository, revision=folder.name, allow_patterns=inner)
        return folder
    except Exception as error:
        raise CheckpointError(
            f"The checkpoint '{name}' is not a folder, and the hub did not give it: {error}"
        ) from error


def read_json(folder: Path, name: str, family: str) -> dict[str, Any]:
    """Return one of the files that every checkpoint of the family has."""
    try:
        return dict(json.loads((folder / name).read_bytes()))
    except (OSError, ValueError, TypeError) as error:
        raise CheckpointError(
            f"{folder} is not a whole {family} checkpoint: cannot read {name} ({error})."
        ) from error


def check_same_contract(new: Contract, running: Contract, checkpoint: str | Path) -> None:
    """Refuse a swap to a checkpoint whose contract differs in more than its statistics."""
    for key in Contract.model_fields:
        if key not in ("version", "statistics") and getattr(new, key) != getattr(running, key):
            raise CheckpointError(
                f"The contract of {checkpoint} has {key} {getattr(new, key)}, and the "
                f"running one {getattr(running, key)}. Restart the node to change it."
            )
