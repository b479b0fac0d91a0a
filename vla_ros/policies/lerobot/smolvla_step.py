"""SmolVLA's whole inference as one function of tensors whose shapes never change.

It runs the layers of LeRobot's network, rounded as LeRobot rounds them, but nothing in it waits for
the host, so it can be captured as a CUDA graph. What the denoising steps share is computed once.
"""

import math
from typing import Any, NamedTuple

import torch
from lerobot.policies.smolvla.modeling_smolvla import create_sinusoidal_pos_embedding
from torch import Tensor
from torch.nn import functional

# SmolVLA rotates queries and keys with this base, whatever its backbone's config has.
_ROPE_WAVELENGTH = 10_000


class StepInput(NamedTuple):
    """One observation, preprocessed. T is the chunk's length, and A is `max_action_dim`.

    Attributes:
        images: (cameras, 3, height, width), from -1 to 1.
        image_mask: (cameras,), false for an empty camera.
        tokens, token_mask: (`tokenizer_max_length`,): the prompt, and which of it is not padding.
        state: (1, `max_state_dim`).
        noise: (T, A), where the flow starts.
        left_over: (T, A): the chunk underway.
        pull: (T, 1): how strongly each step is drawn to `left_over`. All 0 leaves it free.
    """

    images: Tensor
    image_mask: Tensor
    tokens: Tensor
    token_mask: Tensor
    state: Tensor
    noise: Tensor
    left_over: Tensor
    pull: Tensor


class _Rotation(NamedTuple):
    """Rotary position embedding for some positions. Both tables are (positions, head size)."""

    cos: Tensor
    signed_sin: Tensor

    def apply(self, heads: Tensor) -> Tensor:
        """Rotate (heads, positions, head size), and return it in float32."""
        swapped = heads.roll(heads.shape[-1] // 2, dims=-1)
        return (heads * self.cos + swapped * self.signed_sin).to(heads.dtype).float()


class _Memory(NamedTuple):
    """What a layer attends to. Both are (key-value heads, positions, head size)."""

    keys: Tensor
    values: Tensor


class SmolVlaStep:
    """Computes a normalised chunk, (T, A), from the fields of a `StepInput`.

    Args:
        policy: LeRobot's SmolVLAPolicy, on its device. Its weights may change in place.
        example: An input on that device, for its shapes.
    """

    def __init__(self, policy: Any, example: StepInput) -> None:
        self._config, self._flow = policy.config, policy.model
        self._core = core = policy.model.vlm_with_expert
        self._vlm = core.get_vlm_model()
        self._layers = core.get_model_layers([self._vlm.text_model, core.lm_expert])
        self._head_size = core.config.text_config.head_dim
        self._group = core.num_attention_heads // core.num_key_value_heads
        device, config = example.noise.device, policy.config
        self._patch_positions = _patch_positions(self._vlm.vision_model, example.images[:1])
        self._image_start = self._flow.global_image_start_token.to(device)
        self._image_end = self._flow.image_end_token.to(device)
        self._times = [1.0 + step * (-1.0 / config.num_steps) for step in range(config.num_steps)]
        self._time_embeddings = create_sinusoidal_pos_embedding(
            torch.tensor(self._times, dtype=torch.float32, device=device),
            *(core.expert_hidden_size, config.min_period, config.max_period),
            device=device,
        )
        self._max_guidance = config.rtc_config.max_guidance_weight if config.rtc_config else 0.0

    def __call__(self, *tensors: Tensor) -> Tensor:
        given = StepInput(*tensors)
        embeddings, present = self._embed_prefix(given)
        memories = self._read_prefix(embeddings, present)
        return self._denoise(given, memories, present)

    def _embed_prefix(self, given: StepInput) -> tuple[Tensor, Tensor]:
        """Return images, prompt and state as (positions, width), and which are not padding."""
        vision, embed = self._vlm.vision_model, self._core.embed_language_tokens
        patches = vision.embeddings.patch_embedding(given.images.to(vision.dtype))
        positions = vision.embeddings.position_embedding(self._patch_positions)
        hidden = vision.encoder(inputs_embeds=patches.flatten(2).transpose(1, 2) + positions)
        views = self._vlm.connector(vision.post_layernorm(hidden.last_hidden_state))
        views = views * views.new_full((), math.sqrt(views.shape[-1]))
        seen = given.image_mask[:, None].expand(views.shape[:2])
        if self._config.add_image_special_tokens:
            start, end = (
                embed(t).expand(len(views), -1, -1) for t in (self._image_start, self._image_end)
            )
            views = torch.cat([start, views, end], dim=1)
            seen = functional.pad(seen, (start.shape[1], end.shape[1]), value=True)
        words = embed(given.tokens)
        parts = (
            views.flatten(0, 1),
            words * math.sqrt(words.shape[-1]),
            self._flow.state_proj(given.state),
        )
        return torch.cat(parts), torch.cat([seen.flatten(), given.token_mask, seen.new_ones(1)])

    def _read_prefix(self, hidden: Tensor, present: Tensor) -> list[_Memory]:
        """Run the language model, and return each layer's keys and values."""
        rotation, count = self._rotation(present.cumsum(0) - 1), len(present)
        index = torch.arange(count, device=hidden.device)
        # The state comes last, and only it sees itself.
        bias = self._bias(present & ((index < count - 1) | (index[:, None] == count - 1)))
        memories, layers = [], self._layers[0]
        for layer in layers:
            normed = _normed(layer, hidden)
            memories.append(self._memory(layer, normed, rotation))
            if layer is not layers[-1]:  # whose output nothing reads
                hidden = self._attend(layer, hidden, normed, rotation, memories[-1], bias)
        return memories

    def _denoise(self, given: StepInput, memories: list[_Memory], present: Tensor) -> Tensor:
        """Integrate the expert's flow from the noise, drawn toward the chunk underway."""
        actions, flow = given.noise, self._flow
        steps = torch.arange(len(actions), device=actions.device)
        prefix_seen = present.expand(len(actions), -1)
        # Some layers attend to the prefix and the earlier actions, and the others to the prefix.
        joint_bias = self._bias(torch.cat([prefix_seen, steps <= steps[:, None]], dim=1))
        cross_bias = self._bias(prefix_seen)
        after_prefix, from_zero = self._rotation(present.sum() + steps), self._rotation(steps)
        layers = [
            (layer, True, self._projected(layer, memory))
            if self._is_cross(index)
            else (layer, False, memory)
            for index, (layer, memory) in enumerate(zip(self._layers[1], memories, strict=True))
            if layer is not None
        ]
        for time, time_embedding in zip(self._times, self._time_embeddings, strict=True):
            hidden = flow.action_in_proj(actions)
            hidden = torch.cat([hidden, time_embedding.to(hidden.dtype).expand_as(hidden)], dim=1)
            hidden = flow.action_time_mlp_out(functional.silu(flow.action_time_mlp_in(hidden)))
            for layer, is_cross, memory in layers:
                normed = _normed(layer, hidden)
                if is_cross:
                    hidden = self._attend(layer, hidden, normed, from_zero, memory, cross_bias)
                else:
                    own = self._memory(layer, normed, after_prefix)
                    both = _Memory(
                        *(torch.cat(pair, dim=1) for pair in zip(memory, own, strict=True))
                    )
                    hidden = self._attend(layer, hidden, normed, after_prefix, both, joint_bias)
            velocity = flow.action_out_proj(self._core.lm_expert.norm(hidden).float())
            miss = (given.left_over - (actions - time * velocity)) * given.pull
            velocity = velocity - _guidance(time, self._max_guidance) * miss
            actions = actions + (-1.0 / len(self._times)) * velocity
        return actions

    def _is_cross(self, index: int) -> bool:
        every = self._core.self_attn_every_n_layers
        return "cross" in self._core.attention_mode and not (every > 0 and index % every == 0)

    def _rotation(self, positions: Tensor) -> _Rotation:
        pairs = torch.arange(self._head_size // 2, dtype=torch.float32, device=positions.device)
        angles = positions[:, None].float() / _ROPE_WAVELENGTH ** (2.0 / self._head_size * pairs)
        cos, sin = angles.cos(), angles.sin()
        return _Rotation(torch.cat([cos, cos], dim=1), torch.cat([-sin, sin], dim=1))

    def _bias(self, seen: Tensor) -> Tensor:
        """Turn (queries, keys) into what is added to the scores of the heads that share a key."""
        bias = torch.zeros_like(seen, dtype=torch.float32).masked_fill(~seen, -math.inf)
        return bias.repeat(self._group, 1)

    def _heads(self, values: Tensor) -> Tensor:
        return values.view(len(values), -1, self._head_size).transpose(0, 1)

    def _memory(self, layer: Any, normed: Tensor, rotation: _Rotation) -> _Memory:
        attention = layer.self_attn
        keys = rotation.apply(self._heads(attention.k_proj(normed)))
        return _Memory(keys, self._heads(attention.v_proj(normed)))

    def _projected(self, layer: Any, memory: _Memory) -> _Memory:
        """Return the language model's keys and values, as the expert's `layer` projects them."""
        keys, values = (
            self._heads(project(heads.transpose(0, 1).flatten(1).to(project.weight.dtype)))
            for project, heads in zip(
                (layer.self_attn.k_proj, layer.self_attn.v_proj), memory, strict=True
            )
        )
        return _Memory(keys.float(), values)

    def _attend(
        self,
        layer: Any,
        hidden: Tensor,
        normed: Tensor,
        rotation: _Rotation,
        memory: _Memory,
        bias: Tensor,
    ) -> Tensor:
        """Return the output of a layer, (positions, width), whose input is `hidden`."""
        attention = layer.self_attn
        queries = rotation.apply(self._heads(attention.q_proj(normed)))
        grouped = queries.reshape(len(memory.keys), -1, self._head_size)
        scores = torch.baddbmm(bias, grouped, memory.keys.mT, alpha=self._head_size**-0.5)
        mixed = torch.bmm(scores.softmax(dim=-1).to(memory.values.dtype), memory.values)
        mixed = mixed.view(queries.shape).transpose(0, 1).flatten(1)
        # The sums are in place, so that they have the layer's dtype and not the wider of the two.
        hidden = attention.o_proj(mixed.to(attention.o_proj.weight.dtype)).add_(hidden)
        output: Tensor = layer.mlp(layer.post_attention_layernorm(hidden)).add_(hidden)
        return output


def _normed(layer: Any, hidden: Tensor) -> Tensor:
    normed: Tensor = layer.input_layernorm(hidden)
    return normed.to(layer.self_attn.q_proj.weight.dtype)


def _guidance(time: float, most: float) -> float:
    """Return real-time chunking's guidance weight. `time` runs from 1, noise, to 0."""
    done = 1 - time
    return min(most, (time**2 + done**2) / (time * done)) if done else most


def _patch_positions(vision: Any, image: Tensor) -> Tensor:
    """Return the rows of the position table that the vision tower uses for an image of this size.

    It finds them anew for each image, in a way that waits for the host.
    """
    asked: list[Tensor] = []
    table = vision.embeddings.position_embedding
    with table.register_forward_pre_hook(lambda _, arguments: asked.append(arguments[0])):
        vision(pixel_values=image.to(vision.dtype))
    return asked[0]
