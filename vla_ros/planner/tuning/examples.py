"""Samples as the network's inputs, and the loss at their answers."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from inspect import signature
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor
from torch.nn.functional import cross_entropy
from torch.nn.utils.rnn import pad_sequence

from vla_ros.planner.cached_prompt import CachedPrompt, followed_by
from vla_ros.planner.decoding import Tokens
from vla_ros.planner.labelled import Sample
from vla_ros.planner.model import Images, Model

ReadImages = Callable[[Sample], Images]
# Logits that differ by less are the same but for rounding.
_SAME_LOGITS = 1e-3


@dataclass(frozen=True, eq=False)
class Example:
    """One sample, ready for training.

    Attributes:
        answer: The tokens to learn.
        text: The prompt's inputs that have a value for each token, each (1, tokens).
        encoded: The file with its images' tokens, or None if they cannot be kept.
    """

    sample: Sample
    answer: Tokens
    text: dict[str, Tensor]
    encoded: Path | None


class Examples:
    """Runs the frozen vision tower once for each scene, and keeps its output on disk.

    Some models, such as Qwen-VL, take more from an image than its tokens. Their tower runs at every
    step, on one sample at a time.

    Args:
        model: Not yet trained.
        answers: All that the vocabulary allows.
        first: Any sample. It shows how the model spells, and whether its images can be kept.
        read_images: Gives a sample's images.
        folder: For the tower's output.
    """

    def __init__(
        self,
        model: Model,
        answers: Sequence[str],
        first: Sample,
        read_images: ReadImages,
        folder: Path,
    ) -> None:
        self._model, self._network = model, model.network
        self._read_images, self._folder = read_images, folder
        self._files: dict[tuple[Path, ...], Path] = {}
        self._keeps_logits = "logits_to_keep" in signature(self._network.forward).parameters
        prompt = self._prompt(first)
        logits = CachedPrompt(self._network, prompt).logits_after([])
        self._tokens = _answer_tokens(model, answers, logits)
        self.keeps_images = self._tokens_suffice(prompt, logits)

    def prepare(self, sample: Sample) -> Example:
        answer = self._tokens[", ".join(sample.truth.values())]
        if not self.keeps_images:
            return Example(sample, answer, {}, None)
        prompt, scene = self._prompt(sample), tuple(sample.images)
        if scene not in self._files:
            self._files[scene] = self._folder / f"{len(self._files)}.safetensors"
            save_file({"tokens": self._image_tokens(prompt).cpu()}, self._files[scene])
        return Example(sample, answer, _text_of(prompt), self._files[scene])

    def loss(self, batch: Sequence[Example]) -> Tensor:
        """Return the mean over the batch of each answer's negative log-probability."""
        if self.keeps_images:
            rows = [
                self._embedded(each.text, load_file(str(each.encoded))["tokens"]) for each in batch
            ]
            rows = [self._answered(row, each) for row, each in zip(rows, batch, strict=True)]
            padded = {
                key: pad_sequence([row[key][0] for row in rows], batch_first=True)
                for key in rows[0]
            }
            return self._summed_loss(padded, batch) / len(batch)
        prompts = [self._answered(self._prompt(each.sample), each) for each in batch]
        losses = [self._summed_loss(p, [each]) for p, each in zip(prompts, batch, strict=True)]
        return torch.stack(losses).mean()

    def _summed_loss(self, inputs: Mapping[str, Any], batch: Sequence[Example]) -> Tensor:
        """`inputs` are padded on the right, and end with all but the last token of each answer."""
        mask = inputs["attention_mask"]
        # Counted back from the end of the padded rows, as the logits that are kept are.
        starts = [
            length - len(each.answer) - mask.shape[1]
            for length, each in zip(mask.sum(1).tolist(), batch, strict=True)
        ]
        kept = {"logits_to_keep": -min(starts)} if self._keeps_logits else {}
        logits = self._network(**inputs, **kept, use_cache=False).logits
        at_answers = [
            row[start:][: len(each.answer)]
            for row, start, each in zip(logits, starts, batch, strict=True)
        ]
        tokens = torch.tensor([t for each in batch for t in each.answer], device=logits.device)
        return cross_entropy(torch.cat(at_answers).float(), tokens, reduction="sum")

    def _prompt(self, sample: Sample) -> dict[str, Any]:
        prompt = dict(self._model.prompt(self._read_images(sample), sample.question))
        prompt.setdefault("attention_mask", torch.ones_like(prompt["input_ids"]))
        return prompt

    def _answered(self, prompt: Mapping[str, Any], example: Example) -> dict[str, Any]:
        return followed_by(self._network, prompt, example.answer[:-1])

    @torch.no_grad()
    def _image_tokens(self, prompt: Mapping[str, Any]) -> Tensor:
        """Run the network up to its language part. Returns (image tokens, width)."""

        def stop(_module: Any, _positional: Any, named: Mapping[str, Any]) -> None:
            raise _ReachedDecoderError(named["inputs_embeds"])

        with self._network.get_decoder().register_forward_pre_hook(stop, with_kwargs=True):
            try:
                self._network(**prompt)
            except _ReachedDecoderError as reached:
                embeddings: Tensor = reached.args[0]
        return embeddings[prompt["input_ids"] == self._network.config.image_token_id]

    def _embedded(self, text: Mapping[str, Tensor], image_tokens: Tensor) -> dict[str, Tensor]:
        """Return a prompt that has embeddings in place of its ids and pixels."""
        inputs = {key: value.to(self._network.device) for key, value in text.items()}
        ids = inputs.pop("input_ids")
        is_image = ids == self._network.config.image_token_id
        embeddings = self._network.get_input_embeddings()(ids.masked_fill(is_image, 0))
        embeddings[is_image] = image_tokens.to(embeddings)
        return {**inputs, "inputs_embeds": embeddings}

    @torch.no_grad()
    def _tokens_suffice(self, prompt: Mapping[str, Any], logits: Tensor) -> bool:
        """Whether the kept tokens give the logits that the pixels gave."""
        with suppress(Exception):  # each model that needs its pixels fails in a way of its own
            inputs = self._embedded(_text_of(prompt), self._image_tokens(prompt))
            again = CachedPrompt(self._network, inputs).logits_after([])
            return torch.allclose(again, logits, rtol=0, atol=_SAME_LOGITS)
        return False


class _ReachedDecoderError(Exception):
    """Carries the language part's input out of a pass that need go no further."""


def _text_of(prompt: Mapping[str, Any]) -> dict[str, Tensor]:
    wanted = ("input_ids", "attention_mask", "token_type_ids")
    return {key: value.cpu() for key, value in prompt.items() if key.endswith(wanted)}


def _answer_tokens(model: Model, answers: Sequence[str], logits: Tensor) -> dict[str, Tokens]:
    """Spell each answer as the model already prefers to, so that no step goes on learning that.

    An answer that begins another, as "go" begins "go slowly", is followed by an end token.
    """
    spelled = {
        answer: max(model.spellings(answer), key=lambda tokens: float(logits[tokens[0]]))
        for answer in answers
    }
    beginnings = {tokens[:n] for tokens in spelled.values() for n in range(len(tokens))}
    end = next(iter(model.end_tokens))
    return {
        answer: (*tokens, end) if tokens in beginnings else tokens
        for answer, tokens in spelled.items()
    }
