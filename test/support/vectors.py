"""The tiny OpenVLA-family checkpoints in ../shared/vectors, and what upstream's code gave."""

import json
import shutil

import numpy as np
import torch
from PIL import Image
from safetensors.torch import load_file, save_file

from vla_ros import Observation, load_policy

CPU = torch.device("cpu")
BASE = {
    "openvla": ("openvla", {"unnorm_key": "bridge_orig"}),
    "oft_l1": ("openvla-oft", {"images": 2, "chunk": 8}),
    "oft_film_aloha": ("openvla-oft", {"images": 3, "chunk": 25, "bounds": "minmax"}),
    "verl_discrete": ("openvla-oft", {}),
}


class Case:
    def __init__(self, vectors, name):
        self.name, self.folder = name, vectors / name / "case"
        self.checkpoint = vectors / name / "checkpoint"
        self.input = json.loads((self.folder / "input.json").read_text())
        self.files = self.input.get("images") or [self.input["image"]]
        self.instructions = self.input.get("instructions") or [self.input["instruction"]]

    def load(self, checkpoint=None, device="cpu", **options):
        kind, base = BASE[self.name]
        return load_policy(
            kind, checkpoint or self.checkpoint, device=device, options=base | options
        )

    def image(self, file):
        return np.array(Image.open(self.folder / file))

    def expected(self, suffix=""):
        return np.load(self.folder / f"expected{suffix}.npz")

    def observation(self, instruction=None):
        images = {f"image_{i}": self.image(file)[None] for i, file in enumerate(self.files)}
        state = np.array([self.input.get("proprio", [])])
        return Observation(0, instruction or self.instructions[0], images, state, np.ones(1, bool))

    def weights(self):
        shards = self.checkpoint.glob("*.safetensors")
        return {name: tensor for shard in shards for name, tensor in load_file(shard).items()}

    def copy(self, folder, change=lambda weights: None):
        """Return a writable copy, after `change` has had its way with each shard's tensors."""
        shutil.copytree(self.checkpoint, folder, copy_function=shutil.copyfile)
        folder.chmod(0o755)
        for shard in folder.glob("*.safetensors"):
            weights = {name: tensor.clone() for name, tensor in load_file(shard).items()}
            change(weights)
            save_file(weights, shard)
        return folder


def step(policy, images, instructions, state=None):
    """Return the network's output on the plain path."""
    given = policy._batch(images, instructions, state, policy._decoding)
    return given, policy._plain_step(given, policy._decoding)
