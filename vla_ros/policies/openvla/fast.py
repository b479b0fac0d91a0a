"""The fast path: compiled blocks on fixed buffers, and on CUDA the whole step as one graph."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from vla_ros.errors import CheckpointError
from vla_ros.policies.cuda_graphs import CapturedCall, Result
from vla_ros.policies.openvla.network import Blocks, Decoding, Network, StepInput, StepOutput
from vla_ros.policies.openvla.prompts import PAD_TOKEN

# Room for an instruction of 48 tokens. A longer one takes the plain path, which compiles nothing.
PROMPT_TOKENS = 64
# The relative error allowed between the two paths' outputs. Fewer bits round more.
_TOLERANCE = {torch.float32: 1e-3, torch.float16: 0.05, torch.bfloat16: 0.1}
# Normalised actions span about -1 to 1. Near zero their rounding does not shrink with them, so
# their error is taken relative to at least this.
_LEAST_ACTION = 0.25
# Models of other sizes in this process each need their own versions of the same functions.
_COMPILED_VERSIONS = 64


def padded(given: StepInput) -> StepInput:
    """Return the input with its prompt padded to `PROMPT_TOKENS`, so that shapes never change."""
    room = max(PROMPT_TOKENS - given.ids.shape[1], 0)
    return given._replace(ids=functional.pad(given.ids, (0, room), value=PAD_TOKEN))


def compiled_blocks(device: torch.device) -> Blocks:
    """Return blocks that compile on their first call.

    The layers of a tower or of Llama are alike, so each kind is compiled once, which takes far less
    time than compiling a step with all its layers and tokens unrolled.
    """
    plain = Blocks()
    # Only with this does inductor turn one-token matmuls into its own tuned, fused reductions.
    tuned = device.type == "cuda"
    return Blocks(
        tower=torch.compile(plain.tower, fullgraph=True, dynamic=False),
        llama=torch.compile(
            plain.llama, fullgraph=True, dynamic=False, options={"coordinate_descent_tuning": tuned}
        ),
    )


def captured(
    function: Callable[..., Result], examples: Sequence[Tensor], device: torch.device
) -> CapturedCall[Result]:
    """Return a `CapturedCall` of a function that may use compiled blocks."""

    def run(*tensors: Any) -> Result:
        with torch._dynamo.config.patch(recompile_limit=_COMPILED_VERSIONS):
            return function(*tensors)

    return CapturedCall(run, examples, device)


class FastStep:
    """`Network.step` for inputs shaped like `examples`, with prompts of up to `PROMPT_TOKENS`.

    It is captured on the first example and checked on all, which must differ. Weights and inputs
    change in place, so nothing is ever compiled or captured again.

    Attributes:
        blocks: The compiled or the plain ones.
        captured: Whether it is a CUDA graph.
        error: The largest relative error against the plain path that the check found.
    """

    def __init__(
        self,
        network: Network,
        decoding: Decoding,
        blocks: Blocks,
        examples: Sequence[StepInput],
        device: torch.device,
    ) -> None:
        self.blocks = blocks
        self._call = captured(
            lambda *tensors: network.step(StepInput(*tensors), decoding, blocks),
            padded(examples[0]),
            device,
        )
        self.captured, self.error = self._call.captured, 0.0
        ours, theirs = [], []
        for example in examples:
            uploaded = StepInput(*(tensor.to(device) for tensor in example))
            plain, fast = network.step(uploaded, decoding), self(example)
            self.error = max(self.error, _step_error(fast, plain, decoding))
            ours.append(fast.hidden.clone())
            theirs.append(plain.hidden)
        # In 16 bits the tolerance may be wider than the difference between the examples.
        if ours[0].equal(ours[-1]) and not theirs[0].equal(theirs[-1]):
            raise CheckpointError("it gives the same output for different inputs")

    def accepts(self, given: StepInput) -> bool:
        return self._call.accepts(*padded(given))

    def __call__(self, given: StepInput) -> StepOutput:
        """Read the output before the next call, which overwrites it."""
        return self._call(*padded(given))


def checked_error(
    what: str, fast: Tensor, plain: Tensor, dtype: torch.dtype, least: float = 1e-30
) -> float:
    """Return the relative error, or raise CheckpointError if rounding in `dtype` cannot be why.

    It is relative to the root mean square of `plain`, or to `least` if that is larger.
    """
    size = plain.float().norm().clamp(min=least * plain.numel() ** 0.5)
    error = float((fast.float() - plain.float()).norm() / size)
    if not error <= _TOLERANCE[dtype]:
        raise CheckpointError(f"its {what} are {error:.1%} away from the plain path's")
    return error


def _step_error(fast: StepOutput, plain: StepOutput, decoding: Decoding) -> float:
    """Compare hidden states, and an L1 head's actions. Tokens may differ at a near tie."""
    comparable, dtype = decoding.values, plain.hidden.dtype
    if decoding.kind == "autoregressive":
        agreed = (fast.choices == plain.choices)[0].cumprod(dim=0)
        comparable = 1 + int(agreed.sum())
    ours, theirs = (output.hidden[:, :comparable] for output in (fast, plain))
    error = checked_error("hidden states", ours, theirs, dtype)
    if plain.logits is None:
        of_actions = checked_error("actions", fast.choices, plain.choices, dtype, _LEAST_ACTION)
        error = max(error, of_actions)
    return error
