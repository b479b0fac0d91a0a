"""A small model, and the back end that deploys it. Every size comes from the contract."""

from pathlib import Path

import torch
from safetensors.torch import load_model
from torch import nn

import vla_ros

WEIGHTS = "model.safetensors"


class Model(nn.Module):
    """Sees the cameras and joints of every history slot. It ignores force and the instruction."""

    def __init__(self, contract):
        super().__init__()
        self.cameras = [camera.name for camera in contract.cameras]
        self.chunk = (contract.action.chunk_length, contract.action.dimensions)
        for name in ("state", "action"):
            statistics = contract.statistics[name]
            self.register_buffer(f"{name}_mean", torch.tensor(statistics.mean), persistent=False)
            self.register_buffer(f"{name}_scale", torch.tensor(statistics.scale), persistent=False)
        self.eye = nn.Sequential(
            nn.Conv2d(3 * len(self.cameras) * contract.history, 32, 4, stride=4),
            nn.ReLU(),
            nn.Conv2d(32, 32, 3, stride=2),
            nn.ReLU(),
            nn.AdaptiveAvgPool2d(4),
            nn.Flatten(),
        )
        self.head = nn.Sequential(
            nn.Linear(32 * 4 * 4 + contract.history * len(contract.state_joints), 256),
            nn.ReLU(),
            nn.Linear(256, self.chunk[0] * self.chunk[1]),
            nn.Unflatten(1, self.chunk),
        )

    def forward(self, images, state):
        """Take (B, H, height, width, 3) for each camera and (B, H, joints); return (B, L, D)."""
        frames = torch.cat([images[name] for name in self.cameras], dim=1)
        seen = self.eye(frames.permute(0, 1, 4, 2, 3).flatten(1, 2) / 255 - 0.5)
        felt = ((state - self.state_mean) / self.state_scale).flatten(1)
        return self.head(torch.cat([seen, felt], dim=1)) * self.action_scale + self.action_mean


class OwnPolicy(vla_ros.Policy):
    """Runs on the CPU, whatever `device` says."""

    def __init__(self, checkpoint, *, device, preset, options):
        self.contract = vla_ros.Contract.load(checkpoint)
        self.model = Model(self.contract).eval()
        load_model(self.model, Path(checkpoint) / WEIGHTS)

    @torch.no_grad()
    def predict(self, observation):
        images = {name: torch.tensor(slots)[None] for name, slots in observation.images.items()}
        state = torch.tensor(observation.state, dtype=torch.float32)[None]
        return self.model(images, state)[0].double().numpy()
