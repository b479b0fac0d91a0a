"""A LeRobot policy with its saved processors, which remembers nothing from call to call."""

import logging
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import numpy as np
import torch
from lerobot.configs import RTCAttentionSchedule
from lerobot.policies.rtc import RTCConfig
from numpy.typing import NDArray

from vla_ros.policies.device import upload
from vla_ros.policies.lerobot.chunking import Prefix
from vla_ros.policies.lerobot.documents import ACTION
from vla_ros.policies.lerobot.fast import FastPath
from vla_ros.policies.lerobot.features import Features
from vla_ros.policies.lerobot.files import CheckpointFiles
from vla_ros.policies.lerobot.network import Network, as_our_error
from vla_ros.policies.lerobot.processors import Processors
from vla_ros.policies.lerobot.statistics import Array

_log = logging.getLogger(__name__)
_ATTENTION_MASK = "observation.language.attention_mask"

Batch = dict[str, Any]


class Model:
    """Runs a LeRobot network, with the checkpoint's pre- and postprocessing.

    Args:
        files: The checkpoint.
        network: Its network, which the caller moves to `device`.
        device: Where it will run.

    Attributes:
        fast: Takes the network's place for the inputs that it accepts, if it is set.
        stepwise: The policy takes one frame a call and keeps its own queue of them, so it is
            driven through `select_action`, as by LeRobot's control loop.
    """

    def __init__(self, files: CheckpointFiles, network: Network, device: torch.device) -> None:
        self.network, self._device, self._family = network, device, files.family
        self._amp = device.type == "cuda" and bool(getattr(files.config, "use_amp", False))
        self.fast: FastPath | None = None
        self.continues_chunks = False
        queues = getattr(network.policy, "_queues", None) or {}
        self.stepwise = not files.family.known and any(key != ACTION for key in queues)
        network.policy.config.device = str(device)
        self.processors = self.load_processors(files)

    def load_processors(self, files: CheckpointFiles) -> Processors:
        with as_our_error(files):
            return Processors(files, self.network.policy.config, self._device)

    def continue_chunks(self, wanted: bool) -> None:
        """Switch real-time chunking on or off."""
        policy, self.continues_chunks = self.network.policy, wanted
        if hasattr(policy, "init_rtc_processor"):
            config = RTCConfig(prefix_attention_schedule=RTCAttentionSchedule.EXP)
            policy.config.rtc_config = config if wanted else None
            policy.init_rtc_processor()

    def act(self, features: Features, task: str, prefix: Prefix | None = None) -> Array:
        """Predict one chunk, (steps, dimensions), in the dataset's units.

        Args:
            features: From `features_of`.
            task: The instruction.
            prefix: The rest of the last chunk in the dataset's units, for real-time chunking.
        """
        try:
            return self.act_and_remember(features, task, prefix)
        finally:
            self.reset()

    def act_and_remember(self, features: Features, task: str, prefix: Prefix | None) -> Array:
        """As `act`, but the policy keeps whatever it would in LeRobot's control loop."""
        with self.autocast():
            if self.stepwise:
                chunk = self._select_actions(features, task)
            else:
                chunk = self._predict_chunk(*self.prepare(features, task, prefix))
        return np.asarray(self.processors.after(chunk.float())[0].cpu(), dtype=np.float64)

    def reset(self) -> None:
        for part in (self.network.policy, self.processors.before, self.processors.after):
            part.reset()

    def autocast(self) -> torch.autocast:
        # Without its cache, whose copies of the weights a captured graph would outlive.
        return torch.autocast("cuda", enabled=self._amp, cache_enabled=False)

    def prepare(self, features: Features, task: str, prefix: Prefix | None) -> tuple[Batch, Batch]:
        """Return the batch and the keyword arguments for `predict_action_chunk`."""
        if prefix is None:
            return self._batch(features, task), {}
        # Preprocess it like actions in training, so that relative ones count from this state.
        actions = upload(prefix.actions.astype(np.float32), self._device)[None]
        batch = self._batch(features, task, actions)
        left_over = batch.pop(ACTION)
        if not self._family.known:  # its processors may also write the actions into the prompt
            self.processors.before.reset()
            batch = self._batch(features, task)
        if not hasattr(self.network.policy, "init_rtc_processor"):
            left_over = left_over[:, : prefix.horizon]  # GR00T blends over all that it is given
        return batch, {
            "prev_chunk_left_over": left_over,
            "inference_delay": prefix.delay,
            "execution_horizon": prefix.horizon,
        }

    def _batch(self, features: Features, task: str, actions: torch.Tensor | None = None) -> Batch:
        batch: Batch = {key: self._tensor(array) for key, array in features.items()}
        batch = self.processors.before(
            {**batch, "task": task} | ({} if actions is None else {ACTION: actions})
        )
        self._check_prompt(batch.get(_ATTENTION_MASK), task)
        if actions is None:
            batch.pop(ACTION, None)
        return batch

    def _predict_chunk(self, batch: Batch, guidance: Batch) -> torch.Tensor:
        if self.fast and (chunk := self.fast(batch, **guidance)) is not None:
            return chunk
        return _actions(self.network.policy.predict_action_chunk(batch, **guidance))

    def _select_actions(self, features: Features, task: str) -> torch.Tensor:
        """Return (1, steps, dimensions): all that the policy queues at the newest frame."""
        policy, slots = self.network.policy, len(next(iter(features.values())))
        queue = getattr(policy, "_queues", {}).get(ACTION, [])
        for slot in range(slots):
            if slot < slots - 1:
                queue.append(torch.empty(0))  # with an action at hand, it only notes the frame
            frame = {key: array[slot : slot + 1] for key, array in features.items()}
            first = _actions(policy.select_action(self._batch(frame, task)))
        chunk = torch.stack([first, *queue], dim=1)
        queue.clear()
        return chunk

    def _check_prompt(self, used: torch.Tensor | None, task: str) -> None:
        most = getattr(self.network.policy.config, "tokenizer_max_length", None)
        if used is not None and most and int(used.sum()) >= most:
            _warn_once(
                f"The prompt for '{task:.200}' fills the policy's {most} tokens, and any more "
                "are cut off, as they were in training. Shorten the instruction."
            )

    def _tensor(self, array: NDArray[Any]) -> torch.Tensor:
        """Return a batch of one, which has an axis of time only if the policy takes a history."""
        image = array.ndim == 4
        tensor = upload(np.array(array, np.uint8 if image else np.float32), self._device)
        if image:
            tensor = (tensor.permute(0, 3, 1, 2).float() / 255).contiguous()
        has_time = self._family.history if self._family.known else len(array) > 1
        return tensor[None] if has_time else tensor


def _actions(output: torch.Tensor | Mapping[str, torch.Tensor]) -> torch.Tensor:
    """Some policies return what they predict of the world along with their actions."""
    return output if isinstance(output, torch.Tensor) else output[ACTION]


@lru_cache(maxsize=64)
def _warn_once(message: str) -> None:
    _log.warning(message)
