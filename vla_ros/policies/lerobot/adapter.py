"""A PEFT adapter's files, and where the model is that it adapts."""

import os
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from vla_ros.errors import CheckpointError
from vla_ros.policies.checkpoints import find_checkpoint
from vla_ros.policies.lerobot.documents import read_document

ADAPTER_CONFIG = "adapter_config.json"
ADAPTER_WEIGHTS = "adapter_model.safetensors"
# Keys of the config that do not change what the adapted network computes.
_BOOKKEEPING = {"base_model_name_or_path", "revision", "peft_version", "inference_mode"}


class _Config(BaseModel, extra="allow"):
    base_model_name_or_path: str | None = None
    revision: str | None = None
    megatron_config: Any = None


class Adapter:
    """The adapter that `lerobot-train --peft...` wrote into `folder`.

    Attributes:
        base: The model that it was trained on, as a path or as OWNER/NAME.
        settings: All of its config that decides what it computes.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        config = read_document(folder / ADAPTER_CONFIG, _Config)
        if config.megatron_config:  # PEFT would import the module that the config names
            raise CheckpointError(
                f"{folder / ADAPTER_CONFIG} sets megatron_config. A checkpoint may not choose "
                "code to run."
            )
        if not (folder / ADAPTER_WEIGHTS).is_file():
            raise CheckpointError(
                f"{folder} is a PEFT adapter, but has no {ADAPTER_WEIGHTS}. Copy it again; a "
                "pickled adapter_model.bin is never opened."
            )
        self.base, self._revision = config.base_model_name_or_path or "", config.revision
        self.settings = config.model_dump(exclude=_BOOKKEEPING)

    def find_base(self, given: str) -> Path:
        """Return the folder of the base model, downloading it if need be.

        Args:
            given: A folder or a name on the hub, in place of the one that the adapter names.
        """
        if given:
            return find_checkpoint(given)
        cure = "Give its folder, or its name on the hub, as the option base."
        if not self.base:
            raise CheckpointError(f"The adapter {self.folder} does not name its base model. {cure}")
        # A relative path counts from where the trainer ran, which is usually above its output.
        for start in (*self.folder.parents, Path()):
            if os.path.isfile((path := start / os.path.expanduser(self.base)) / "config.json"):
                return path
        try:
            return find_checkpoint(f"{self.base}@{self._revision}" if self._revision else self.base)
        except CheckpointError as error:
            raise CheckpointError(
                f"The adapter {self.folder} was trained on the model '{self.base}', which cannot "
                f"be found. {cure} ({error})"
            ) from error
