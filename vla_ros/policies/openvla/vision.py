"""From pixels to Llama's embeddings: two towers side by side, then the projector."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional

from vla_ros.policies.openvla.layers import linear, tower_block
from vla_ros.policies.openvla.layout import DINO, PATCH_SIDE, PATCHES, SIGLIP, Layout
from vla_ros.policies.openvla.weights import Group, under

Normalisation = tuple[tuple[float, ...], tuple[float, ...]]
"""Six means and six deviations: DINOv2's three channels, then SigLIP's."""
Block = Callable[..., Tensor]


class Vision:
    def __init__(self, layout: Layout, weights: Group, normalisation: Normalisation) -> None:
        self._towers = [
            (
                under(weights, at),
                [under(weights, f"{at}blocks.{i}.") for i in range(tower.depth - 1)],
            )
            for at, tower in ((DINO, layout.dino), (SIGLIP, layout.siglip))
        ]
        self._projector = under(weights, "projector.")
        self._sizes = (layout.dino, layout.siglip)
        device = self._projector["fc1.bias"].device
        self._mean, self._deviation = torch.tensor(normalisation, device=device)[..., None, None]

    def pixel_values(self, images: Tensor) -> Tensor:
        """Map (B, views, 224, 224, 3) uint8 to (B, views * 6, 224, 224) float32."""
        scaled = images.permute(0, 1, 4, 2, 3).float().div(255).repeat(1, 1, 2, 1, 1)
        return torch.flatten((scaled - self._mean) / self._deviation, 1, 2)

    def __call__(
        self, pixels: Tensor, condition: Tensor | None, block: Block = tower_block
    ) -> Tensor:
        """Map pixel values, and FiLM's (B, width), to (B, views * 256, width)."""
        embedded = self._embed(pixels)
        if condition is not None:
            views = len(embedded[0]) // len(pixels)
            condition = condition[:, None, None].expand(-1, views, 1, -1).flatten(0, 1)
        x = self._project(self._run(embedded, [slice(None)] * 2, condition, block))
        return x.reshape(len(pixels), -1, x.shape[2])

    def frozen_half(self, pixels: Tensor, block: Block) -> Tensor:
        """Map the pixel values of N views to (N, DINOv2's tokens, both towers' widths)."""
        lower = [slice(tower.frozen) for tower in self._sizes]
        dino, siglip = self._run(self._embed(pixels), lower, None, block)
        # SigLIP has no tokens in front of its patches.
        return torch.cat([dino, functional.pad(siglip, (0, 0, dino.shape[1] - PATCHES, 0))], dim=2)

    def adapted_half(self, encoded: Tensor, block: Block) -> Tensor:
        """Map what `frozen_half` gave to (N, 256, Llama's width)."""
        dino, siglip = torch.split(encoded, [tower.width for tower in self._sizes], dim=2)
        upper = [slice(tower.frozen, None) for tower in self._sizes]
        tokens = [dino.contiguous(), siglip[:, -PATCHES:].contiguous()]
        return self._project(self._run(tokens, upper, None, block))

    def _embed(self, pixels: Tensor) -> list[Tensor]:
        """Return each tower's first tokens, (views of the whole batch, tokens, width)."""
        views, tokens = pixels.reshape(-1, 2, 3, *pixels.shape[2:]), []
        for index, (stem, _) in enumerate(self._towers):
            squares = (
                views[:, index].unfold(2, PATCH_SIDE, PATCH_SIDE).unfold(3, PATCH_SIDE, PATCH_SIDE)
            )
            patches = squares.permute(0, 2, 3, 1, 4, 5).flatten(3).flatten(1, 2)
            x = linear(patches, stem, "patch_embed.proj") + stem["pos_embed"].to(pixels.dtype)
            if "cls_token" in stem:
                front = torch.cat([stem["cls_token"], stem["reg_token"]], dim=1).to(x.dtype)
                x = torch.cat([front.expand(len(x), -1, -1), x], dim=1)
            tokens.append(x)
        return tokens

    def _run(
        self, tokens: list[Tensor], which: list[slice], condition: Tensor | None, block: Block
    ) -> list[Tensor]:
        """Pass each tower's tokens through those of its blocks that `which` selects."""
        results = []
        for x, part, (_, blocks) in zip(tokens, which, self._towers, strict=True):
            for weights in blocks[part]:
                x = block(x, weights, condition)
            results.append(x)
        return results

    def _project(self, tokens: list[Tensor]) -> Tensor:
        x = torch.cat([each[:, -PATCHES:] for each in tokens], dim=2)
        x = functional.gelu(linear(x, self._projector, "fc1"))
        return linear(functional.gelu(linear(x, self._projector, "fc2")), self._projector, "fc3")
