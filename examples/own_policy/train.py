"""Trains the model of own_policy.py in a plain torch loop.

vla-ros collect --episodes 40 --out bags
pip install ./examples/own_policy
python examples/own_policy/train.py bags checkpoint
vla-ros rollout --policy own --checkpoint checkpoint
"""

import argparse
from pathlib import Path

import torch
from own_policy import WEIGHTS, Model
from safetensors.torch import save_model
from torch.utils.data import DataLoader

from vla_ros import FrameSkipDataset

parser = argparse.ArgumentParser()
parser.add_argument("recordings", type=Path)
parser.add_argument("out", type=Path)
parser.add_argument("--epochs", type=int, default=20)
arguments = parser.parse_args()

# The only place where sampling is set. Deployment reads it from the contract.
dataset = FrameSkipDataset(
    arguments.recordings, "ur5e_sim", image_size=48, history=3, history_skip=2, sample_skip=2
)
sampler = dataset.sampler()
loader = DataLoader(dataset, batch_size=32, sampler=sampler)

torch.manual_seed(0)
model = Model(dataset.contract)
optimiser = torch.optim.AdamW(model.parameters(), lr=1e-3)
for epoch in range(arguments.epochs):
    sampler.set_epoch(epoch)
    losses = []
    for batch in loader:
        errors = (model(batch["images"], batch["state"]) - batch["actions"]) / model.action_scale
        loss = errors[batch["valid"]].abs().mean()
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        losses.append(loss.item())
    print(f"epoch {epoch}: loss {sum(losses) / len(losses):.3f}")

arguments.out.mkdir(parents=True, exist_ok=True)
save_model(model, str(arguments.out / WEIGHTS))
dataset.contract.save(arguments.out)
