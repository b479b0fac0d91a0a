"""Measures what a policy of an unfamiliar family does, and refuses one that cannot be fed."""

import logging
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from vla_ros.errors import CheckpointError
from vla_ros.policies.lerobot.chunking import Prefix
from vla_ros.policies.lerobot.documents import STATE
from vla_ros.policies.lerobot.features import Features
from vla_ros.policies.lerobot.files import CheckpointFiles
from vla_ros.policies.lerobot.inputs import unread_input_message
from vla_ros.policies.lerobot.model import Model
from vla_ros.policies.lerobot.settings import Settings
from vla_ros.policies.lerobot.statistics import Array

_log = logging.getLogger(__name__)
TASK = "pick up the block"
# For a camera whose size in training is unknown.
_IMAGE_SIDE = 224


def example_features(files: CheckpointFiles, settings: Settings, seed: int) -> Features:
    """Return random images, and vectors within what the policy saw in training."""
    random, inputs, features = np.random.default_rng(seed), settings.inputs, Features()
    cameras = {camera.name: camera for camera in settings.contract.cameras}
    for key, name in inputs.cameras.items():
        size = cameras[name].height or _IMAGE_SIDE, cameras[name].width or _IMAGE_SIDE
        features[key] = random.integers(0, 256, (files.history, *size, 3), np.uint8)
    for key, width in inputs.widths.items():
        span = files.inputs.span(key, width)
        low, high = (-1, 1) if span is None else span
        features[key] = low + (high - low) * random.random((files.history, width))
    return features


def history_of(config: Any, files: CheckpointFiles) -> int:
    """Return how many frames up to the present the policy was given in training.

    Later ones, which a world model learns to predict, are no input.
    """
    pasts = []
    for kind in ("image", "state"):
        indices = getattr(config, f"{kind}_observation_delta_indices", None)
        pasts.append([i for i in indices or config.observation_delta_indices or [0] if i <= 0])
    images, states = pasts
    if images != states or images != list(range(1 - len(images), 1)):
        raise CheckpointError(
            f"The '{config.type}' policy in {files.folder} takes its images at the frames {images} "
            f"and its state at {states}. Only consecutive frames, the same for both, can be fed."
        )
    return len(images)


class Probe:
    """Runs a model a few times on made-up inputs. Each run draws the same random numbers."""

    def __init__(
        self, model: Model, files: CheckpointFiles, settings: Settings, device: torch.device
    ) -> None:
        self._model, self._files, self._settings, self._device = model, files, settings, device
        self._what = f"The '{files.config.type}' policy in {files.folder}"
        self._first, self._second = (example_features(files, settings, seed) for seed in (0, 1))
        self._chunk = self._first_chunk()

    @property
    def steps(self) -> int:
        return len(self._chunk)

    def check_no_memory(self) -> None:
        """Refuse a policy whose answer depends on earlier calls, since here each stands alone."""
        rounding = np.abs(self._act(self._first) - self._chunk).max()
        self._seeded(lambda: self._model.act_and_remember(self._second, TASK, None))
        if np.abs(self._act(self._first) - self._chunk).max() > 10 * rounding + 1e-6:
            raise CheckpointError(
                f"{self._what} keeps a memory between calls, and expects one at every frame. "
                "Here each inference stands alone, so it would not act as it was trained to."
            )

    def check_sensors_are_read(self) -> None:
        inputs = self._settings.inputs
        sensors = self._settings.contract.all_sensors
        for key in dict.fromkeys(inputs.sensors.get(sensor.name, STATE) for sensor in sensors):
            try:
                without = self._act({k: v for k, v in self._first.items() if k != key})
            except Exception:  # it asked for the input
                continue
            if not np.array_equal(without, self._chunk):
                continue
            if key == STATE:
                raise CheckpointError(
                    f"{self._what} never reads {STATE}, so it does not feel the sensors in it. "
                    "Train it on an export without --in-state, or train another policy."
                )
            raise CheckpointError(unread_input_message(self._files, key))

    def follows_a_prefix(self) -> bool:
        """Return whether real-time chunking draws the start of a chunk toward the one underway."""
        other = self._act(self._second, seed=1)
        try:
            guided = self._act(self._first, Prefix(other, 1, min(2, self.steps)))
        except Exception as error:
            _log.warning(f"{self._what} fails to continue a chunk: {error!r:.300}")
            return False
        before, after = (np.abs(chunk[0] - other[0]).sum() for chunk in (self._chunk, guided))
        return bool(after < before / 2)

    def _first_chunk(self) -> Array:
        try:
            try:
                chunk = self._act(self._first)
            except NotImplementedError:  # it has single actions, and no chunks
                self._model.stepwise = True
                chunk = self._act(self._first)
        except Exception as error:
            raise CheckpointError(
                f"{self._what} cannot run on what a robot gives it: {', '.join(self._first)} and "
                f"the instruction. LeRobot says: {error!r:.1000}"
            ) from error
        if chunk.ndim != 2 or chunk.shape[1] != self._files.action_width:
            raise CheckpointError(
                f"{self._what} answers with the shape {list(chunk.shape)}, and not with steps of "
                f"the {self._files.action_width} values of its dataset's actions."
            )
        return chunk

    def _act(self, features: Features, prefix: Prefix | None = None, seed: int = 0) -> Array:
        return self._seeded(lambda: self._model.act(features, TASK, prefix), seed)

    def _seeded(self, call: Callable[[], Array], seed: int = 0) -> Array:
        gpus = [self._device] if self._device.type == "cuda" else []
        with torch.random.fork_rng(gpus), torch.no_grad():
            torch.manual_seed(seed)
            return call()
