"""OFT's network, with a context of history, joints and sensors that enters at the action head.

Llama sees what it was pretrained on: the newest frames and the instruction. Everything else is one
vector for each step of the chunk, which is added inside the head. The lower half of the towers is
never trained, so what it makes of a frame serves every observation that the frame is in.
"""

import torch
from torch import Tensor
from torch.nn import functional

from vla_ros.contract import Contract
from vla_ros.policies.openvla.layers import linear
from vla_ros.policies.openvla.layout import CONTEXT, GRID_SIDE, PATCHES, SUMMARY_SIDE, Layout
from vla_ros.policies.openvla.network import Blocks, Decoding, Network, StepInput, StepOutput
from vla_ros.policies.openvla.vision import Normalisation
from vla_ros.policies.openvla.weights import Group, under


class FineTunedNetwork(Network):
    """Its `StepInput.images` are the newest frames as `encode` gives them, (B, views, ...)."""

    def __init__(
        self, layout: Layout, weights: Group, normalisation: Normalisation, dtype: torch.dtype
    ) -> None:
        super().__init__(layout, weights, normalisation, dtype)
        self._context = under(weights, CONTEXT)

    def encode(self, frames: Tensor, blocks: Blocks = Blocks()) -> Tensor:  # noqa: B008
        """Map (N, 224, 224, 3) uint8 through the frozen blocks, to (N, tokens, features)."""
        pixels = self.vision.pixel_values(frames[:, None]).to(self._dtype)
        return self.vision.frozen_half(pixels, blocks.tower)

    def summarise(self, encoded: Tensor) -> Tensor:
        """Average the patches of encoded frames over a coarse grid, to (N, cells, features)."""
        widths, cell = (
            (self._layout.dino.width, self._layout.siglip.width),
            GRID_SIDE // SUMMARY_SIDE,
        )
        # A few of a tower's patches are far larger than the rest, and would drown their cell.
        towers = torch.split(encoded[:, -PATCHES:], list(widths), dim=2)
        x = torch.cat([functional.layer_norm(each, each.shape[2:]) for each in towers], dim=2)
        x = x.view(len(x), SUMMARY_SIDE, cell, SUMMARY_SIDE, cell, -1)
        return x.mean(dim=(2, 4)).flatten(1, 2)

    def _patches(self, given: StepInput, condition: Tensor | None, blocks: Blocks) -> Tensor:
        patches = self.vision.adapted_half(given.images.flatten(0, 1), blocks.tower)
        return patches.view(len(given.images), -1, patches.shape[2])

    def _parallel(self, given: StepInput, decoding: Decoding, blocks: Blocks) -> StepOutput:
        hidden, context = self._read_out(given, decoding, blocks), self._context
        seen = linear(given.summaries, context, "cell").flatten(1)
        x = torch.cat([seen, given.readings.to(self._dtype).flatten(1)], dim=1)
        x = linear(functional.gelu(linear(x, context, "fc1")), context, "fc2")
        x = functional.gelu(x[:, None] + context["steps.weight"].to(self._dtype))
        return StepOutput(hidden, self._l1_head(hidden, decoding, linear(x, context, "fc3")))


class Standardiser:
    """Applies a contract's statistics, on the device that they are put on."""

    def __init__(self, contract: Contract, device: torch.device) -> None:
        def joined(*keys: str) -> Tensor:
            parts = [contract.statistics[key] for key in keys]
            means = [value for part in parts for value in part.mean]
            scales = [value for part in parts for value in part.scale]
            return torch.tensor([means, scales], device=device)

        self._state = joined("state")
        self._sensors = joined(*(sensor.key for sensor in contract.all_sensors))
        self._action_mean, self.action_scale = joined("action")

    def readings(self, state: Tensor, sensors: Tensor, mask: Tensor) -> Tensor:
        """Return `StepInput.readings`, (B, H, values).

        Args:
            state: (B, H, joints), in radians or metres.
            sensors: (B, H, values), as `flat_sensors` lays them out.
            mask: (B, H), 1 where a slot is its own and 0 where it repeats another.
        """
        state = (state - self._state[0]) / self._state[1]
        # A collision is many deviations out; asinh keeps it from drowning the other inputs.
        sensors = ((sensors - self._sensors[0]) / self._sensors[1]).asinh()
        return torch.cat([state, sensors, mask[..., None]], dim=2)

    def actions(self, choices: Tensor) -> Tensor:
        """Map `StepOutput.choices` to (B, steps, dimensions), in the contract's units."""
        steps = choices.view(len(choices), -1, len(self.action_scale))
        return torch.addcmul(self._action_mean, steps, self.action_scale)
