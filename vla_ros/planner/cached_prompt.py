"""Feeds a transformers model its prompt once, and then only the new tokens of its answer."""

from collections.abc import Mapping, Sequence
from inspect import signature
from typing import Any

import torch
from torch import Tensor

from vla_ros.errors import CheckpointError


class CachedPrompt:
    """One prompt, with the key-value cache of it and of the answer so far.

    Args:
        model: A transformers model that continues a prompt.
        prompt: Its arguments for a batch of one, with `input_ids` or `inputs_embeds`.

    Attributes:
        passes: How often the model has run.
    """

    def __init__(self, model: Any, prompt: Mapping[str, Any]) -> None:
        self.passes = 0
        self._model, self._prompt = model, prompt
        self._cache: Any = None
        self._cached_tokens = 0
        self._settings: dict[str, Any] = {"use_cache": True}
        known = signature(model.forward).parameters
        # In transformers 5.0 some models call the argument `cache`.
        self._cache_name = "cache" if "cache" in known else "past_key_values"
        if "logits_to_keep" in known:
            self._settings["logits_to_keep"] = 1

    @torch.inference_mode()
    def logits_after(self, answer: Sequence[int]) -> Tensor:
        """Return the next token's logits, (vocabulary,). `answer` must extend the last call's."""
        new = answer[self._cached_tokens :]
        if self.passes:
            inputs = {"input_ids": torch.tensor([new], dtype=torch.long, device=self._model.device)}
        else:
            inputs = followed_by(self._model, self._prompt, new)
        output = self._model(**inputs, **{self._cache_name: self._cache}, **self._settings)
        self._cache, self._cached_tokens = output[self._cache_name], len(answer)
        self.passes += 1
        logits: Tensor = output.logits[0, -1].float().cpu()
        if not logits.max().isfinite():
            raise CheckpointError(
                "the planner's model gave NaN or infinity. Its weights are damaged, or need "
                "planner.dtype to be bfloat16 or float32"
            )
        return logits


def followed_by(model: Any, prompt: Mapping[str, Any], tokens: Sequence[int]) -> dict[str, Any]:
    """Return a model's arguments for a batch of one, with `tokens` added to the prompt's end."""
    ids = torch.tensor([tokens], dtype=torch.long, device=model.device)
    inputs = dict(prompt)
    tails = {
        "input_ids": ids,
        "inputs_embeds": model.get_input_embeddings()(ids),
        "attention_mask": torch.ones_like(ids),
        **{key: torch.zeros_like(ids) for key in inputs if key.endswith("token_type_ids")},
    }
    for key in inputs.keys() & tails.keys():
        inputs[key] = torch.cat([inputs[key], tails[key].to(inputs[key].dtype)], dim=1)
    return inputs
