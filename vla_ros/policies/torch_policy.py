"""What the local back ends share: new weights all or nothing, and freeing the GPU."""

import threading
from abc import abstractmethod
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from vla_ros.errors import CheckpointError, VlaRosError, suggest
from vla_ros.policies.policy import Policy
from vla_ros.timeline import Observation

_FSDP_WRAPPER = "_fsdp_wrapped_module."
_SPARE_GPU_BYTES = 2 << 30


class TorchPolicy(Policy):
    """One lock separates inference from every change to the model."""

    def __init__(self, device: torch.device) -> None:
        self.device = device
        self._lock = threading.RLock()
        self._released = False

    @abstractmethod
    def _infer(self, observation: Observation) -> NDArray[np.float64]: ...

    @abstractmethod
    def _named_weights(self) -> Mapping[str, torch.Tensor]:
        """Return the tensors in use, under the names that an update gives them."""

    @abstractmethod
    def _move(self, device: torch.device) -> None: ...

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
                self._released = True
                self._move(torch.device("cpu"))
                torch.cuda.empty_cache()

    def resume(self) -> None:
        with self._lock:
            if self._released:
                self._move(self.device)
                self._released = False

    def _check_present(self) -> None:
        if self._released:
            raise VlaRosError("The policy has been released; call resume() first.")

    @torch.no_grad()
    def _update(
        self, weights: Iterable[tuple[str, Any]], partial: bool, alongside: Callable[[], None]
    ) -> None:
        """Check and stage everything while inference goes on, then copy it in under the lock."""
        with self._lock:
            forms = {name: (t.shape, t.dtype) for name, t in self._named_weights().items()}
        staged: dict[str, torch.Tensor] = {}
        for given, value in weights:
            name = given.replace(_FSDP_WRAPPER, "")
            if self._is_unused(name):
                continue
            if name not in forms:
                raise CheckpointError(f"The model has no weight '{name}'. {suggest(name, forms)}")
            if name in staged:
                raise CheckpointError(f"The weight '{name}' is given twice.")
            staged[name] = self._staged(name, torch.as_tensor(value), *forms[name])
        if not partial and (missing := forms.keys() - staged.keys()):
            raise CheckpointError(
                f"The update lacks {len(missing)} of the weights, among them '{min(missing)}'."
            )
        with self._lock:
            # In place, so that a captured CUDA graph goes on working.
            targets = self._named_weights()
            for name, tensor in staged.items():
                targets[name].copy_(tensor)
            alongside()

    def _staged(
        self, name: str, tensor: torch.Tensor, shape: torch.Size, dtype: torch.dtype
    ) -> torch.Tensor:
        if tensor.shape != shape:
            raise CheckpointError(f"'{name}' has the shape {[*tensor.shape]}, not {[*shape]}.")
        # On the GPU while it has room, which makes the pause in inference a few milliseconds.
        device = torch.device("cpu")
        on_gpu = self.device.type == "cuda" and not self._released
        if on_gpu and torch.cuda.mem_get_info(self.device)[0] > tensor.nbytes + _SPARE_GPU_BYTES:
            device = self.device
        # A copy, because trainers reuse the buffers that they yield.
        copy = tensor.detach().to(device, dtype, copy=True)
        check_finite(name, copy)
        return copy


def check_finite(name: str, tensor: torch.Tensor) -> None:
    if tensor.numel() and not torch.stack(torch.aminmax(tensor)).isfinite().all():
        raise CheckpointError(f"'{name}' holds NaN or infinity.")
