"""Runs a fine-tuned checkpoint. Each frame is encoded once, however many observations it is in."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from vla_ros.errors import CheckpointError, ConfigError, InputError
from vla_ros.policies.checkpoints import FINE_TUNE_FILE, check_same_contract
from vla_ros.policies.frame_cache import FrameCache, frames_in_use
from vla_ros.policies.openvla import fast, images
from vla_ros.policies.openvla.actions import Array
from vla_ros.policies.openvla.files import find_folder
from vla_ros.policies.openvla.finetuned.folder import FineTunedFiles
from vla_ros.policies.openvla.finetuned.network import FineTunedNetwork, Standardiser
from vla_ros.policies.openvla.inputs import checked_history
from vla_ros.policies.openvla.layout import IMAGE_SIDE
from vla_ros.policies.openvla.network import Blocks, Decoding, StepInput
from vla_ros.policies.openvla.runner import OpenVlaRunner, finite_choices
from vla_ros.policies.openvla.settings import OpenVlaOptions
from vla_ros.policies.policy import flat_sensors, state_width
from vla_ros.timeline import Observation

# How the model is run may be chosen. What its inputs and outputs mean was settled in training.
_FREE_OPTIONS = {"base", "dtype", "fast_path", "quantize"}
# An encoded frame of the 7B model takes 1.1 MB of the GPU.
_MAX_REMEMBERED_FRAMES = 256
_HOST = torch.device("cpu")


class FineTunedPolicy(OpenVlaRunner):
    """OpenVLA-OFT with the adapter merged in, which also reads history, joints and sensors."""

    _network_type = FineTunedNetwork
    _network: FineTunedNetwork

    def __init__(
        self, files: FineTunedFiles, options: OpenVlaOptions, device: torch.device
    ) -> None:
        self.contract = contract = files.contract
        if options.images not in (None, len(contract.cameras)):
            names = ", ".join(camera.name for camera in contract.cameras)
            raise ConfigError(f"{files.folder} takes an image from each of: {names}.")
        if fixed := sorted(options.model_fields_set - _FREE_OPTIONS - {"images"}):
            raise ConfigError(
                f"{files.folder} has its own contract, so the option {fixed[0]} does not apply. It "
                f"takes only: {', '.join(sorted(_FREE_OPTIONS))}."
            )
        action = contract.action
        decoding = Decoding("bidirectional", action.chunk_length, action.dimensions)
        super().__init__(files, options, decoding, device)
        self._standardiser = Standardiser(contract, _HOST)
        self._encoded = FrameCache(min(frames_in_use(contract), _MAX_REMEMBERED_FRAMES))
        self._fast_encode: Callable[[Tensor], Tensor] | None = None

    def update_from(self, checkpoint: str | Path) -> None:
        folder = find_folder(checkpoint)
        if not (folder / FINE_TUNE_FILE).is_file():
            raise CheckpointError(f"{folder} is another model; restart the node to change to it.")
        files = FineTunedFiles(folder, self._options.base)
        check_same_contract(files.contract, self.contract, checkpoint)
        self._check_same_model(files)

        def take_statistics() -> None:
            self.contract, self._standardiser = files.contract, Standardiser(files.contract, _HOST)

        self._update(files.tensors(self._storage), False, take_statistics)

    def images_seen(self, observation: Observation) -> dict[str, NDArray[np.uint8]]:
        return {
            name: np.array([images.prepare(frame, "plain", _HOST).numpy() for frame in slots])
            for name, slots in observation.images.items()
        }

    def _infer(self, observation: Observation) -> Array:
        contract = self.contract
        wanted = (contract.history, state_width(contract))
        if observation.state.shape != wanted:
            raise InputError(
                f"the model takes a state of the shape {wanted}, but gets {observation.state.shape}"
            )
        arrays = (observation.state, flat_sensors(observation, contract), observation.mask)
        if not all(np.isfinite(array).all() for array in arrays):
            raise InputError("the state or a sensor holds NaN or infinity")
        readings = self._standardiser.readings(*(torch.tensor(a).float()[None] for a in arrays))
        cameras = [checked_history(observation, c.name, contract.history) for c in contract.cameras]
        frames = [frame for slot in zip(*cameras, strict=True) for frame in slot]
        encoded = self._encoded.get(frames, self._encode)
        output = self._step(self._input(encoded, observation.instruction, readings))
        return self._standardiser.actions(finite_choices(output))[0].double().numpy()

    def _input(self, encoded: Tensor, instruction: str, readings: Tensor) -> StepInput:
        """Make a batch of one. `encoded` has each slot's views in turn, oldest first."""
        summaries = torch.unflatten(
            self._network.summarise(encoded), 0, (self.contract.history, -1)
        )
        newest = encoded[-len(self.contract.cameras) :]
        ids, lengths = self._prompt.batch([instruction])
        return StepInput(newest[None], ids, lengths, summaries=summaries[None], readings=readings)

    def _encode(self, frames: Sequence[images.Pixels]) -> Iterator[Tensor]:
        """Encode as many frames at a time as there are cameras, which is what a graph can take."""
        encode, views = self._fast_encode or self._network.encode, len(self.contract.cameras)
        prepared = [images.prepare(frame, "plain", self.device) for frame in frames]
        for start in range(0, len(prepared), views):
            batch = prepared[start : start + views]
            encoded = encode(torch.stack(batch + batch[:1] * (views - len(batch))))
            yield from (each.clone() for each in encoded[: len(batch)])

    def _example_frames(self, seed: int) -> Tensor:
        shape = (len(self.contract.cameras), IMAGE_SIDE, IMAGE_SIDE, 3)
        pixels = np.random.default_rng(seed).integers(0, 256 >> seed, shape, dtype=np.uint8)
        return torch.from_numpy(pixels).to(self.device)

    def _examples(self) -> list[StepInput]:
        assert self._layout.context is not None
        slots, values = self.contract.history, self._layout.context.readings
        return [
            self._input(
                self._network.encode(self._example_frames(seed)).repeat(slots, 1, 1),
                instruction,
                torch.randn(1, slots, values, generator=torch.Generator().manual_seed(seed)),
            )
            for seed, instruction in enumerate(("warm up", "put the cup in the sink"))
        ]

    def _capture(self, blocks: Blocks, examples: Sequence[StepInput]) -> fast.FastStep:
        network, first, other = self._network, self._example_frames(0), self._example_frames(1)
        encode = fast.captured(partial(network.encode, blocks=blocks), [first], self.device)
        dtype = self._storage.compute_dtype
        fast.checked_error("encoded frames", encode(other), network.encode(other), dtype)
        self._fast_encode = encode
        return super()._capture(blocks, examples)

    def _drop_fast_path(self) -> None:
        super()._drop_fast_path()
        self._fast_encode = None
        self._encoded.clear()

    def _copy_in(self, staged: Mapping[str, Tensor]) -> None:
        self._encoded.clear()
        super()._copy_in(staged)
