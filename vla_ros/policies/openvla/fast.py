"""The fast path: compiled blocks on fixed buffers, and on CUDA the whole step as one graph."""

from collections.abc import Sequence

import torch
from torch.nn import functional

from vla_ros.errors import CheckpointError
from vla_ros.policies.openvla.network import Blocks, Decoding, Network, StepInput, StepOutput
from vla_ros.policies.openvla.prompts import PAD_TOKEN

# Room for an instruction of 48 tokens. A longer one takes the plain path, which compiles nothing.
PROMPT_TOKENS = 64
# The relative error allowed between the two paths' hidden states. Fewer bits round more.
_TOLERANCE = {torch.float32: 1e-3, torch.float16: 0.05, torch.bfloat16: 0.1}


def padded(given: StepInput) -> StepInput:
    """Return the input with its prompt padded to `PROMPT_TOKENS`, so that shapes never change."""
    room = PROMPT_TOKENS - given.ids.shape[1]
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


class FastStep:
    """`Network.step` for inputs shaped like `examples`, with prompts of up to `PROMPT_TOKENS`.

    It is captured on the first example and checked on all, which must differ. Weights and inputs
    change in place, so nothing is ever compiled or captured again.
    """

    def __init__(
        self,
        network: Network,
        decoding: Decoding,
        blocks: Blocks,
        examples: Sequence[StepInput],
        device: torch.device,
    ) -> None:
        self._network, self._decoding, self._device = network, decoding, device
        self._blocks, example = blocks, examples[0]
        self._inputs = StepInput(*(tensor.to(device, copy=True) for tensor in padded(example)))
        self._graph: torch.cuda.CUDAGraph | None = None
        if device.type == "cuda":
            self._pinned = [tensor.pin_memory() for tensor in padded(example)]
            self._capture()
        self._check(examples)

    def accepts(self, given: StepInput) -> bool:
        return (
            given.ids.shape[1] <= PROMPT_TOKENS and given.images.shape == self._inputs.images.shape
        )

    def __call__(self, given: StepInput) -> StepOutput:
        """Run on host tensors. Read the output before the next call, which overwrites it."""
        if self._graph is None:
            for buffer, tensor in zip(self._inputs, padded(given), strict=True):
                buffer.copy_(tensor)
            return self._run()
        with torch.cuda.device(self._device):
            for buffer, pinned, tensor in zip(
                self._inputs, self._pinned, padded(given), strict=True
            ):
                buffer.copy_(pinned.copy_(tensor), non_blocking=True)
            self._graph.replay()
        return self._output

    def _run(self) -> StepOutput:
        # Models of other sizes in this process each need their own versions of the same functions.
        with torch._dynamo.config.patch(recompile_limit=64):
            return self._network.step(self._inputs, self._decoding, self._blocks)

    def _capture(self) -> None:
        with torch.cuda.device(self._device):
            # Compilation and the libraries' first allocations must be over before the capture.
            # cuBLAS has a workspace for each stream, so the capture uses the one that is warm.
            stream = torch.cuda.Stream()  # type: ignore[no-untyped-call, unused-ignore]
            stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(stream):
                for _ in range(2):
                    self._run()
                self._graph = torch.cuda.CUDAGraph()
                with torch.cuda.graph(
                    self._graph, stream=stream, capture_error_mode="thread_local"
                ):
                    self._output = self._run()
            torch.cuda.current_stream().wait_stream(stream)

    def _check(self, examples: Sequence[StepInput]) -> None:
        ours, theirs = [], []
        for example in examples:
            uploaded = StepInput(*(tensor.to(self._device) for tensor in example))
            plain, fast = self._network.step(uploaded, self._decoding), self(example)
            _check_agreement(fast, plain, self._decoding)
            ours.append(fast.hidden.clone())
            theirs.append(plain.hidden)
        # In 16 bits the tolerance may be wider than the difference between the examples.
        if ours[0].equal(ours[-1]) and not theirs[0].equal(theirs[-1]):
            raise CheckpointError("it gives the same output for different inputs")


def _check_agreement(fast: StepOutput, plain: StepOutput, decoding: Decoding) -> None:
    """Compare hidden states. In 16 bits a near tie may fall either way, so tokens may differ."""
    comparable = decoding.values
    if decoding.kind == "autoregressive":
        agreed = (fast.choices == plain.choices)[0].cumprod(dim=0)
        comparable = 1 + int(agreed.sum())
    ours, theirs = (output.hidden[:, :comparable].float() for output in (fast, plain))
    error = float((ours - theirs).norm() / theirs.norm())
    if not error <= _TOLERANCE[plain.hidden.dtype]:
        raise CheckpointError(f"its hidden states are {error:.1%} away from the plain path's")
