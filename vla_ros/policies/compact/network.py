"""The network: the instruction steers each camera's convolutions, and an MLP gives the chunk."""

import math
from collections.abc import Sequence
from typing import Literal, NamedTuple

import torch
from pydantic import Field
from torch import Tensor, nn

from vla_ros.contract import Contract, Statistics
from vla_ros.policies.compact.cameras import FilmEncoder, PointingEncoder, grounding_loss
from vla_ros.policies.policy import state_width
from vla_ros.schema import Schema

# How many of a batch's observations the grounding loss compares. Each is matched against the
# instruction of every other, so the cost grows with the square of this.
_GROUNDED_OBSERVATIONS = 32


class Architecture(Schema):
    """The sizes of the layers; stored beside the weights.

    Attributes:
        version: 1 has the `FilmEncoder`, and 2 the `PointingEncoder`. 3 is 2 with the contract's
            `sensors` as further inputs.
        sentence_width: Of the text encoder's embedding.
        task_width: Of what the instruction is reduced to before it steers the cameras.
        channels: Of each camera's convolutions.
        hidden_width: Of the MLP that gives the chunk.
        vision_width: Of a pretrained vision encoder's patches, if the cameras go through one.
    """

    version: Literal[1, 2, 3] = 1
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
    sensors: Tensor  # (B, H, values), as `flat_sensors` lays them out; there may be none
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
        if bool(contract.sensors) != (architecture.version == 3):
            raise ValueError(
                f"its network has version {architecture.version}, and its contract "
                f"{len(contract.sensors)} sensors. Version 3, and no other, reads sensors"
            )
        sensors_width = sum(math.prod(sensor.shape) for sensor in contract.all_sensors)
        of_sensors = [contract.statistics[sensor.key] for sensor in contract.all_sensors]
        joined = Statistics(
            mean=tuple(value for each in of_sensors for value in each.mean),
            scale=tuple(value for each in of_sensors for value in each.scale),
        )
        self.state = Standardise(contract.statistics["state"], joints)
        self.sensors = Standardise(joined, sensors_width)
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
        slot_width = sum(encoder.width for encoder in encoders) + joints + sensors_width + 1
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
                grounding = grounding + grounding_loss(
                    look, batch.frame_of_slot[:_GROUNDED_OBSERVATIONS, -1]
                )
            else:
                views.append(encoder(images, task))
        slots = torch.cat(views, dim=1).index_select(0, batch.frame_of_slot.flatten())
        slots = slots.view(*batch.mask.shape, -1)
        return self.act(slots, batch.state, batch.sensors, batch.mask), grounding

    def task_of(self, sentence: Tensor) -> Tensor:
        """Return what steers the cameras, (B, task_width)."""
        task: Tensor = self.task((sentence - self.sentence_mean) / self.sentence_scale)
        return task.tanh()

    def act(self, views: Tensor, state: Tensor, sensors: Tensor, mask: Tensor) -> Tensor:
        """Give the chunk for frames that are encoded already.

        Args:
            views: (B, H, width), every camera's encoding of each slot side by side.
            state: (B, H, joints), in radians or metres.
            sensors: (B, H, values), in their own units.
            mask: (B, H), 1 where a slot is its own and 0 where it repeats another.

        Returns:
            (B, steps, dimensions), un-normalised.
        """
        # A collision is many deviations out; asinh keeps it from drowning the other inputs.
        sensors = self.sensors(sensors).asinh()
        features = torch.cat([views, self.state(state), sensors, mask[..., None]], dim=2)
        actions: Tensor = self.head(features.flatten(1)).view(len(mask), *self._chunk_shape)
        return actions * self.action.scale + self.action.mean
