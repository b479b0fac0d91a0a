"""Runs a LeRobot checkpoint on observations that were sampled by its contract."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from vla_ros.errors import CheckpointError, InputError
from vla_ros.policies.checkpoints import check_same_contract
from vla_ros.policies.lerobot.chunking import choose_prefix
from vla_ros.policies.lerobot.documents import STATE
from vla_ros.policies.lerobot.files import CheckpointFiles
from vla_ros.policies.lerobot.inputs import ENVIRONMENT
from vla_ros.policies.lerobot.model import Model
from vla_ros.policies.lerobot.settings import Settings
from vla_ros.policies.policy import blank_observation, state_width
from vla_ros.policies.torch_policy import TorchPolicy
from vla_ros.timeline.observation import Observation, Underway

Reader = Callable[[str], tuple[CheckpointFiles, Settings]]

# The starts of the keys in config.json that do not change what a network computes.
_IGNORED_KEY_PREFIXES = (
    *("optimizer_", "scheduler_", "pretrained_", "freeze_", "train_", "compile_", "gradient_"),
    *("device", "repo_id", "push_to_hub", "private", "tags", "license", "dropout", "kl_weight"),
)


class LeRobotPolicy(TorchPolicy):
    """A LeRobot checkpoint behind the `Policy` interface.

    Args:
        files: The checkpoint.
        settings: Its contract, and how the contract's columns map to the model's.
        read: Gives those two for another checkpoint, with the same preset and options, when the
            weights are updated.
        device: Where it runs.
        rtc: Whether to use real-time chunking. None uses it if the policy supports it.
    """

    def __init__(
        self,
        files: CheckpointFiles,
        settings: Settings,
        read: Reader,
        device: torch.device,
        rtc: bool | None,
    ) -> None:
        super().__init__(device)
        self._read, self._rtc = read, rtc
        self._files, self._settings = files, settings
        self.contract = self._settings.contract
        self._model = Model(self._files, device, rtc)
        self._move(device)

    def warm_up(self) -> None:
        blank, columns = blank_observation(self.contract), self._settings.action
        state = np.zeros((self.contract.history, self._state_width))
        underway = Underway(np.zeros((1, len(columns.indices))), 0)
        for rest in (None, underway):
            self.predict(replace(blank, state=state, underway=rest))

    def update_from(self, checkpoint: str | Path) -> None:
        files, settings = self._read(str(checkpoint))
        check_same_contract(settings.contract, self._settings.contract, checkpoint)
        new, running = (dict(each.config) for each in (files, self._files))
        new["columns"] = vars(replace(settings, contract=self._settings.contract))
        running["columns"] = vars(self._settings)
        for key in (
            key for key in new if key in running and not key.startswith(_IGNORED_KEY_PREFIXES)
        ):
            if new[key] != running[key]:
                raise CheckpointError(
                    f"{checkpoint} has {key} {new[key]}, and the running policy {running[key]}. "
                    "Restart the node to change it."
                )
        model = Model(files, self.device, self._rtc)

        def swap_statistics() -> None:
            self._model.processors = model.processors
            statistics = settings.contract.statistics
            self.contract = self.contract.model_copy(update={"statistics": statistics})

        self._update(model.network.state_dict().items(), False, swap_statistics)

    def _infer(self, observation: Observation) -> NDArray[np.float64]:
        columns, prefix = self._settings.action, None
        if observation.underway is not None and self._model.continues_chunks:
            prefix = choose_prefix(observation.underway, self._files.steps, len(columns.indices))
        if prefix is not None:
            prefix = replace(prefix, actions=columns.to_model(prefix.actions))
        chunk = self._model.act(self._inputs(observation), observation.instruction, prefix)
        return columns.from_model(chunk[: self.contract.action.chunk_length])

    @property
    def _state_width(self) -> int:
        settings = self._settings
        return state_width(settings.contract) or len(settings.state.indices)

    def _inputs(self, observation: Observation) -> dict[str, NDArray[Any]]:
        settings, slots = self._settings, self.contract.history
        inputs: dict[str, NDArray[Any]] = {}
        sizes = {camera.name: (camera.height, camera.width) for camera in self.contract.cameras}
        for key, name in settings.inputs.cameras.items():
            what, shape = f"the camera '{name}'", (slots, *sizes[name], 3)
            inputs[key] = _checked(what, observation.images.get(name), shape)
            if inputs[key].dtype != np.uint8:
                raise InputError(f"The policy needs {what} as uint8, not {inputs[key].dtype}.")
        if settings.inputs.state_width:
            state = _checked("the state", observation.state, (slots, self._state_width))
            inputs[STATE] = settings.state.to_model(state)
        if self.contract.force:
            features = len(self.contract.force.features)
            force = _checked("the force", observation.force, (slots, features, 6)).reshape(
                slots, -1
            )
            if settings.inputs.force_width:
                inputs[ENVIRONMENT] = force
            else:
                inputs[STATE] = np.hstack([inputs[STATE], force])
        return inputs

    def _named_weights(self) -> Mapping[str, torch.Tensor]:
        return dict(self._model.network.state_dict())

    def _move(self, device: torch.device) -> None:
        self._model.network.to(device)
        self._model.processors.move_statistics_to_cpu()


def _checked(what: str, array: NDArray[Any] | None, shape: tuple[int | None, ...]) -> NDArray[Any]:
    """A length of None in `shape` stands for any."""
    if array is None:
        raise InputError(f"The policy needs {what}, which the observation lacks.")
    fits = (wanted in (None, found) for wanted, found in zip(shape, array.shape, strict=False))
    if array.ndim != len(shape) or not array.size or not all(fits):
        wanted = ", ".join(str(length or "any") for length in shape)
        raise InputError(f"The policy needs {what} as [{wanted}], not {list(array.shape)}.")
    if array.dtype.kind == "f" and not np.isfinite(array).all():
        raise InputError(f"The policy needs {what} without NaN or infinity.")
    return array
