"""Describes each patch of an image with a frozen, pretrained vision encoder."""

import json

import torch
from torch import Tensor
from torch.nn import functional

from vla_ros.contract import Encoder
from vla_ros.errors import CheckpointError
from vla_ros.policies.compact.hub import download, load_model

_FILES = ("config.json", "preprocessor_config.json", "model.safetensors")
# These take any image size, and end their tokens with one for each patch.
_MODEL_TYPES = ("dinov2", "dinov2_with_registers")


def resolve_vision_encoder(name: str) -> Encoder:
    """Return the commit that `NAME` or `NAME@REVISION` stands for now."""
    name, _, revision = name.partition("@")
    folder = download(Encoder(name=name, revision=revision or "main"), _FILES[:1], "vision")
    return Encoder(name=name, revision=folder.name)


class VisionEncoder:
    """A DINOv2 model's last states. Images are stretched to a whole number of patches."""

    def __init__(self, encoder: Encoder, device: torch.device) -> None:
        config = download(encoder, _FILES[:1], "vision") / _FILES[0]
        kind = json.loads(config.read_bytes()).get("model_type")
        if kind not in _MODEL_TYPES:
            raise CheckpointError(
                f"The vision encoder {encoder.name} is of the type {kind!r}, and not "
                f"{' or '.join(_MODEL_TYPES)}. Use one such as facebook/dinov2-small."
            )
        folder = download(encoder, _FILES, "vision")
        preprocessing = json.loads((folder / _FILES[1]).read_bytes())
        self._mean, self._deviation = (
            255 * torch.tensor(preprocessing[key]).view(3, 1, 1)
            for key in ("image_mean", "image_std")
        )
        self._model = load_model(folder)
        self.width: int = self._model.config.hidden_size
        self.move(device)

    def move(self, device: torch.device) -> None:
        self._mean, self._deviation = self._mean.to(device), self._deviation.to(device)
        self._model.to(device)

    def grid(self, height: int, width: int) -> tuple[int, int]:
        """Return the rows and columns of patches in an image of this size."""
        side = self._model.config.patch_size
        return max(round(height / side), 1), max(round(width / side), 1)

    @torch.no_grad()
    def __call__(self, images: Tensor) -> Tensor:
        """Map (N, height, width, 3) uint8 to (N, rows, columns, self.width)."""
        rows, columns = self.grid(*images.shape[1:3])
        side = self._model.config.patch_size
        pixels = (images.permute(0, 3, 1, 2) - self._mean) / self._deviation
        pixels = functional.interpolate(pixels, (rows * side, columns * side), mode="bilinear")
        tokens = self._model(pixel_values=pixels).last_hidden_state[:, -rows * columns :]
        # A few channels of a transformer's states are far larger than the rest.
        return functional.layer_norm(tokens, (self.width,)).view(len(images), rows, columns, -1)
