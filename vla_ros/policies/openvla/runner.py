"""What every policy of the family does alike: hold the weights, and run a step fast or plainly."""

import logging
import traceback
from abc import abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any

import torch

from vla_ros.errors import CheckpointError
from vla_ros.policies.openvla import gpu
from vla_ros.policies.openvla.fast import FastStep, compiled_blocks
from vla_ros.policies.openvla.files import ModelFiles
from vla_ros.policies.openvla.network import Blocks, Decoding, Network, StepInput, StepOutput
from vla_ros.policies.openvla.prompts import Prompter
from vla_ros.policies.openvla.settings import OpenVlaOptions
from vla_ros.policies.openvla.weights import Weights
from vla_ros.policies.torch_policy import TorchPolicy

_log = logging.getLogger(__name__)


class OpenVlaRunner(TorchPolicy):
    """After `warm_up`, a step takes the fast path where it can.

    Args:
        files: Where the weights come from.
        options: The user's.
        decoding: How a step is decoded.
        device: Where it runs.
    """

    _network_type = Network

    def __init__(
        self, files: ModelFiles, options: OpenVlaOptions, decoding: Decoding, device: torch.device
    ) -> None:
        super().__init__(device)
        self._layout, self._options, self._decoding = files.layout, options, decoding
        self._prompt, self._normalisation = Prompter(files.base), files.normalisation()
        self._storage, shapes = options.storage(device), files.layout.shapes()
        gpu.check_room(shapes, self._storage)
        self._weights = Weights(shapes, files.tensors(self._storage), self._storage)
        self._network = self._new_network()
        self._fast: FastStep | None = None
        self._warm, self._can_compile = False, True

    @abstractmethod
    def _examples(self) -> list[StepInput]:
        """Return two inputs that differ in every part."""

    def warm_up(self) -> None:
        """On CUDA, compile, capture and check the step."""
        wanted = self._options.fast_path
        with self._lock, torch.no_grad():
            self._check_present()
            self._warm = True
            self._drop_fast_path()
            examples = self._examples()
            if wanted == "always" or (wanted == "auto" and self.device.type == "cuda"):
                try:
                    self._fast = self._compiled_if_possible(examples)
                except Exception as error:
                    self._drop_fast_path()
                    traceback.clear_frames(error.__traceback__)  # their variables hold GPU tensors
                    if wanted == "always":
                        raise CheckpointError(f"The fast path failed: {error}") from error
                    _log.warning("The fast path failed, so the slower plain one runs: %s", error)
            if self._fast is None and self.device.type == "cuda":
                self._plain_step(examples[0], self._decoding)

    def _compiled_if_possible(self, examples: Sequence[StepInput]) -> FastStep:
        if self._can_compile:
            try:
                return self._capture(compiled_blocks(self.device), examples)
            except torch.OutOfMemoryError:
                raise
            except Exception as error:  # compilers fail in many ways
                self._can_compile = False
                _log.warning(
                    "The compiled blocks failed, so the fast path tries the slower plain ones. "
                    "Compiling needs gcc and Python.h (apt install build-essential python3-dev). "
                    "The error: %s",
                    str(error),
                )
        return self._capture(Blocks(), examples)

    def _capture(self, blocks: Blocks, examples: Sequence[StepInput]) -> FastStep:
        return FastStep(self._network, self._decoding, blocks, examples, self.device)

    def _drop_fast_path(self) -> None:
        self._fast = None

    def _step(self, given: StepInput) -> StepOutput:
        if self._fast is not None and self._fast.accepts(given):
            return self._fast(given)
        return self._plain_step(given, self._decoding)

    def _plain_step(self, given: StepInput, decoding: Decoding) -> StepOutput:
        uploaded = (tensor.to(self.device) for tensor in given)
        return self._network.step(StepInput(*uploaded), decoding)

    def _check_same_model(self, files: ModelFiles) -> None:
        if files.layout != self._layout or files.normalisation() != self._normalisation:
            raise CheckpointError(
                f"{files.folder} is another model; restart the node to change to it."
            )

    def _new_network(self) -> Network:
        return self._network_type(
            self._layout, self._weights.stacks, self._normalisation, self._storage.compute_dtype
        )

    def _prepare(self) -> None:
        if self._warm:
            self.warm_up()

    def _named_weights(self) -> Mapping[str, torch.Tensor]:
        return self._weights.named()

    def _stage(
        self, weights: Iterable[tuple[str, Any]], partial: bool, staged: dict[str, torch.Tensor]
    ) -> None:
        super()._stage(weights, partial, staged)
        self._check_open()
        for name in list(staged):
            staged.update(self._weights.as_kept(name, staged[name]))

    def _copy_in(self, staged: Mapping[str, torch.Tensor]) -> None:
        self._weights.put(staged)

    def _is_unused(self, name: str) -> bool:
        return self._layout.is_unused(name)

    def _move(self, device: torch.device) -> None:
        # The graph and the network hold on to the tensors where they are now.
        self._drop_fast_path()
        with suppress(AttributeError):  # a move that ran out of memory left none
            del self._network
        self._weights.move(device)
        self._network = self._new_network()


def finite_choices(output: StepOutput) -> torch.Tensor:
    """Return a step's tokens or normalised actions, on the host."""
    # An argmax of NaN would still be a token.
    finite = output.hidden.isfinite().all() & output.choices.isfinite().all()
    if not finite:
        cause = ", perhaps from an overflow in float16" * (output.hidden.dtype == torch.float16)
        raise CheckpointError(f"the model's output is NaN or infinite{cause}")
    return output.choices.cpu()
