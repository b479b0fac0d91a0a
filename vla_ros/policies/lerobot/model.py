"""A LeRobot policy with its saved processors, which remembers nothing from call to call."""

import logging
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, redirect_stdout
from functools import lru_cache
from importlib.metadata import version
from typing import Any

import numpy as np
import torch
from lerobot.configs import PreTrainedConfig, RTCAttentionSchedule
from lerobot.policies.factory import get_policy_class, make_pre_post_processors
from lerobot.policies.rtc import RTCConfig
from numpy.typing import NDArray

from vla_ros.errors import CheckpointError, ConfigError, VlaRosError
from vla_ros.policies.device import upload
from vla_ros.policies.lerobot.chunking import Prefix
from vla_ros.policies.lerobot.documents import ACTION, Pipeline
from vla_ros.policies.lerobot.files import CheckpointFiles
from vla_ros.policies.lerobot.statistics import Array
from vla_ros.policies.lerobot.weights import WeightFiles

_log = logging.getLogger(__name__)
_ATTENTION_MASK = "observation.language.attention_mask"
# Config values that are overridden on loading. They avoid downloading weights that the checkpoint
# would overwrite, and compiling again for each new delay of real-time chunking.
_SWITCHED_OFF = {
    "pretrained_backbone_weights": None,
    "load_vlm_weights": False,
    "compile_model": False,
    "rtc_config": None,
}


class Processors:
    """The checkpoint's steps before and after the network."""

    def __init__(self, files: CheckpointFiles, config: Any, device: torch.device) -> None:
        self.before, self.after = make_pre_post_processors(
            config,
            pretrained_path=str(files.folder),
            preprocessor_overrides=_overrides(files.preprocessor, str(device)),
            postprocessor_overrides=_overrides(files.postprocessor, "cpu"),
        )

    def move_statistics_to_cpu(self) -> None:
        """Free the device's memory. LeRobot moves the statistics back with the next input."""
        for step in (*self.before.steps, *self.after.steps):
            if hasattr(step, "norm_map"):
                step.to(device="cpu")


class Model:
    """Loads and runs a LeRobot network, with the checkpoint's pre- and postprocessing.

    Args:
        files: The checkpoint.
        device: Where it will run. The network is loaded on the CPU, and the caller moves it there.
        rtc: Whether to use real-time chunking. None uses it if the policy supports it.
    """

    def __init__(self, files: CheckpointFiles, device: torch.device, rtc: bool | None) -> None:
        weights = WeightFiles(files.folder)
        self._device, self._history = device, files.family.history
        self._amp = device.type == "cuda" and bool(getattr(files.config, "use_amp", False))
        with _as_our_error(files), redirect_stdout(sys.stderr):  # LeRobot prints as it loads
            config = PreTrainedConfig.from_pretrained(files.folder)
            downloads_vlm = bool(getattr(config, "load_vlm_weights", False))
            for key in (key for key in _SWITCHED_OFF if hasattr(config, key)):
                setattr(config, key, _SWITCHED_OFF[key])
            config.device = "cpu"
            self.network = get_policy_class(config.type).from_pretrained(
                files.folder, config=config
            )
            # The download would have made SmolVLA's backbone bfloat16.
            weights.verify(self.network, restore_dtypes=downloads_vlm)
            self.network.eval().requires_grad_(False)
            self.network.config.device = str(device)
            self.processors = Processors(files, self.network.config, device)

        # adapt_to_pi_aloha changes the actions after sampling, where a prefix cannot follow.
        supports_rtc = self.network.supports_rtc() and not files.config.adapt_to_pi_aloha
        if rtc and not supports_rtc:
            raise ConfigError(
                f"The option rtc is on, but this '{config.type}' policy cannot continue a chunk. "
                "Remove the option."
            )
        self.continues_chunks = supports_rtc and rtc is not False
        if self.continues_chunks:
            declared = files.config.normalization_mapping
            files.inputs.check(ACTION, "ACTION", files.action_width, declared)
            schedule = RTCAttentionSchedule.EXP
            self.network.config.rtc_config = RTCConfig(prefix_attention_schedule=schedule)
            self.network.init_rtc_processor()

    def act(self, inputs: Mapping[str, NDArray[Any]], task: str, prefix: Prefix | None) -> Array:
        """Predict one chunk, (steps, dimensions), in the dataset's units.

        Args:
            inputs: By feature: images as (history, height, width, 3) uint8, and vectors as
                (history, width) in the dataset's units.
            task: The instruction.
            prefix: The rest of the last chunk in the dataset's units, for real-time chunking.
        """
        batch: dict[str, Any] = {key: self._tensor(array) for key, array in inputs.items()}
        batch["task"], guidance = task, {}
        if prefix is not None:
            # Preprocess it like actions in training, so that relative ones count from this state.
            batch[ACTION] = upload(prefix.actions.astype(np.float32), self._device)[None]
        try:
            with torch.autocast("cuda", enabled=self._amp):
                batch = self.processors.before(batch)
                self._check_prompt(batch.get(_ATTENTION_MASK), task)
                normalised = batch.pop(ACTION, None)
                if prefix is not None:
                    guidance = {
                        "prev_chunk_left_over": normalised,
                        "inference_delay": prefix.delay,
                        "execution_horizon": prefix.horizon,
                    }
                chunk = self.network.predict_action_chunk(batch, **guidance)
            return np.asarray(self.processors.after(chunk.float())[0].cpu(), dtype=np.float64)
        finally:
            for part in (self.network, self.processors.before, self.processors.after):
                part.reset()

    def _check_prompt(self, used: torch.Tensor | None, task: str) -> None:
        if used is not None and int(used.sum()) >= (
            most := self.network.config.tokenizer_max_length
        ):
            _warn_once(
                f"The prompt for '{task:.200}' fills the policy's {most} tokens, and any more "
                "are cut off, as they were in training. Shorten the instruction."
            )

    def _tensor(self, array: NDArray[Any]) -> torch.Tensor:
        image = array.ndim == 4
        tensor = upload(np.array(array, np.uint8 if image else np.float32), self._device)
        if image:
            tensor = (tensor.permute(0, 3, 1, 2).float() / 255).contiguous()
        return tensor[None] if self._history else tensor


@lru_cache(maxsize=64)
def _warn_once(message: str) -> None:
    _log.warning(message)


def _overrides(pipeline: Pipeline, device: str) -> dict[str, dict[str, Any]]:
    """Return the processors' settings to override: the device, and no renaming of inputs.

    The inputs are already given under the policy's own names.
    """
    wanted: dict[str, dict[str, Any]] = {
        "device_processor": {"device": device},
        "rename_observations_processor": {"rename_map": {}},
    }
    return {name: values for name, values in wanted.items() if pipeline.find(name)}


@contextmanager
def _as_our_error(files: CheckpointFiles) -> Iterator[None]:
    try:
        yield
    except VlaRosError:
        raise
    except Exception as error:
        cause = f" ({error.__cause__})" if error.__cause__ else ""
        raise CheckpointError(
            f"LeRobot {version('lerobot')} cannot load {files.folder}: {f'{error}{cause}':.1500}\n"
            "If another version saved it, install that one."
        ) from error
