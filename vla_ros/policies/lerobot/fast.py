"""SmolVLA's fast path: its step on fixed buffers, and on CUDA replayed as one graph."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from vla_ros.errors import CheckpointError
from vla_ros.policies.cuda_graphs import CapturedCall

_TOKENS = "observation.language.tokens"
_TOKEN_MASK = "observation.language.attention_mask"
# The relative error allowed between the two paths' chunks. Fewer bits round more.
_TOLERANCE_32_BITS, _TOLERANCE_16_BITS = 2e-3, 0.03

# A batch, and the keyword arguments of `predict_action_chunk`.
Example = tuple[dict[str, Any], dict[str, Any]]


def has_fast_path(config: Any) -> bool:
    return bool(config.type == "smolvla" and not config.adapt_to_pi_aloha)


class FastPath:
    """Stands in for `predict_action_chunk` of LeRobot's SmolVLAPolicy.

    One graph serves every instruction and every delay, and goes on working when weights change in
    place. Constructing it raises CheckpointError if it disagrees with LeRobot on an example.

    Args:
        policy: On `device`.
        examples: It is captured on the first and checked on all, which must differ.
        device: Where it runs.
    """

    def __init__(self, policy: Any, examples: Sequence[Example], device: torch.device) -> None:
        from vla_ros.policies.lerobot.smolvla_step import SmolVlaStep, StepInput

        self._policy, self._device = policy, device
        self._shape = (1, policy.config.chunk_size, policy.config.max_action_dim)
        batch, guidance = examples[0]
        first = self.step_input(batch, torch.zeros(self._shape, device=device), **guidance)
        self.step = SmolVlaStep(policy, StepInput(*(tensor.to(device) for tensor in first)))
        self._call = CapturedCall(self.step, first, device)
        self._check(examples)

    @property
    def captured(self) -> bool:
        return self._call.captured

    def __call__(
        self, batch: dict[str, Any], noise: Tensor | None = None, **guidance: Any
    ) -> Tensor | None:
        """Return the normalised chunk, or None for inputs of another shape than was captured."""
        if noise is None:
            noise = self._policy.model.sample_noise(self._shape, self._device)
        given = self.step_input(batch, noise, **guidance)
        if not self._call.accepts(*given):
            return None
        return self._call(*given)[None, :, : self._policy.config.action_feature.shape[0]].clone()

    def step_input(
        self,
        batch: dict[str, Any],
        noise: Tensor,
        prev_chunk_left_over: Tensor | None = None,
        inference_delay: int = 0,
        execution_horizon: int = 0,
    ) -> tuple[Tensor, ...]:
        """Return the fields of a `StepInput`."""
        policy, steps = self._policy, self._shape[1]
        images, masks = policy.prepare_images(batch)
        room = (0, max(policy.config.tokenizer_max_length - batch[_TOKENS].shape[1], 0))
        left_over, pull = torch.zeros_like(noise[0]), torch.zeros(steps)
        if prev_chunk_left_over is not None:
            left_over[:, : prev_chunk_left_over.shape[-1]] = prev_chunk_left_over[0]
            weights = policy.rtc_processor.get_prefix_weights
            pull = weights(inference_delay, execution_horizon, steps)
        return (
            torch.cat(images),
            torch.cat(masks),
            functional.pad(batch[_TOKENS][0], room),
            functional.pad(batch[_TOKEN_MASK][0].bool(), room),
            policy.prepare_state(batch),
            noise[0],
            left_over,
            pull[:, None],
        )

    def _check(self, examples: Sequence[Example]) -> None:
        in_16_bits = self._policy.config.use_amp or any(
            tensor.element_size() == 2 for tensor in self._policy.parameters()
        )
        tolerance = _TOLERANCE_16_BITS if in_16_bits else _TOLERANCE_32_BITS
        random = torch.Generator().manual_seed(0)
        for batch, guidance in examples:
            noise = torch.randn(self._shape, generator=random).to(self._device)
            plain = self._policy.predict_action_chunk(dict(batch), noise=noise, **guidance)
            if (fast := self(batch, noise, **guidance)) is None:
                raise CheckpointError("its inputs have no fixed shape")
            if not (error := float((fast - plain).norm() / plain.norm())) <= tolerance:
                raise CheckpointError(f"its actions are {error:.1%} away from the plain path's")
