"""Loads, saves and runs a `compact` checkpoint: contract.json, network.json, model.safetensors."""

import logging
from collections.abc import Mapping, Sequence
from functools import lru_cache, partial
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from safetensors import SafetensorError
from safetensors.torch import load_file, save

from vla_ros.contract import Contract
from vla_ros.errors import CheckpointError, ConfigError
from vla_ros.policies.checkpoints import FINE_TUNE_FILE, check_same_contract, find_checkpoint
from vla_ros.policies.compact.language import SentenceEncoder
from vla_ros.policies.compact.network import Architecture, CompactNetwork
from vla_ros.policies.compact.vision import VisionEncoder
from vla_ros.policies.device import choose_device, upload
from vla_ros.policies.frame_cache import FrameCache, frames_in_use
from vla_ros.policies.loading import Options
from vla_ros.policies.policy import flat_sensors
from vla_ros.policies.torch_policy import TorchPolicy, check_finite
from vla_ros.schema import explaining
from vla_ros.timeline import Observation

_log = logging.getLogger(__name__)
_ARCHITECTURE_FILE = "network.json"
_WEIGHTS_FILE = "model.safetensors"
# For each camera. It bounds the memory that a contract with a very long history would take.
_MAX_REMEMBERED_FRAMES = 4096


class CompactPolicy(TorchPolicy):
    """Encodes each instruction and each frame once, however many observations they are in."""

    def __init__(self, contract: Contract, network: CompactNetwork, device: torch.device) -> None:
        super().__init__(device)
        self.contract = contract
        self._network = network.to(device).eval()
        self._encoder = SentenceEncoder(contract.encoders["text"], device)
        self._embed = lru_cache(maxsize=64)(self._embed_anew)
        self._vision = None
        if "vision" in contract.encoders:
            self._vision = VisionEncoder(contract.encoders["vision"], device)
            if self._vision.width != network.architecture.vision_width:
                raise CheckpointError(
                    f"The vision encoder {contract.encoders['vision'].name} has the width "
                    f"{self._vision.width}, but the network takes "
                    f"{network.architecture.vision_width}."
                )
        most = _MAX_REMEMBERED_FRAMES * len(contract.cameras)
        self._views = FrameCache(min(frames_in_use(contract), most))

    def update_from(self, checkpoint: str | Path) -> None:
        contract, network = _read(find_checkpoint(checkpoint))
        check_same_contract(contract, self.contract, checkpoint)

        def take_statistics() -> None:
            self.contract = contract
            for name, buffer in network.named_buffers():
                self._network.get_buffer(name).copy_(buffer)

        self._update(network.state_dict().items(), False, take_statistics)

    def _infer(self, observation: Observation) -> NDArray[np.float64]:
        task = self._network.task_of(self._embed(observation.instruction))
        views = []
        for index, camera in enumerate(self.contract.cameras):
            look, context = partial(self._look, index, task), (index, observation.instruction)
            views.append(self._views.get(observation.images[camera.name], look, context))
        flat = flat_sensors(observation, self.contract)
        state, sensors, mask = (
            upload(array.astype(np.float32), self.device)[None]
            for array in (observation.state, flat, observation.mask)
        )
        actions = self._network.act(torch.cat(views, dim=1)[None], state, sensors, mask)
        return np.asarray(actions[0].cpu(), dtype=np.float64)

    def _embed_anew(self, text: str) -> torch.Tensor:
        # It is not refused: nothing shows that the checkpoint was not trained on these very words.
        if unreadable := self._encoder.vocabulary.unreadable(text):
            _log.warning(
                "The checkpoint's text encoder, %s, cannot read %r in the instruction %r, so the "
                "policy may take it for another. Give it in English, or train on instructions in "
                "its language.",
                *(self.contract.encoders["text"].name, unreadable[:40], text[:200]),
            )
        return self._encoder([text])

    def _look(
        self, camera: int, task: torch.Tensor, frames: Sequence[NDArray[np.uint8]]
    ) -> torch.Tensor:
        images = upload(np.array(frames), self.device)
        if self._vision is not None:
            images = self._vision(images)
        view: torch.Tensor = self._network.cameras[camera](images, task.expand(len(images), -1))
        return view

    def _copy_in(self, staged: Mapping[str, torch.Tensor]) -> None:
        self._views.clear()
        super()._copy_in(staged)

    def _named_weights(self) -> Mapping[str, torch.Tensor]:
        return self._network.state_dict()

    def _move(self, device: torch.device) -> None:
        self._embed.cache_clear()
        self._views.clear()
        self._encoder.move(device)
        if self._vision is not None:
            self._vision.move(device)
        self._network.to(device)


def load(checkpoint: str, *, device: str, preset: str, options: Options) -> CompactPolicy:
    if preset or options:
        raise ConfigError("A compact checkpoint has its own contract: give no preset or options.")
    return CompactPolicy(*_read(find_checkpoint(checkpoint)), choose_device(device))


def _read(folder: Path) -> tuple[Contract, CompactNetwork]:
    if (folder / FINE_TUNE_FILE).is_file():
        raise CheckpointError(f"{folder} is a fine-tuned OpenVLA; use the policy openvla-oft.")
    contract = Contract.load(folder)
    if "text" not in contract.encoders:
        raise CheckpointError(f"The contract in {folder} names no text encoder.")
    try:
        with explaining(f"Cannot use {folder / _ARCHITECTURE_FILE}", CheckpointError):
            architecture = Architecture.model_validate_json(
                (folder / _ARCHITECTURE_FILE).read_bytes()
            )
        if architecture.vision_width and "vision" not in contract.encoders:
            raise CheckpointError(f"The contract in {folder} names no vision encoder.")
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
    """Write the three files into `folder`, which must exist."""
    contract.save(folder)
    architecture = network.architecture.model_dump_json(indent=1, exclude_none=True) + "\n"
    (folder / _ARCHITECTURE_FILE).write_text(architecture, encoding="utf-8")
    weights = {name: tensor.cpu().contiguous() for name, tensor in network.state_dict().items()}
    (folder / _WEIGHTS_FILE).write_bytes(save(weights))
