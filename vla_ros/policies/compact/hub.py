"""Gets frozen, pretrained encoders from the Hugging Face hub, each at one commit."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import transformers
from huggingface_hub import hf_hub_download

from vla_ros.contract import Encoder
from vla_ros.errors import CheckpointError
from vla_ros.policies.importing import collector_paused


def download(encoder: Encoder, files: Iterable[str], role: str) -> Path:
    """Return the folder that holds these files. Its name is the commit."""
    try:
        # A file asked for by commit comes from the cache without a word to the network.
        paths = [hf_hub_download(encoder.name, file, revision=encoder.revision) for file in files]
    except Exception as error:
        raise CheckpointError(
            f"Cannot get the {role} encoder {encoder.name} ({error}). "
            "It is downloaded from huggingface.co once, and then works offline."
        ) from error
    return Path(paths[0]).parent


def load_model(folder: Path) -> Any:
    transformers.logging.disable_progress_bar()  # type: ignore[no-untyped-call, unused-ignore]
    with collector_paused():  # transformers imports most of itself only now
        model = transformers.AutoModel.from_pretrained(
            folder, trust_remote_code=False, use_safetensors=True
        )
    return model.float().eval()
