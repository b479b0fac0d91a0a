"""Turns an instruction into the token ids that the model was trained on."""

from collections.abc import Sequence
from pathlib import Path

import torch
from tokenizers import Tokenizer
from torch.nn.utils.rnn import pad_sequence

from vla_ros.errors import CheckpointError, InputError

# Llama's </s>.
END_TOKEN = 2
# The token that OpenVLA adds to Llama's vocabulary for padding.
PAD_TOKEN = 32000
# SentencePiece's lone space. In training it stood between "Out:" and the first action token.
_SPACE_TOKEN = 29871
# Far longer than any real instruction. It bounds the time and memory of one step.
_MAX_CHARACTERS = 1000


class Prompter:
    def __init__(self, folder: Path) -> None:
        try:
            self._tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
        except Exception as error:  # the library raises nothing narrower
            raise CheckpointError(f"Cannot read {folder / 'tokenizer.json'}: {error}") from error
        # A trainer may have saved its own settings; and "</s>" in an instruction is only text.
        self._tokenizer.no_padding()
        self._tokenizer.no_truncation()
        self._tokenizer.encode_special_tokens = True

    def __call__(self, instruction: str) -> list[int]:
        if len(instruction) > _MAX_CHARACTERS:
            raise InputError(
                f"the instruction has {len(instruction)} characters; the limit is {_MAX_CHARACTERS}"
            )
        prompt = f"In: What action should the robot take to {instruction.lower()}?\nOut:"
        return [*self._tokenizer.encode(prompt).ids, _SPACE_TOKEN]

    def batch(self, instructions: Sequence[str]) -> tuple[torch.Tensor, torch.Tensor]:
        """Return the prompts, padded on the right to (B, P), and their lengths, (B,)."""
        prompts = [torch.tensor(self(text)) for text in instructions]
        ids = pad_sequence(prompts, batch_first=True, padding_value=PAD_TOKEN)
        return ids, torch.tensor([len(prompt) for prompt in prompts])
