"""Loads, saves and runs a `compact` checkpoint: contract.json, network.json, model.safetensors."""

from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from safetensors import SafetensorError
from safetensors.torch import load_file, save

from vla_ros.contract import Contract
from vla_ros.errors import CheckpointError, ConfigError
from vla_ros.policies.checkpoints import check_same_contract, find_checkpoint
from vla_ros.policies.compact.language import SentenceEncoder
from vla_ros.policies.compact.network import Architecture, Batch, CompactNetwork
from vla_ros.policies.device import choose_device, upload
from vla_ros.policies.loading import Options
from vla_ros.policies.torch_policy import TorchPolicy, check_finite
from vla_ros.timeline import Observation

_ARCHITECTURE_FILE = "network.json"
_WEIGHTS_FILE = "model.safetensors"


class CompactPolicy(TorchPolicy):
    def __init__(self, contract: Contract, network: CompactNetwork, device: torch.device) -> None:
        super().__init__(device)
        self.contract = contract
        self._network = network.to(device).eval()
        self._encoder = SentenceEncoder(contract.encoders["text"], device)
        self._embed = lru_cache(maxsize=64)(self._encoder)

    def update_from(self, checkpoint: str | Path) -> None:
        contract, network = _read(find_checkpoint(checkpoint))
        check_same_contract(contract, self.contract, checkpoint)

        def take_statistics() -> None:
            self.contract = contract
            for name, buffer in network.named_buffers():
                self._network.get_buffer(name).copy_(buffer)

        self._update(network.state_dict().items(), False, take_statistics)

    def _infer(self, observation: Observation) -> NDArray[np.float64]:
        device, cameras = self.device, self.contract.cameras
        batch = Batch(
            images=[upload(observation.images[camera.name], device)[None] for camera in cameras],
            sentence=self._embed(observation.instruction)[None],
            state=upload(observation.state.astype(np.float32), device)[None],
            force=upload(flat_force(observation), device)[None],
            mask=upload(observation.mask.astype(np.float32), device)[None],
        )
        return np.asarray(self._network(batch)[0].cpu(), dtype=np.float64)

    def _named_weights(self) -> Mapping[str, torch.Tensor]:
        return self._network.state_dict()

    def _move(self, device: torch.device) -> None:
        self._embed.cache_clear()
        self._encoder.move(device)
        self._network.to(device)


def flat_force(observation: Observation) -> NDArray[np.float32]:
    """Return (H, features * 6), or (H, 0) without force."""
    slots = len(observation.mask)
    if observation.force is None:
        return np.zeros((slots, 0), np.float32)
    return observation.force.reshape(slots, -1)


def load(checkpoint: str, *, device: str, preset: str, options: Options) -> CompactPolicy:
    if preset or options:
        raise ConfigError("A compact checkpoint has its own contract: give no preset or options.")
    return CompactPolicy(*_read(find_checkpoint(checkpoint)), choose_device(device))


def _read(folder: Path) -> tuple[Contract, CompactNetwork]:
    contract = Contract.load(folder)
    if "text" not in contract.encoders:
        raise CheckpointError(f"The contract in {folder} names no text encoder.")
    try:
        architecture = Architecture.model_validate_json((folder / _ARCHITECTURE_FILE).read_bytes())
        network = CompactNetwork(contract, architecture)
        network.load_state_dict(load_file(folder / _WEIGHTS_FILE))
    except KeyError as error:
        raise CheckpointError(f"The contract in {folder} has no entry for {error}.") from error
    except (OSError, ValueError, RuntimeError, SafetensorError) as error:
        raise CheckpointError(f"{folder} is not a whole compact checkpoint: {error}") from error
    for name, tensor in network.state_dict().items():
        check_finite(name, tensor)
    return contract, network


def write_checkpoint(folder: Path, contract: Contract, network: CompactNetwork) -> None:
    contract.save(folder)
    architecture = network.architecture.model_dump_json(indent=1) + "\n"
    (folder / _ARCHITECTURE_FILE).write_text(architecture, encoding="utf-8")
    weights = {name: tensor.cpu().contiguous() for name, tensor in network.state_dict().items()}
    (folder / _WEIGHTS_FILE).write_bytes(save(weights))
