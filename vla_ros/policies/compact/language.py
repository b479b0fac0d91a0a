"""Embeds instructions with a frozen, pretrained sentence encoder."""

from pathlib import Path

import torch
import transformers
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

from vla_ros.contract import Encoder
from vla_ros.errors import CheckpointError
from vla_ros.policies.importing import collector_paused

DEFAULT_ENCODER = Encoder(
    name="sentence-transformers/all-MiniLM-L6-v2",
    revision="1110a243fdf4706b3f48f1d95db1a4f5529b4d41",
)
_FILES = ("config.json", "tokenizer.json", "model.safetensors")
_MAX_TOKENS = 128


class SentenceEncoder:
    """The mean of a transformers encoder's token states, scaled to unit length."""

    def __init__(self, encoder: Encoder, device: torch.device) -> None:
        try:
            # A file asked for by commit comes from the cache without a word to the network.
            paths = [hf_hub_download(encoder.name, f, revision=encoder.revision) for f in _FILES]
        except Exception as error:
            raise CheckpointError(
                f"Cannot get the language encoder {encoder.name} ({error}). "
                "It is downloaded from huggingface.co once, and then works offline."
            ) from error
        transformers.logging.disable_progress_bar()  # type: ignore[no-untyped-call, unused-ignore]
        self._tokenizer = Tokenizer.from_file(paths[1])
        self._tokenizer.no_padding()
        self._tokenizer.enable_truncation(_MAX_TOKENS)
        with collector_paused():  # transformers imports most of itself only now
            self._model = transformers.AutoModel.from_pretrained(
                Path(paths[0]).parent, trust_remote_code=False, use_safetensors=True
            )
        self.move(device)

    def move(self, device: torch.device) -> None:
        self._device = device
        self._model.to(device).eval()

    @torch.no_grad()
    def __call__(self, text: str) -> torch.Tensor:
        """Return (width,), on the device."""
        ids = torch.tensor([self._tokenizer.encode(text).ids], device=self._device)
        states = self._model(input_ids=ids).last_hidden_state[0]
        return torch.nn.functional.normalize(states.mean(dim=0), dim=0)
