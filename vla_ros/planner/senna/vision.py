"""From camera images to the tokens that stand for them in Senna's prompt."""

from collections.abc import Mapping
from math import isqrt
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn
from transformers import CLIPVisionConfig, CLIPVisionModel

from vla_ros.config.planner import PlannerSettings
from vla_ros.errors import CheckpointError
from vla_ros.planner.model import Images
from vla_ros.planner.pretrained import pretrained
from vla_ros.planner.senna.files import Tensors, take

# The vision tower, for a checkpoint whose shards hold no copy of it.
_CLIP = "openai/clip-vit-large-patch14-336"
# Its attention heads, which the tensors' shapes do not show.
_CLIP_HEADS = 16
# CLIP's normalisation of RGB values from 0 to 1.
_MEAN = np.array([0.48145466, 0.4578275, 0.40821073], np.float32)
_DEVIATION = np.array([0.26862954, 0.26130258, 0.27577711], np.float32)
# The mean colour, in levels to 255, with which images are padded to a square.
_PADDING = (122, 116, 104)


class Vision:
    """The vision tower, projector and adapter. It removes their weights from `tensors`."""

    def __init__(
        self, config: Mapping[str, Any], tensors: Tensors, settings: PlannerSettings
    ) -> None:
        self._padded = config.get("image_aspect_ratio") == "pad"
        self._layer = config.get("mm_vision_select_layer", -2)
        self._tower = tower = _tower(config, tensors, settings)
        self._side = tower.config.image_size
        patches = (self._side // tower.config.patch_size) ** 2
        projector = _perceptron(tensors, "model.mm_projector.", 2, tower.config.hidden_size)
        adapter = _perceptron(tensors, "model.img_adapter.adapter.", 3, patches)
        self._projector, self._adapter = (
            part.to(tower.device, tower.dtype) for part in (projector, adapter)
        )

    def pixels(self, images: Images) -> Tensor:
        """Return (views, 3, side, side)."""
        squares = np.stack([np.asarray(self._square(Image.fromarray(each))) for each in images])
        values = ((squares / 255).astype(np.float32) - _MEAN) / _DEVIATION
        return torch.from_numpy(values).permute(0, 3, 1, 2)

    def features(self, pixels: Tensor) -> Tensor:
        """Return (views, patches, the tower's width), without the class token."""
        pixels = pixels.to(self._tower.device, self._tower.dtype)
        states: list[Tensor] = self._tower(pixels, output_hidden_states=True).hidden_states
        return states[int(self._layer)][:, 1:]

    def tokens(self, images: Images) -> Tensor:
        """Return (views, tokens, Llama's width). The adapter mixes positions, not channels."""
        projected = self._projector(self.features(self.pixels(images)))
        tokens: Tensor = self._adapter(projected.mT).mT
        return tokens

    def _square(self, image: Image.Image) -> Image.Image:
        """Pad to a square if the config says so; otherwise the sides are cut off."""
        if self._padded:
            side = max(image.size)
            canvas = Image.new("RGB", (side, side), _PADDING)
            canvas.paste(image, ((side - image.width) // 2, (side - image.height) // 2))
            image = canvas
        width, height = (self._side * length // min(image.size) for length in image.size)
        left, top = (width - self._side) // 2, (height - self._side) // 2
        image = image.resize((width, height), Image.Resampling.BICUBIC)
        return image.crop((left, top, left + self._side, top + self._side))


def _tower(config: Mapping[str, Any], tensors: Tensors, settings: PlannerSettings) -> Any:
    """Return CLIP's vision model, from the shards if they hold a copy.

    That copy comes first, because the released config names a folder on its authors' machine.
    """
    weights = take(tensors, "model.vision_tower.vision_tower.vision_model.")
    if not weights:
        folder = Path(config.get("mm_vision_tower") or _CLIP)
        return pretrained(CLIPVisionModel, str(folder) if folder.is_dir() else _CLIP, settings)
    weights.pop("embeddings.position_ids", None)
    try:
        width, _, _, patch = weights["embeddings.patch_embedding.weight"].shape
        shapes = {
            "hidden_size": width,
            "patch_size": patch,
            "image_size": patch * isqrt(len(weights["embeddings.position_embedding.weight"])),
            "intermediate_size": len(weights["encoder.layers.0.mlp.fc1.weight"]),
            "num_hidden_layers": len({n.split(".")[2] for n in weights if n.startswith("encoder")}),
            "num_attention_heads": _CLIP_HEADS,
        }
    except KeyError as error:
        raise CheckpointError(f"The vision tower in the shards lacks {error}.") from error
    layout = CLIPVisionConfig.from_dict(shapes)
    weights = {f"vision_model.{name}": tensor for name, tensor in weights.items()}  # as on the hub
    return pretrained(CLIPVisionModel, None, settings, config=layout, state_dict=weights)


def _perceptron(tensors: Tensors, prefix: str, depth: int, width: int) -> nn.Module:
    """Return the `depth` linear layers under `prefix`, with GELUs between, for `width` inputs."""
    weights = take(tensors, prefix)
    layers: list[nn.Module] = []
    for index in range(0, 2 * depth, 2):
        if (weight := weights.get(f"{index}.weight")) is None:
            raise CheckpointError(
                f"The checkpoint lacks '{prefix}{index}.weight'. A plain LLaVA is for vlm."
            )
        layers += [nn.Linear(width, len(weight), device="meta"), nn.GELU()]
        width = len(weight)
    perceptron = nn.Sequential(*layers[:-1])
    try:
        perceptron.load_state_dict(weights, assign=True)
    except RuntimeError as error:
        raise CheckpointError(f"The tensors under '{prefix}' do not fit: {error}") from error
    return perceptron
