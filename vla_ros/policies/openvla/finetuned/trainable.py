"""A frozen base model with what fine-tuning learns: LoRA factors, the L1 head and the context."""

import math
from functools import partial
from pathlib import Path

import torch
from torch import nn
from torch.utils.checkpoint import checkpoint

from vla_ros.contract import Contract
from vla_ros.errors import ConfigError
from vla_ros.policies.openvla import gpu
from vla_ros.policies.openvla.adapter import write_adapter
from vla_ros.policies.openvla.files import CheckpointFiles
from vla_ros.policies.openvla.finetuned.folder import FineTune, head_shapes, write_head
from vla_ros.policies.openvla.finetuned.network import FineTunedNetwork
from vla_ros.policies.openvla.layers import LORA_SCALE
from vla_ros.policies.openvla.layout import CONTEXT, DINO, LLAMA, SIGLIP, Layout
from vla_ros.policies.openvla.network import Blocks, Decoding, StepInput, StepOutput
from vla_ros.policies.openvla.weights import Group, Storage, Weights, stack_of

# OpenVLA's and OFT's own.
DEFAULT_LORA_RANK = 32
# A larger batch goes through the model in parts of this size, whose gradients add up.
SAMPLES_AT_A_TIME = 8
_MAX_CONTEXT_WIDTH = 512
_MAX_CELL_WIDTH = 16
# A learnt value is kept in float32 four times: itself, its gradient and Adam's two moments.
_BYTES_A_LEARNT_VALUE = 16


class TrainableModel(nn.Module):
    """Its parameters are only what is learnt. At first they leave the base's outputs as they are.

    Args:
        base: A whole model without FiLM. Any L1 head or proprio projector of it is not used.
        contract: What the model is to read and predict.
        device: Where it trains: on CUDA in bfloat16, and on a CPU in float32.
        rank: Of the LoRA factors.
        seed: Of the first values.
    """

    def __init__(
        self, base: CheckpointFiles, contract: Contract, device: torch.device, rank: int, seed: int
    ) -> None:
        super().__init__()
        self._base, self._contract = base.base, contract
        width, action = base.layout.llama.hidden_size, contract.action
        self.fine_tune = FineTune(
            base_fingerprint=base.fingerprint(),
            context_width=min(4 * width, _MAX_CONTEXT_WIDTH),
            cell_width=min(max(width // 8, 1), _MAX_CELL_WIDTH),
        )
        self._layout = layout = self.fine_tune.layout(base.layout, contract)
        self._decoding = Decoding("bidirectional", action.chunk_length, action.dimensions)
        self._storage = Storage(device, torch.bfloat16 if device.type == "cuda" else None)

        random = torch.Generator().manual_seed(seed)
        first = _first_factors(layout, rank, random) | _first_head(layout, random)
        self._check_gpu(sum(tensor.numel() for tensor in first.values()))
        self._learnt: Group = {name: nn.Parameter(t.to(device)) for name, t in first.items()}
        # A module's keys may hold no dots.
        self.learnt = nn.ParameterDict({n.replace(".", ":"): p for n, p in self._learnt.items()})
        frozen = Weights(layout.backbone().shapes(), base.backbone_tensors(), self._storage)
        self.network = FineTunedNetwork(
            layout, frozen.stacks | self._learnt, base.normalisation(), self._storage.compute_dtype
        )
        # Keeping every layer's activations would take 5 GB a sample in the 7B model.
        self.recomputes = device.type == "cuda"

    def forward(self, given: StepInput) -> StepOutput:
        blocks = Blocks()
        if self.recomputes and torch.is_grad_enabled():
            blocks = Blocks(*(partial(checkpoint, each, use_reentrant=False) for each in blocks))
        return self.network.step(given, self._decoding, blocks)

    @torch.no_grad()
    def write(self, folder: Path) -> None:
        """Write the checkpoint into `folder`, in the dtype that the model computes in."""
        learnt = {name: p.to(self._storage.compute_dtype) for name, p in self._learnt.items()}
        factors = {}
        for name in _adapted(self._layout):
            stack, index, _ = stack_of(name)
            a, b = (learnt[f"{stack.removesuffix('weight')}lora_{part}"][index] for part in "ab")
            factors[name.removesuffix(".weight")] = a, b
        write_adapter(folder, self._base, factors, LORA_SCALE)
        head = {name: learnt[name].detach() for name in head_shapes(self._layout)}
        write_head(folder, self._contract, self.fine_tune, head)

    def _check_gpu(self, learnt_values: int) -> None:
        device = self._storage.device
        if device.type != "cuda":
            return
        name, free = torch.cuda.get_device_name(device), gpu.free_bytes(device)
        if not gpu.has_bf16(device):
            raise ConfigError(
                f"Fine-tuning computes in bfloat16, which the {name} cannot. Train on a GPU of "
                "the Ampere generation or later; the result also runs on this one."
            )
        needed = gpu.needed_bytes(self._layout.backbone().shapes(), self._storage)
        needed += _BYTES_A_LEARNT_VALUE * learnt_values
        if needed > free:
            raise ConfigError(
                f"Fine-tuning needs at least {needed / 1e9:.1f} GB, but the {name} has "
                f"{free / 1e9:.1f} GB free. End what else is using it, or train on a larger GPU."
            )


def _adapted(layout: Layout) -> dict[str, tuple[int, ...]]:
    """Return the matrices that get factors: Llama's, the projector's and the upper towers'."""
    starts = [f"{LLAMA}layers.", "projector."]
    for prefix, tower in ((DINO, layout.dino), (SIGLIP, layout.siglip)):
        starts += [f"{prefix}blocks.{index}." for index in range(tower.frozen, tower.depth)]
    shapes = layout.backbone().shapes()
    return {n: s for n, s in shapes.items() if n.startswith(tuple(starts)) and len(s) == 2}


def _first_factors(layout: Layout, rank: int, random: torch.Generator) -> Group:
    """Return A, which is random, and B, which is zero, for each stack of adapted matrices."""
    factors = {}
    for name, (outputs, inputs) in _adapted(layout).items():
        stack, index, count = stack_of(name)
        if index == 0:
            layer = stack.removesuffix("weight")
            factors[f"{layer}lora_a"] = torch.randn(count, rank, inputs, generator=random) / rank
            factors[f"{layer}lora_b"] = torch.zeros(count, outputs, rank)
    return factors


def _first_head(layout: Layout, random: torch.Generator) -> Group:
    """Return the head and the context. The context's last layer is zero, so it has no effect."""
    head = {}
    for name, shape in head_shapes(layout).items():
        if name.endswith("bias") or name.startswith(f"{CONTEXT}fc3."):
            head[name] = torch.zeros(shape)
        elif len(shape) == 1:  # a norm's gain
            head[name] = torch.ones(shape)
        else:
            head[name] = (2 * torch.rand(shape, generator=random) - 1) / math.sqrt(shape[1])
    return head
