"""The network: the instruction steers each camera's convolutions, and an MLP gives the chunk."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import torch
from pydantic import Field
from torch import Tensor, nn

from vla_ros.contract import Contract, Statistics
from vla_ros.schema import Schema


class Architecture(Schema):
    """The sizes of the layers; stored beside the weights."""

    version: Literal[1] = 1
    sentence_width: int = Field(ge=1, le=8192)
    task_width: int = Field(default=32, ge=1, le=1024)
    channels: int = Field(default=32, ge=2, le=512)
    hidden_width: int = Field(default=384, ge=1, le=4096)


class Batch(NamedTuple):
    """B observations of H slots, un-normalised."""

    images: Sequence[Tensor]  # for each camera (B, H, height, width, 3), uint8
    sentence: Tensor  # (B, sentence_width)
    state: Tensor  # (B, H, joints)
    force: Tensor  # (B, H, features * 6); the last size is 0 without force
    mask: Tensor  # (B, H)


class Standardise(nn.Module):
    """Applies a contract's statistics on the device."""

    mean: Tensor
    scale: Tensor

    def __init__(self, statistics: Statistics, width: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.tensor(statistics.mean).view(width), persistent=False)
        self.register_buffer("scale", torch.tensor(statistics.scale).view(width), persistent=False)

    def forward(self, values: Tensor) -> Tensor:
        return (values - self.mean) / self.scale


class CameraEncoder(nn.Module):
    """Three convolutions, the last two modulated by the task (FiLM), then a spatial softmax.

    With language only at the MLP the network does not learn which object is meant.
    """

    def __init__(self, channels: int, task_width: int) -> None:
        super().__init__()
        self.patches = nn.Conv2d(3, channels // 2, 4, stride=4)
        self.convolutions = nn.ModuleList(
            [
                nn.Conv2d(channels // 2, channels, 3, stride=2, padding=1),
                nn.Conv2d(channels, channels, 3, padding=1),
            ]
        )
        self.film = nn.Linear(task_width, 2 * 2 * channels)

    def forward(self, images: Tensor, task: Tensor) -> Tensor:
        """Map (N, height, width, 3) uint8 to (N, 3 * channels): x, y and strength of each."""
        x = images.float()
        # Dividing by the mean brightness takes out most of a change of light.
        x = x.mul_(2 / (x.mean(dim=(1, 2, 3), keepdim=True) + 1)).sub_(2)
        x = self.patches(x.permute(0, 3, 1, 2))
        film = self.film(task).view(len(task), 2, 2, -1, 1, 1)
        for index, convolution in enumerate(self.convolutions):
            x = convolution(x.relu_()) * (1 + film[:, index, 0]) + film[:, index, 1]
        rows, columns = (torch.linspace(-1, 1, size, device=x.device) for size in x.shape[2:])
        logits = x.flatten(2).contiguous()
        places = (4 * logits).softmax(dim=2) @ torch.cartesian_prod(rows, columns)
        return torch.cat([2 * places.flatten(1), logits.max(dim=2).values.tanh()], dim=1)


class CompactNetwork(nn.Module):
    """Predicts every step of a chunk in one pass, so nothing returns to the host in between."""

    sentence_mean: Tensor
    sentence_scale: Tensor

    def __init__(self, contract: Contract, architecture: Architecture) -> None:
        super().__init__()
        self.architecture = architecture
        self._chunk_shape = (contract.action.chunk_length, contract.action.dimensions)
        joints = len(contract.state_joints)
        force_width = 6 * len(contract.force.features) if contract.force else 0
        self.state = Standardise(contract.statistics["state"], joints)
        self.force = Standardise(contract.statistics["force"], force_width)
        self.action = Standardise(contract.statistics["action"], contract.action.dimensions)
        self.register_buffer("sentence_mean", torch.zeros(architecture.sentence_width))
        self.register_buffer("sentence_scale", torch.ones(()))

        channels, hidden = architecture.channels, architecture.hidden_width
        self.task = nn.Linear(architecture.sentence_width, architecture.task_width)
        self.cameras = nn.ModuleList(
            CameraEncoder(channels, architecture.task_width) for _ in contract.cameras
        )
        slot_width = 3 * channels * len(contract.cameras) + joints + force_width + 1
        self.head = nn.Sequential(
            nn.Linear(contract.history * slot_width, hidden),
            nn.GELU(),
            nn.Linear(hidden, hidden),
            nn.GELU(),
            nn.Linear(hidden, hidden),
            nn.GELU(),
            nn.Linear(hidden, self._chunk_shape[0] * self._chunk_shape[1]),
        )

    def forward(self, batch: Batch) -> Tensor:
        """Return (B, steps, dimensions), un-normalised."""
        size, slots = batch.mask.shape
        task = self.task((batch.sentence - self.sentence_mean) / self.sentence_scale).tanh()
        task = task[:, None].expand(-1, slots, -1).flatten(0, 1)
        views = [
            encoder(images.flatten(0, 1), task).view(size, slots, -1)
            for encoder, images in zip(self.cameras, batch.images, strict=True)
        ]
        # A collision is many deviations out; asinh keeps it from drowning the other inputs.
        force = self.force(batch.force).asinh()
        features = torch.cat([*views, self.state(batch.state), force, batch.mask[..., None]], dim=2)
        actions: Tensor = self.head(features.flatten(1)).view(size, *self._chunk_shape)
        return actions * self.action.scale + self.action.mean
