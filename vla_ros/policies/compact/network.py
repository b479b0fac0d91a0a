"""The network: the instruction steers each camera's convolutions, and an MLP gives the chunk."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import torch
from pydantic import Field
from torch import Tensor, nn

from vla_ros.contract import Contract, Statistics
from vla_ros.policies.compact.cameras import FilmEncoder, PointingEncoder, grounding_loss
from vla_ros.policies.policy import state_width
from vla_ros.schema import Schema

# Each of these observations is matched with each one's instruction, so the cost is their square.
_COMPARED = 32


class Architecture(Schema):
    """The sizes of the layers; stored beside the weights. Version 2 has pointers."""

    version: Literal[1, 2] = 1
    sentence_width: int = Field(ge=1, le=8192)
    task_width: int = Field(default=32, ge=1, le=1024)
    channels: int = Field(default=32, ge=2, le=512)
    hidden_width: int = Field(default=384, ge=1, le=4096)
    vision_width: int | None = Field(default=None, ge=1, le=8192)


class Batch(NamedTuple):
    """B observations of H slots, un-normalised. An observation's slots may share a frame."""

    images: Sequence[Tensor]  # for each camera N frames, as its encoder takes them
    observation_of_frame: Tensor  # (N,)
    frame_of_slot: Tensor  # (B, H)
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


class CompactNetwork(nn.Module):
    """Predicts every step of a chunk in one pass, so nothing returns to the host in between."""

    sentence_mean: Tensor
    sentence_scale: Tensor

    def __init__(self, contract: Contract, architecture: Architecture) -> None:
        super().__init__()
        self.architecture = architecture
        self._chunk_shape = (contract.action.chunk_length, contract.action.dimensions)
        joints = state_width(contract)
        force_width = 6 * len(contract.force.features) if contract.force else 0
        self.state = Standardise(contract.statistics["state"], joints)
        self.force = Standardise(contract.statistics["force"], force_width)
        self.action = Standardise(contract.statistics["action"], contract.action.dimensions)
        self.register_buffer("sentence_mean", torch.zeros(architecture.sentence_width))
        self.register_buffer("sentence_scale", torch.ones(()))

        channels, hidden = architecture.channels, architecture.hidden_width
        self.task = nn.Linear(architecture.sentence_width, architecture.task_width)
        encoders: list[FilmEncoder | PointingEncoder] = [
            FilmEncoder(channels, architecture.task_width)
            if architecture.version == 1
            else PointingEncoder(channels, architecture.task_width, architecture.vision_width)
            for _ in contract.cameras
        ]
        self.cameras = nn.ModuleList(encoders)
        slot_width = sum(encoder.width for encoder in encoders) + joints + force_width + 1
        self.head = nn.Sequential(
            nn.Linear(contract.history * slot_width, hidden),
            nn.GELU(),
            nn.Linear(hidden, hidden),
            nn.GELU(),
            nn.Linear(hidden, hidden),
            nn.GELU(),
            nn.Linear(hidden, self._chunk_shape[0] * self._chunk_shape[1]),
        )

    def forward(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """Return the actions, (B, steps, dimensions) and un-normalised, and the grounding loss."""
        task = self.task_of(batch.sentence).index_select(0, batch.observation_of_frame)
        views, grounding = [], task.new_zeros(())
        for encoder, images in zip(self.cameras, batch.images, strict=True):
            if isinstance(encoder, PointingEncoder):
                look = encoder.look(images, task)
                views.append(look.view)
                grounding = grounding + grounding_loss(look, batch.frame_of_slot[:_COMPARED, -1])
            else:
                views.append(encoder(images, task))
        slots = torch.cat(views, dim=1).index_select(0, batch.frame_of_slot.flatten())
        actions = self.act(slots.view(*batch.mask.shape, -1), batch.state, batch.force, batch.mask)
        return actions, grounding

    def task_of(self, sentence: Tensor) -> Tensor:
        """Return what steers the cameras, (B, task_width)."""
        task: Tensor = self.task((sentence - self.sentence_mean) / self.sentence_scale)
        return task.tanh()

    def act(self, views: Tensor, state: Tensor, force: Tensor, mask: Tensor) -> Tensor:
        """As `forward`, given every camera's encoding of each slot side by side: (B, H, width)."""
        # A collision is many deviations out; asinh keeps it from drowning the other inputs.
        force = self.force(force).asinh()
        features = torch.cat([views, self.state(state), force, mask[..., None]], dim=2)
        actions: Tensor = self.head(features.flatten(1)).view(len(mask), *self._chunk_shape)
        return actions * self.action.scale + self.action.mean
