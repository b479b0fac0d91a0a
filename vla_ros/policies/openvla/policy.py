"""The policy of a published checkpoint: one observation for a robot, or a batch for a trainer."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray

from vla_ros.contract import CONTRACT_FILE, Contract
from vla_ros.errors import CheckpointError, ConfigError, InputError
from vla_ros.policies.checkpoints import FINE_TUNE_FILE, check_same_contract
from vla_ros.policies.openvla import images as pipelines
from vla_ros.policies.openvla.actions import ACTION_TOKENS, Array, token_values
from vla_ros.policies.openvla.files import CheckpointFiles, find_folder
from vla_ros.policies.openvla.inputs import check_instructions, checked_images, checked_states
from vla_ros.policies.openvla.network import Decoding, StepInput, StepOutput
from vla_ros.policies.openvla.prompts import PAD_TOKEN
from vla_ros.policies.openvla.runner import OpenVlaRunner, finite_choices
from vla_ros.policies.openvla.settings import Scaling, Settings, check_dimensions
from vla_ros.policies.policy import state_width
from vla_ros.timeline import Observation


@dataclass(frozen=True, eq=False)
class Rollout:
    """A batch of B decisions. Tensors are on the policy's device.

    Attributes:
        tokens: (B, steps * dimensions).
        actions: (B, steps, dimensions), un-normalised.
        log_probs: Like `tokens`: of each, under the distribution that it was chosen from. Greedy
            decoding counts as temperature 1.
        input_ids: (B, prompt length), padded on the left; `attention_mask` is 0 on the padding.
        pixel_values: (B, views * 6, 224, 224).
    """

    tokens: torch.Tensor
    actions: Array
    log_probs: torch.Tensor
    input_ids: torch.Tensor
    attention_mask: torch.Tensor
    pixel_values: torch.Tensor


class OpenVlaPolicy(OpenVlaRunner):
    """OpenVLA or OpenVLA-OFT, as upstream trains them."""

    def __init__(self, files: CheckpointFiles, settings: Settings, device: torch.device) -> None:
        self._settings, self._base_on_record = settings, files.base_on_record
        self._scaling = settings.scaling(files.statistics(), files.layout)
        decoding = settings.decoding(files.layout, self._scaling)
        self.contract = settings.contract(files.layout, decoding, self._scaling)
        super().__init__(files, settings.options, decoding, device)

    def warm_up(self) -> None:
        """Check the contract against the model, and on CUDA compile, capture and check the step."""
        if self.contract.action.joints:
            check_dimensions(self.contract.action, self._decoding.dimensions)
            self._check_state_width(state_width(self.contract))
        super().warm_up()

    def update_from(self, checkpoint: str | Path) -> None:
        folder = find_folder(checkpoint)
        if (folder / FINE_TUNE_FILE).is_file():
            raise CheckpointError(f"{folder} is another model; restart the node to change to it.")
        files = CheckpointFiles(folder, self._options.base, self._base_on_record)
        self._check_same_model(files)
        self._check_contract(files.folder)
        scaling = self._settings.scaling(files.statistics(), files.layout)
        if len(scaling.action.low) != self._decoding.dimensions:
            raise CheckpointError(f"The actions of {checkpoint} have another number of dimensions.")
        settings = replace(self._settings, fine_tuned=files.fine_tuned)
        self._check_pairing(settings, scaling, checkpoint)

        def switch() -> None:  # a fine-tuned model brings its crop along with its statistics
            self._scaling, self._settings = scaling, settings

        self._update(files.tensors(self._storage), False, switch)

    def rollout(
        self,
        images: Sequence[Sequence[NDArray[np.uint8]]],
        instructions: Sequence[str],
        states: ArrayLike | None = None,
        *,
        temperature: float | None = None,
        prompt_length: int = 0,
        generator: torch.Generator | None = None,
    ) -> Rollout:
        """Decide for a batch, and return what an RL trainer needs to score it again.

        Args:
            images: For each instruction, its views as (height, width, 3) RGB.
            instructions: Of any lengths.
            states: (B, width), for a model with proprioception.
            temperature: In place of the option; 0 is greedy.
            prompt_length: Pad `input_ids` to at least this. Prompts are never cut.
            generator: A CPU generator, for repeatable samples.
        """
        if self._layout.head_dimensions:
            raise ConfigError("An L1 head gives no tokens or probabilities; use predict().")
        decoding = self._decoding
        if temperature is not None:
            if not 0 <= temperature < float("inf"):
                raise ConfigError(f"The temperature is {temperature}; it must be 0 or more.")
            decoding = replace(decoding, temperature=temperature)
        with self._lock, torch.no_grad():
            self._check_present()
            given = self._batch(images, instructions, states, decoding, generator)
            output = self._plain_step(given, decoding)
            actions = self._actions(output)
            pixel_values = self._network.vision.pixel_values(given.images)
        assert output.logits is not None
        first = ACTION_TOKENS.start if output.logits.shape[2] == len(ACTION_TOKENS) else 0
        log_probs = (output.logits / (decoding.temperature or 1)).log_softmax(dim=2)
        log_probs = log_probs.gather(2, output.choices[..., None] - first)[..., 0]

        width = max(prompt_length, given.ids.shape[1])
        mask = torch.arange(width) >= width - given.lengths[:, None]
        ids = torch.full(mask.shape, PAD_TOKEN)
        ids[mask] = given.ids[torch.arange(given.ids.shape[1]) < given.lengths[:, None]]
        ids, mask = ids.to(self.device), mask.long().to(self.device)
        return Rollout(output.choices, actions, log_probs, ids, mask, pixel_values)

    def _examples(self) -> list[StepInput]:
        random = np.random.default_rng(0)
        shape = (1, len(self.contract.cameras), 256, 256, 3)
        return [
            self._batch(
                random.integers(0, brightest, shape, dtype=np.uint8),
                [instruction],
                random.uniform(-1, 1, (1, self._layout.proprio_width)),
                self._decoding,
            )
            for instruction, brightest in (("warm up", 256), ("put the cup in the sink", 64))
        ]

    def _check_contract(self, folder: Path) -> None:
        """Refuse new weights whose contract file differs, since a restart would obey that file."""
        running = self._settings.folder_contract
        if running is not None and (folder / CONTRACT_FILE).is_file():
            check_same_contract(Contract.load(folder), running, folder)

    def _check_pairing(self, new: Settings, scaling: Scaling, name: str | Path) -> None:
        """Refuse new weights that a restart would refuse, or would give other inputs."""
        running, layout = self._settings, self._layout
        check_same_contract(
            new.contract(layout, new.decoding(layout, scaling), scaling),
            running.contract(layout, self._decoding, self._scaling),
            name,
        )

    def images_seen(self, observation: Observation) -> dict[str, NDArray[np.uint8]]:
        return {
            name: self._prepared(slots[-1], torch.device("cpu"))[None].numpy()
            for name, slots in observation.images.items()
        }

    def _prepared(self, view: NDArray[np.uint8], device: torch.device) -> torch.Tensor:
        as_oft = bool(self._layout.head_dimensions)
        return pipelines.prepare(view, self._settings.image_pipeline, device, as_oft)

    def _infer(self, observation: Observation) -> Array:
        views = [observation.images[camera.name][-1] for camera in self.contract.cameras]
        given = self._batch(
            [views], [observation.instruction], observation.state[-1:], self._decoding
        )
        return np.asarray(self._actions(self._step(given))[0])

    def _batch(
        self,
        images: Sequence[Sequence[NDArray[np.uint8]]] | NDArray[np.uint8],
        instructions: Sequence[str],
        states: ArrayLike | None,
        decoding: Decoding,
        generator: torch.Generator | None = None,
    ) -> StepInput:
        """Check and preprocess `rollout`'s arguments into tensors. The images are on the device."""
        check_instructions(instructions)
        size = len(instructions)
        rows = checked_images(images, size, len(self.contract.cameras))
        pixels = [self._prepared(view, self.device) for views in rows for view in views]
        ids, lengths = self._prompt.batch(instructions)

        proprio: NDArray[np.float64] = np.zeros((size, 0))
        if self._scaling.proprio is not None:
            proprio = checked_states(states, size, self._layout.proprio_width)
            proprio = self._scaling.proprio.normalise(proprio)
        noise = torch.zeros(
            size, decoding.values, len(ACTION_TOKENS) if decoding.temperature else 0
        )
        return StepInput(
            images=torch.unflatten(torch.stack(pixels), 0, (size, -1)),
            ids=ids,
            lengths=lengths,
            proprio=torch.from_numpy(proprio).float(),
            noise=-noise.exponential_(generator=generator).log(),
        )

    def _check_state_width(self, width: int) -> None:
        if self._layout.proprio_width not in (0, width):
            raise InputError(
                f"the model takes a state of {self._layout.proprio_width} values, but gets {width}"
            )

    def _actions(self, output: StepOutput) -> Array:
        """Return the un-normalised actions, (B, steps, dimensions)."""
        choices = finite_choices(output).numpy()
        values = choices.astype(np.float64) if output.logits is None else token_values(choices)
        return self._scaling.action.unnormalise(
            values.reshape(len(values), self._decoding.chunk, -1)
        )
