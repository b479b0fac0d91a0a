"""Runs a LeRobot checkpoint on observations that were sampled by its contract."""

import logging
import traceback
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray

from vla_ros.errors import CheckpointError, ConfigError
from vla_ros.policies.checkpoints import check_same_contract
from vla_ros.policies.lerobot.chunking import Prefix, choose_prefix
from vla_ros.policies.lerobot.documents import ACTION
from vla_ros.policies.lerobot.fast import FastPath, has_fast_path
from vla_ros.policies.lerobot.features import features_of
from vla_ros.policies.lerobot.files import CheckpointFiles, find_files
from vla_ros.policies.lerobot.model import Model
from vla_ros.policies.lerobot.network import Network, load_into, load_network
from vla_ros.policies.lerobot.options import LeRobotOptions
from vla_ros.policies.lerobot.probe import TASK, Probe, example_features, history_of
from vla_ros.policies.lerobot.settings import Settings
from vla_ros.policies.policy import blank_observation
from vla_ros.policies.torch_policy import TorchPolicy
from vla_ros.timeline.observation import Observation, Underway

_log = logging.getLogger(__name__)


class LeRobotPolicy(TorchPolicy):
    """A LeRobot checkpoint behind the `Policy` interface.

    Args:
        files: The checkpoint.
        settings: Its contract, and how the contract's columns map to the model's.
        resolve: Gives the settings of a checkpoint, with the same preset and options.
        device: Where it runs.
        options: The back end's options.
    """

    def __init__(
        self,
        files: CheckpointFiles,
        settings: Settings,
        resolve: Callable[[CheckpointFiles], Settings],
        device: torch.device,
        options: LeRobotOptions,
    ) -> None:
        super().__init__(device)
        self._files, self._settings = files, settings
        self._resolve, self._options = resolve, options
        if options.fast_path == "always" and not has_fast_path(files.config):
            raise ConfigError(
                "The option fast_path is always, but only SmolVLA without adapt_to_pi_aloha has "
                "one. Remove the option."
            )
        self._model = Model(files, load_network(files, options.base), device)
        self._move(device)
        self._choose_chunking(None if files.family.known else self._measure())
        self.contract = self._settings.contract
        self._prepare()

    @property
    def fast_path(self) -> FastPath | None:
        """The fast path if it is in use, and None if LeRobot's own code runs."""
        return self._model.fast

    def warm_up(self) -> None:
        blank, columns = blank_observation(self.contract), self._settings.action
        state = np.zeros((self.contract.history, self._settings.joint_count))
        underway = Underway(np.zeros((1, len(columns.indices))), 0)
        for rest in (None, underway):
            self.predict(replace(blank, state=state, underway=rest))

    def update_from(self, checkpoint: str | Path) -> None:
        files = find_files(str(checkpoint))
        settings = self._settings_of_update(files, checkpoint)
        with self._lock:
            self._check_open()
            empty = self._model.network.empty_copy()
        # The option says where one base model has moved to, and not that every adapter is for it.
        first = self._files.adapter
        same_base = files.adapter and first and files.adapter.base == first.base
        network = load_into(empty, files, self._options.base if same_base else "")
        processors = self._model.load_processors(files)
        if self._model.continues_chunks:
            _check_prefix_is_normalised(files)

        def swap_statistics() -> None:
            self._model.processors = processors
            statistics = settings.contract.statistics
            self.contract = self.contract.model_copy(update={"statistics": statistics})

        if self._model.network.can_take_in_place(network):
            self._update(network.policy.state_dict().items(), False, swap_statistics)
        else:
            with self._lock:
                self._replace(network)
                swap_statistics()

    def _settings_of_update(self, files: CheckpointFiles, checkpoint: str | Path) -> Settings:
        """Return the settings of a checkpoint, which may differ from ours only in statistics."""
        if files.config.type != self._files.config.type:
            raise CheckpointError(
                f"{checkpoint} has type {files.config.type}, and the running policy "
                f"{self._files.config.type}. Restart the node to change it."
            )
        if not files.family.known:  # measured on a config that `load_into` holds it to
            files.history, files.steps = self._files.history, self._files.steps
        settings = self._resolve(files)
        check_same_contract(settings.contract, self._settings.contract, checkpoint)
        if (columns := replace(settings, contract=self._settings.contract)) != self._settings:
            new, running = ((s.inputs, s.state, s.action) for s in (columns, self._settings))
            raise CheckpointError(
                f"{checkpoint} has columns {new}, and the running policy {running}. Restart the "
                "node to change it."
            )
        return settings

    def _replace(self, network: Network) -> None:
        """Serve another network, whose tensors have other dtypes or another adapter among them."""
        self._check_open()
        old, was_serving = self._model.network, not self._released
        self.release()
        self._model.network = network
        if was_serving:
            try:
                self.resume()
            except BaseException:
                self._model.network = old
                self.resume()
                raise

    def _measure(self) -> Probe:
        """Check an unfamiliar policy by running it, and correct what was guessed from its files."""
        files = self._files
        guessed = files.history, files.steps
        files.history = history_of(self._model.network.policy.config, files)
        probe = Probe(self._model, files, self._settings, self.device)
        probe.check_no_memory()
        probe.check_sensors_are_read()
        files.steps = probe.steps
        if (files.history, files.steps) != guessed:
            self._settings = self._resolve(files)
        return probe

    def _choose_chunking(self, probe: Probe | None) -> None:
        files, model, wanted = self._files, self._model, self._options.rtc
        # adapt_to_pi_aloha changes the actions after sampling, where a prefix cannot follow.
        able = model.network.policy.supports_rtc() and not files.config.adapt_to_pi_aloha
        if able and wanted is not False:
            _check_prefix_is_normalised(files)
            model.continue_chunks(True)
            if probe and not probe.follows_a_prefix():
                model.continue_chunks(False)
        if wanted and not model.continues_chunks:
            raise ConfigError(
                f"The option rtc is on, but this '{files.config.type}' policy cannot continue a "
                "chunk. Remove the option."
            )

    def _prepare(self) -> None:
        """Capture the fast path, and check it against LeRobot's own code."""
        files, model, wanted = self._files, self._model, self._options.fast_path
        by_default = wanted == "auto" and self.device.type == "cuda"
        if not (has_fast_path(files.config) and (by_default or wanted == "always")):
            return
        span = files.outputs.span(ACTION, files.action_width)
        rest = np.zeros((files.steps, files.action_width)) + (0 if span is None else span[1])
        prefix = (
            Prefix(rest, files.steps // 4, files.steps // 2) if model.continues_chunks else None
        )
        try:
            with torch.no_grad(), model.autocast():
                examples = [
                    model.prepare(example_features(files, self._settings, seed), task, underway)
                    for seed, task, underway in (
                        (0, TASK, None),
                        (1, "wait", None),
                        (2, "go", prefix),
                    )
                ]
                model.fast = FastPath(model.network.policy, examples, self.device)
        except Exception as error:
            traceback.clear_frames(error.__traceback__)  # their variables hold GPU tensors
            if wanted == "always":
                raise CheckpointError(f"The fast path failed: {error}") from error
            _log.warning("The fast path failed, so the slower plain one runs: %s", error)
        finally:
            model.reset()

    def _infer(self, observation: Observation) -> NDArray[np.float64]:
        columns, prefix = self._settings.action, None
        if observation.underway is not None and self._model.continues_chunks:
            prefix = choose_prefix(observation.underway, self._files.steps, len(columns.indices))
        if prefix is not None:
            prefix = replace(prefix, actions=columns.to_model(prefix.actions))
        features = features_of(observation, self.contract, self._settings)
        chunk = self._model.act(features, observation.instruction, prefix)
        return columns.from_model(chunk[: self.contract.action.chunk_length])

    def _named_weights(self) -> Mapping[str, torch.Tensor]:
        return dict(self._model.network.policy.state_dict())

    def _move(self, device: torch.device) -> None:
        self._model.fast = None  # its graph has the addresses of the weights
        self._model.network.policy.to(device)
        self._model.processors.move_statistics_to_cpu()


def _check_prefix_is_normalised(files: CheckpointFiles) -> None:
    if files.family.known:  # another may keep its statistics in any shape, and is measured
        files.inputs.check(ACTION, "ACTION", files.action_width, files.declared_modes)
