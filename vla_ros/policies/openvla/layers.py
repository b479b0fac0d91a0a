"""The blocks of the towers and of Llama, as functions of their weights.

Each weight is cast to its input's dtype where it is used. On a GPU that does nothing; on a CPU it
lets 16-bit weights be computed with in 32 bits without doubling their memory.
"""

import torch
from torch import Tensor
from torch.nn import functional

from vla_ros.policies.openvla.layout import TOWER_HEADS
from vla_ros.policies.openvla.weights import Group

# Of the towers' layer norms, as in timm's vision transformers.
_TOWER_EPSILON = 1e-6
# What the product of two LoRA factors counts for in training: upstream's alpha over its rank.
LORA_SCALE = 0.5


def linear(x: Tensor, weights: Group, name: str) -> Tensor:
    """Apply the layer `name`, whose matrix may be in 8 bits or, in training, have LoRA factors."""
    matrix, bias = weights[f"{name}.weight"], weights.get(f"{name}.bias")
    if (scale := weights.get(f"{name}.weight_scale")) is not None:
        # Scaled before the product, which in float16 would otherwise overflow.
        matrix = matrix * scale
    y = functional.linear(
        x, matrix.to(x.dtype).flatten(1), None if bias is None else bias.to(x.dtype)
    )
    if (a := weights.get(f"{name}.lora_a")) is None:
        return y
    # A pair for each matrix of the stack: (matrices, rank, inputs) and (matrices, outputs, rank).
    b = LORA_SCALE * weights[f"{name}.lora_b"].to(x.dtype)
    reduced = functional.linear(x, a.flatten(0, 1).to(x.dtype)).chunk(len(a), dim=-1)
    return y + torch.cat([functional.linear(*pair) for pair in zip(reduced, b, strict=True)], -1)


def layer_norm(x: Tensor, weights: Group, name: str, epsilon: float) -> Tensor:
    gain, bias = weights[f"{name}.weight"].to(x.dtype), weights[f"{name}.bias"].to(x.dtype)
    return functional.layer_norm(x, gain.shape, gain, bias, epsilon)


def rms_norm(x: Tensor, gain: Tensor, epsilon: float) -> Tensor:
    wide = x.float()
    unit = wide * torch.rsqrt(wide.square().mean(dim=-1, keepdim=True) + epsilon)
    return gain.to(x.dtype) * unit.to(x.dtype)


def _split_heads(qkv: Tensor, heads: int) -> tuple[Tensor, ...]:
    """Map (B, T, 3 * width) to queries, keys and values of (B, heads, T, head width)."""
    return qkv.view(*qkv.shape[:2], 3, heads, -1).permute(2, 0, 3, 1, 4).unbind()


def _layer_scale(x: Tensor, weights: Group, name: str) -> Tensor:
    factor = weights.get(f"{name}.scale_factor")
    return x if factor is None else x * factor.to(x.dtype)


def tower_block(x: Tensor, weights: Group, condition: Tensor | None) -> Tensor:
    """One block of a vision transformer.

    Args:
        x: (N, tokens, width).
        weights: This block's.
        condition: FiLM's summary of the instruction, (N, 1, Llama's width), or None.

    Returns:
        (N, tokens, width).
    """
    qkv = linear(layer_norm(x, weights, "norm1", _TOWER_EPSILON), weights, "attn.qkv")
    q, k, v = _split_heads(qkv, TOWER_HEADS)
    attended = functional.scaled_dot_product_attention(q, k, v).transpose(1, 2).flatten(2)
    x = x + _layer_scale(linear(attended, weights, "attn.proj"), weights, "ls1")
    if condition is not None:
        x = x * (1 + linear(condition, weights, "scale")) + linear(condition, weights, "shift")
    inner = functional.gelu(
        linear(layer_norm(x, weights, "norm2", _TOWER_EPSILON), weights, "mlp.fc1")
    )
    return x + _layer_scale(linear(inner, weights, "mlp.fc2"), weights, "ls2")


def _rotate(x: Tensor, rope: tuple[Tensor, Tensor]) -> Tensor:
    first, second = x.chunk(2, dim=-1)
    return x * rope[0] + torch.cat([-second, first], dim=-1) * rope[1]


def llama_layer(
    x: Tensor,
    weights: Group,
    rope: tuple[Tensor, Tensor],
    mask: Tensor | None,
    cache: tuple[Tensor, Tensor] | None,
    positions: Tensor,
    epsilon: float,
) -> Tensor:
    """One decoder layer.

    Args:
        x: (B, T, width).
        weights: This layer's.
        rope: RoPE's cosines and sines, each (B, 1, T, head width).
        mask: (B, 1, 1, keys), true where a key may be seen; None for causal attention within `x`.
        cache: Keys and values, (B, heads, slots, head width), which `x` is written into. With a
            mask, attention is over the cache.
        positions: (B, T), which are also the slots of the cache.
        epsilon: Of the norms.
    """
    heads = x.shape[2] // rope[0].shape[3]
    qkv = linear(
        rms_norm(x, weights["input_layernorm.weight"], epsilon), weights, "self_attn.qkv_proj"
    )
    q, k, v = _split_heads(qkv, heads)
    q, k = _rotate(q, rope), _rotate(k, rope)
    if cache is not None:
        rows = torch.arange(len(x), device=x.device)[:, None]
        cache[0][rows, :, positions] = k.transpose(1, 2)
        cache[1][rows, :, positions] = v.transpose(1, 2)
        if mask is not None:
            k, v = cache
    attended = functional.scaled_dot_product_attention(q, k, v, mask, is_causal=mask is None)
    x = x + linear(attended.transpose(1, 2).flatten(2), weights, "self_attn.o_proj")
    normed = rms_norm(x, weights["post_attention_layernorm.weight"], epsilon)
    gate, up = linear(normed, weights, "mlp.gate_up_proj").chunk(2, dim=-1)
    return x + linear(functional.silu(gate) * up, weights, "mlp.down_proj")
