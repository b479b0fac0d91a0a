"""One whole step, from pixels to tokens or actions.

No shape and no branch depends on a tensor's value, and nothing is read back to the host, so a step
can be captured once and replayed.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from vla_ros.policies.openvla import layers
from vla_ros.policies.openvla.actions import ACTION_TOKENS
from vla_ros.policies.openvla.layout import HEAD, HEAD_BLOCKS, LLAMA, LM_HEAD, PROPRIO, Layout
from vla_ros.policies.openvla.prompts import END_TOKEN
from vla_ros.policies.openvla.vision import Normalisation, Vision
from vla_ros.policies.openvla.weights import Group, under

# Of the L1 head's layer norms: torch's default.
_HEAD_EPSILON = 1e-5


@dataclass(frozen=True)
class Decoding:
    """`causal` and `bidirectional` decode every value of the chunk in one pass."""

    kind: Literal["autoregressive", "causal", "bidirectional"]
    chunk: int
    dimensions: int
    temperature: float = 0.0

    @property
    def values(self) -> int:
        return self.chunk * self.dimensions


_NOTHING = torch.zeros(0)


class StepInput(NamedTuple):
    """A batch. The last two are for a fine-tuned model, which also takes other `images`."""

    images: Tensor  # (B, views, 224, 224, 3), uint8
    ids: Tensor  # (B, P): each prompt, padded on the right
    lengths: Tensor  # (B,)
    proprio: Tensor = _NOTHING  # (B, proprio width), normalised
    noise: Tensor = _NOTHING  # (B, values, 256): Gumbel noise, which makes an argmax a sample
    summaries: Tensor = _NOTHING  # (B, H, views, cells, features): the frames of the history
    readings: Tensor = _NOTHING  # (B, H, values): its joints, sensors and mask, standardised


class StepOutput(NamedTuple):
    """`choices` is token ids, or with an L1 head normalised actions, which have no logits."""

    hidden: Tensor  # (B, values, width), after the final norm
    choices: Tensor  # (B, values)
    logits: Tensor | None = None  # (B, values, tokens chosen among)


class Blocks(NamedTuple):
    """The two functions that nearly all the time goes into, plain or compiled."""

    tower: Callable[..., Tensor] = layers.tower_block
    llama: Callable[..., Tensor] = layers.llama_layer


class Network:
    """The towers, Llama and the action head, as functions of `weights`."""

    def __init__(
        self, layout: Layout, weights: Group, normalisation: Normalisation, dtype: torch.dtype
    ) -> None:
        self.vision = Vision(layout, weights, normalisation)
        self._layout, self._dtype = layout, dtype
        self._llama, self._head = under(weights, LLAMA), under(weights, HEAD)
        self._proprio, self._lm_head = under(weights, PROPRIO), weights[LM_HEAD]
        depth = layout.llama.num_hidden_layers
        self._layers = [under(weights, f"{LLAMA}layers.{index}.") for index in range(depth)]
        self._head_width = layout.llama.hidden_size // layout.llama.num_attention_heads
        exponents = torch.arange(0, self._head_width, 2).float() / self._head_width
        self._frequencies = (1 / layout.llama.rope_theta**exponents).to(self._lm_head.device)

    def step(self, given: StepInput, decoding: Decoding, blocks: Blocks = Blocks()) -> StepOutput:  # noqa: B008
        """Decide for a batch.

        Args:
            given: The batch, on the weights' device.
            decoding: How many values to give, and how.
            blocks: The plain or the compiled blocks.
        """
        if decoding.kind == "autoregressive":
            return self._autoregressive(given, decoding, blocks)
        return self._parallel(given, decoding, blocks)

    def _autoregressive(self, given: StepInput, decoding: Decoding, blocks: Blocks) -> StepOutput:
        x, last = self._sequence(given, self._embed(given.ids), None, blocks)
        slots = torch.arange(x.shape[1] + decoding.values, device=x.device)
        shape = (len(x), self._layout.llama.num_attention_heads, len(slots), self._head_width)
        caches = [(x.new_zeros(shape), x.new_zeros(shape)) for _ in self._layers]
        x = self._decoder(x, slots[None, : x.shape[1]].repeat(len(x), 1), None, caches, blocks)
        hidden = self._hidden_at(x, last)

        steps = []
        for index in range(decoding.values):
            noise = given.noise[:, index : index + 1]
            steps.append(
                self._choose_tokens(
                    hidden, noise, decoding, whole_vocabulary=not decoding.temperature
                )
            )
            if index + 1 < decoding.values:
                # Each token takes the next slot after its own prompt, over the padding.
                position = last + 1 + index
                mask = (slots <= position)[:, None, None]
                x = self._decoder(self._embed(steps[-1].choices), position, mask, caches, blocks)
                hidden = self._final_norm(x)
        return StepOutput(*(torch.cat(parts, dim=1) for parts in zip(*steps, strict=True)))

    def _parallel(self, given: StepInput, decoding: Decoding, blocks: Blocks) -> StepOutput:
        hidden = self._read_out(given, decoding, blocks)
        if self._head:
            return StepOutput(hidden, self._l1_head(hidden, decoding))
        return self._choose_tokens(hidden, given.noise, decoding, whole_vocabulary=False)

    def _read_out(self, given: StepInput, decoding: Decoding, blocks: Blocks) -> Tensor:
        """Return the hidden state of every value of the chunk, (B, values, width), in one pass."""
        # After each prompt come zero vectors for the values, the end token, and only then padding.
        count, lengths = decoding.values, given.lengths[:, None]
        ids = functional.pad(given.ids, (0, count + 1))
        columns = torch.arange(ids.shape[1], device=ids.device)
        is_end = columns == lengths + count
        text = (
            self._embed(ids.masked_fill(is_end, END_TOKEN))
            * (is_end | (columns < lengths))[..., None]
        )
        condition = None
        if self._layout.film:
            condition = (text.float().sum(dim=1) / (lengths + 1)).to(self._dtype)
        x, last = self._sequence(given, text, condition, blocks)

        positions = torch.arange(x.shape[1], device=x.device)[None].repeat(len(x), 1)
        mask = None
        if decoding.kind == "bidirectional":
            mask = (positions <= last + count + 1)[:, None, None]
        x = self._decoder(x, positions, mask, None, blocks)
        # The read-out starts on the prompt's last token, one place before the first zero vector.
        return self._hidden_at(x, last + columns[:count])

    def _patches(self, given: StepInput, condition: Tensor | None, blocks: Blocks) -> Tensor:
        pixels = self.vision.pixel_values(given.images).to(self._dtype)
        return self.vision(pixels, condition, blocks.tower)

    def _sequence(
        self, given: StepInput, text: Tensor, condition: Tensor | None, blocks: Blocks
    ) -> tuple[Tensor, Tensor]:
        """Insert the image patches and proprioception after the text's first token.

        Returns:
            Llama's input, (B, T, width), and the position of each prompt's last token, (B, 1).
        """
        inserted = [self._patches(given, condition, blocks)]
        if self._proprio:
            inner = functional.gelu(
                layers.linear(given.proprio.to(self._dtype), self._proprio, "fc1")
            )
            inserted.append(layers.linear(inner, self._proprio, "fc2")[:, None])
        x = torch.cat([text[:, :1], *inserted, text[:, 1:]], dim=1)
        return x, given.lengths[:, None] - 1 + (x.shape[1] - text.shape[1])

    def _decoder(
        self,
        x: Tensor,
        positions: Tensor,
        mask: Tensor | None,
        caches: list[tuple[Tensor, Tensor]] | None,
        blocks: Blocks,
    ) -> Tensor:
        angles = (positions[:, None, :, None] * self._frequencies).repeat(1, 1, 1, 2)
        rope = (angles.cos().to(x.dtype), angles.sin().to(x.dtype))
        epsilon = self._layout.llama.rms_norm_eps
        for index, weights in enumerate(self._layers):
            cache = caches[index] if caches else None
            x = blocks.llama(x, weights, rope, mask, cache, positions, epsilon)
        return x

    def _embed(self, ids: Tensor) -> Tensor:
        return functional.embedding(ids, self._llama["embed_tokens.weight"]).to(self._dtype)

    def _hidden_at(self, x: Tensor, positions: Tensor) -> Tensor:
        return self._final_norm(x.gather(1, positions[..., None].expand(-1, -1, x.shape[2])))

    def _final_norm(self, x: Tensor) -> Tensor:
        return layers.rms_norm(x, self._llama["norm.weight"], self._layout.llama.rms_norm_eps)

    def _choose_tokens(
        self, hidden: Tensor, noise: Tensor, decoding: Decoding, whole_vocabulary: bool
    ) -> StepOutput:
        """Pick a token for each hidden state, by default among the action tokens only."""
        rows = (
            self._lm_head
            if whole_vocabulary
            else self._lm_head[ACTION_TOKENS.start : ACTION_TOKENS.stop]
        )
        logits = functional.linear(hidden, rows.to(hidden.dtype)).float()
        scores = logits / decoding.temperature + noise if decoding.temperature else logits
        tokens = scores.argmax(dim=2) + (0 if whole_vocabulary else ACTION_TOKENS.start)
        return StepOutput(hidden, tokens, logits)

    def _l1_head(self, hidden: Tensor, decoding: Decoding, context: Tensor | None = None) -> Tensor:
        """Map hidden states, (B, values, width), to normalised actions, (B, values).

        `context`, (B, steps, width), is added after the first layer.
        """

        def layer(x: Tensor, norm: str, name: str) -> Tensor:
            return layers.linear(
                layers.layer_norm(x, self._head, norm, _HEAD_EPSILON), self._head, name
            )

        x = layer(hidden.reshape(len(hidden), decoding.chunk, -1), "layer_norm1", "fc1").relu()
        if context is not None:
            x = x + context
        for block in range(HEAD_BLOCKS):
            at = f"mlp_resnet_blocks.{block}.ffn"
            x = x + layer(x, f"{at}.0", f"{at}.1").relu()
        # In float32: in 16 bits, absolute joint targets would come in steps of milliradians.
        return layer(x.float(), "layer_norm2", "fc2").flatten(1)
