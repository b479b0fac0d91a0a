"""Loads, saves and runs a `compact` checkpoint: contract.json, network.json, model.safetensors."""

from functools import lru_cache
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from safetensors import SafetensorError
from safetensors.torch import load_file, save

from vla_ros.contract import Contract
from vla_ros.errors import CheckpointError
from vla_ros.policies.compact.language import SentenceEncoder
from vla_ros.policies.compact.network import Architecture, Batch, CompactNetwork
from vla_ros.policies.device import choose_device, upload
from vla_ros.policies.policy import Policy
from vla_ros.timeline import Observation

_ARCHITECTURE_FILE = "network.json"
_WEIGHTS_FILE = "model.safetensors"


class CompactPolicy(Policy):
    def __init__(self, contract: Contract, network: CompactNetwork, device: torch.device) -> None:
        self.contract = contract
        self._device = device
        self._network = network.to(device).eval()
        self._embed = lru_cache(maxsize=64)(SentenceEncoder(contract.encoders["text"], device))

    @torch.inference_mode()
    def predict(self, observation: Observation) -> NDArray[np.float64]:
        device = self._device
        batch = Batch(
            images=[
                upload(observation.images[c.name], device)[None] for c in self.contract.cameras
            ],
            sentence=self._embed(observation.instruction)[None],
            state=upload(observation.state.astype(np.float32), device)[None],
            force=upload(flat_force(observation), device)[None],
            mask=upload(observation.mask.astype(np.float32), device)[None],
        )
        return np.asarray(self._network(batch)[0].cpu(), dtype=np.float64)


def flat_force(observation: Observation) -> NDArray[np.float32]:
    """Return (H, features * 6), or (H, 0) without force."""
    slots = len(observation.mask)
    if observation.force is None:
        return np.zeros((slots, 0), np.float32)
    return observation.force.reshape(slots, -1)


def load(folder: Path, device: str) -> CompactPolicy:
    contract, chosen = Contract.load(folder), choose_device(device)
    try:
        architecture = Architecture.model_validate_json((folder / _ARCHITECTURE_FILE).read_bytes())
        network = CompactNetwork(contract, architecture)
        network.load_state_dict(load_file(folder / _WEIGHTS_FILE))
        return CompactPolicy(contract, network, chosen)
    except KeyError as error:
        raise CheckpointError(f"The contract in {folder} has no entry for {error}.") from error
    except (OSError, ValueError, RuntimeError, SafetensorError) as error:
        raise CheckpointError(f"{folder} is not a whole compact checkpoint: {error}") from error


def write_checkpoint(folder: Path, contract: Contract, network: CompactNetwork) -> None:
    contract.save(folder)
    architecture = network.architecture.model_dump_json(indent=1) + "\n"
    (folder / _ARCHITECTURE_FILE).write_text(architecture, encoding="utf-8")
    weights = {name: tensor.cpu().contiguous() for name, tensor in network.state_dict().items()}
    (folder / _WEIGHTS_FILE).write_bytes(save(weights))
