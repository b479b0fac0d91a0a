"""What the local back ends share: new weights all or nothing, and freeing the GPU."""

import gc
import threading
import traceback
from abc import abstractmethod
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from vla_ros.errors import CheckpointError, VlaRosError, suggest
from vla_ros.policies.policy import Policy
from vla_ros.timeline import Observation

# What torch's FSDP adds to the names of a trainer's weights.
_FSDP_WRAPPER = "_fsdp_wrapped_module."
# New weights are staged on the GPU only while this much of it stays free for inference.
_SPARE_GPU_BYTES = 2 << 30


class TorchPolicy(Policy):
    """The base of a back end that runs in torch. One lock separates inference from any change."""

    def __init__(self, device: torch.device) -> None:
        self.device = device
        self._lock = threading.RLock()
        self._released = self._closed = False

    @abstractmethod
    def _infer(self, observation: Observation) -> NDArray[np.float64]:
        """Do the work of `predict`. The lock is held, and gradients are off."""

    @abstractmethod
    def _named_weights(self) -> Mapping[str, torch.Tensor]:
        """Return the tensors in use, under the names that an update gives them."""

    @abstractmethod
    def _move(self, device: torch.device) -> None:
        """Move every tensor of the model to `device`."""

    def _prepare(self) -> None:
        """Redo, after `resume` has moved the model back, whatever the move undid."""

    def _is_unused(self, name: str) -> bool:
        """Whether a checkpoint may hold this tensor although it is never loaded."""
        return False

    def predict(self, observation: Observation) -> NDArray[np.float64]:
        with self._lock, torch.no_grad():
            self._check_present()
            return self._infer(observation)

    def update_weights(self, weights: Iterable[tuple[str, Any]], *, partial: bool = False) -> None:
        self._update(weights, partial, lambda: None)

    def release(self) -> None:
        with self._lock:
            if not self._released:
                self._release_to("cpu")

    def resume(self) -> None:
        with self._lock:
            self._check_open()
            if not self._released:
                return
            try:
                self._move(self.device)
                self._released = False
                self._prepare()
            except BaseException as error:
                traceback.clear_frames(error.__traceback__)  # their variables hold GPU tensors
                self._release_to("cpu")
                raise

    def close(self) -> None:
        with self._lock:
            self._closed = True
            self._release_to("meta")  # the meta device holds no values, so nothing is copied

    def _release_to(self, device: str) -> None:
        self._released = True
        self._move(torch.device(device))
        gc.collect()  # the cache can give back only what no reference cycle still holds
        torch.cuda.empty_cache()

    def _check_open(self) -> None:
        if self._closed:
            raise VlaRosError("The policy has been closed; load it again.")

    def _check_present(self) -> None:
        self._check_open()
        if self._released:
            raise VlaRosError("The policy has been released; call resume() first.")

    @torch.no_grad()
    def _update(
        self, weights: Iterable[tuple[str, Any]], partial: bool, on_swap: Callable[[], None]
    ) -> None:
        """Check and stage everything while inference goes on, then copy it in under the lock.

        Args:
            weights: Pairs of a name and a tensor.
            partial: Whether some of the model's weights may be missing.
            on_swap: Called under the same lock, to change what goes with the weights.
        """
        staged: dict[str, torch.Tensor] = {}
        try:
            self._stage(weights, partial, staged)
            with self._lock:
                self._check_open()
                self._copy_in(staged)
                on_swap()
                if self._on_gpu:  # the next inference may be on another stream
                    torch.cuda.synchronize(self.device)
        finally:
            # Otherwise torch would keep a second model's worth of the GPU from other processes.
            staged.clear()
            with self._lock:  # not during the capture of a graph, which it would break
                torch.cuda.empty_cache()

    @property
    def _on_gpu(self) -> bool:
        return self.device.type == "cuda" and not self._released

    def _stage(
        self, weights: Iterable[tuple[str, Any]], partial: bool, staged: dict[str, torch.Tensor]
    ) -> None:
        """Fill `staged` with checked copies. It is an argument so that a failure can free them."""
        with self._lock:
            shapes_and_dtypes = {
                name: (t.shape, t.dtype) for name, t in self._named_weights().items()
            }
        for given, value in weights:
            name = given.replace(_FSDP_WRAPPER, "")
            if self._is_unused(name):
                continue
            if name not in shapes_and_dtypes:
                raise CheckpointError(
                    f"The model has no weight '{name}'. {suggest(name, shapes_and_dtypes)}"
                )
            if name in staged:
                raise CheckpointError(f"The weight '{name}' is given twice.")
            staged[name] = self._staged(name, torch.as_tensor(value), *shapes_and_dtypes[name])
        if not partial and (missing := shapes_and_dtypes.keys() - staged.keys()):
            raise CheckpointError(
                f"The update lacks {len(missing)} of the weights, among them '{min(missing)}'."
            )

    def _copy_in(self, staged: Mapping[str, torch.Tensor]) -> None:
        # In place, so that a captured CUDA graph goes on working.
        targets = self._named_weights()
        for name, tensor in staged.items():
            targets[name].copy_(tensor)

    def _staged(
        self, name: str, tensor: torch.Tensor, shape: torch.Size, dtype: torch.dtype
    ) -> torch.Tensor:
        """Return a checked copy of one tensor, in the model's dtype."""
        if tensor.shape != shape:
            raise CheckpointError(f"'{name}' has the shape {[*tensor.shape]}, not {[*shape]}.")
        # On the GPU while it has room, because a copy from the host pauses inference for longer.
        device, needed = torch.device("cpu"), tensor.nbytes + _SPARE_GPU_BYTES
        if self._on_gpu and torch.cuda.mem_get_info(self.device)[0] > needed:
            device = self.device
        # A copy, because trainers reuse the buffers that they yield.
        copy = tensor.detach().to(device, dtype, copy=True)
        check_finite(name, copy)
        return copy


def check_finite(name: str, tensor: torch.Tensor) -> None:
    if tensor.numel() and not torch.stack(torch.aminmax(tensor)).isfinite().all():
        raise CheckpointError(f"'{name}' holds NaN or infinity.")
