"""From pixels to Llama's embeddings: two towers side by side, then the projector."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional

from vla_ros.policies.openvla.layers import linear, tower_block
from vla_ros.policies.openvla.layout import DINO, PATCH_SIDE, PATCHES, SIGLIP, Layout
from vla_ros.policies.openvla.weights import Weights

Normalisation = tuple[tuple[float, ...], tuple[float, ...]]
"""Six means and six deviations: DINOv2's three channels, then SigLIP's."""


class Vision:
    def __init__(self, layout: Layout, weights: Weights, normalisation: Normalisation) -> None:
        self._towers = [
            (weights.under(at), [weights.under(f"{at}blocks.{i}.") for i in range(tower.depth - 1)])
            for at, tower in ((DINO, layout.dino), (SIGLIP, layout.siglip))
        ]
        self._projector = weights.under("projector.")
        device = self._projector["fc1.bias"].device
        self._mean, self._deviation = torch.tensor(normalisation, device=device)[..., None, None]

    def pixel_values(self, images: Tensor) -> Tensor:
        """Map (B, views, 224, 224, 3) uint8 to (B, views * 6, 224, 224) float32."""
        scaled = images.permute(0, 1, 4, 2, 3).float().div(255).repeat(1, 1, 2, 1, 1)
        return torch.flatten((scaled - self._mean) / self._deviation, 1, 2)

    def __call__(
        self, pixels: Tensor, condition: Tensor | None, block: Callable[..., Tensor] = tower_block
    ) -> Tensor:
        """Map pixel values, and FiLM's (B, width), to (B, views * 256, width)."""
        views = pixels.reshape(-1, 2, 3, *pixels.shape[2:])
        if condition is not None:
            condition = condition[:, None, None].expand(-1, len(views) // len(pixels), 1, -1)
            condition = condition.flatten(0, 1)
        features = []
        for index, (stem, blocks) in enumerate(self._towers):
            squares = (
                views[:, index].unfold(2, PATCH_SIDE, PATCH_SIDE).unfold(3, PATCH_SIDE, PATCH_SIDE)
            )
            patches = squares.permute(0, 2, 3, 1, 4, 5).flatten(3).flatten(1, 2)
            x = linear(patches, stem, "patch_embed.proj") + stem["pos_embed"].to(pixels.dtype)
            if "cls_token" in stem:
                front = torch.cat([stem["cls_token"], stem["reg_token"]], dim=1).to(x.dtype)
                x = torch.cat([front.expand(len(x), -1, -1), x], dim=1)
            for weights in blocks:
                x = block(x, weights, condition)
            features.append(x[:, -PATCHES:])
        x = functional.gelu(linear(torch.cat(features, dim=2), self._projector, "fc1"))
        x = linear(functional.gelu(linear(x, self._projector, "fc2")), self._projector, "fc3")
        return x.reshape(len(pixels), -1, x.shape[2])
