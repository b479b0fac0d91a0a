"""Replays a function as one CUDA graph, so that the host need not launch each of its kernels."""

import weakref
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Generic, TypeVar

import torch
from torch import Tensor

Result = TypeVar("Result")
# Calls before the capture, in which compilation and the libraries' first allocations happen.
_WARM_UP_CALLS = 2
# For each GPU, the streams of graphs that are gone. cuBLAS keeps up to 32 MB for every stream that
# it has seen, so a new stream for each capture would leave more behind at each release.
_idle_streams: defaultdict[int, list[torch.cuda.Stream]] = defaultdict(list)


class CapturedCall(Generic[Result]):
    """Calls `function` on fixed buffers: on CUDA as a captured graph, and on a CPU as it is.

    The function must read nothing back to the host, and take no shape or branch from a tensor's
    values. Other tensors that it uses, such as weights, may change in place but must not move.

    Args:
        function: Of tensors.
        examples: Its arguments, in the shapes and dtypes that every call will have.
        device: Where it runs.
    """

    def __init__(
        self, function: Callable[..., Result], examples: Sequence[Tensor], device: torch.device
    ) -> None:
        self._function, self._device = function, device
        self._buffers = [tensor.to(device, copy=True) for tensor in examples]
        self._graph: torch.cuda.CUDAGraph | None = None
        if device.type == "cuda":
            self._capture()

    @property
    def captured(self) -> bool:
        return self._graph is not None

    def accepts(self, *tensors: Tensor) -> bool:
        return [each.shape for each in tensors] == [each.shape for each in self._buffers]

    def __call__(self, *tensors: Tensor) -> Result:
        """Run on tensors of the host or the device. The next call overwrites the result."""
        if not self.accepts(*tensors):  # a copy would broadcast, and hide the mistake
            raise ValueError("the arguments do not have the shapes of the captured examples")
        if self._graph is None:
            for buffer, tensor in zip(self._buffers, tensors, strict=True):
                buffer.copy_(tensor)
            return self._function(*self._buffers)
        with torch.cuda.device(self._device):
            for buffer, tensor in zip(self._buffers, tensors, strict=True):
                if tensor.numel():
                    source = tensor.pin_memory() if tensor.is_cpu else tensor
                    buffer.copy_(source, non_blocking=True)
            self._graph.replay()
        return self._result

    def _capture(self) -> None:
        with torch.cuda.device(self._device):
            # cuBLAS has a workspace for each stream, so the capture uses the one that is warm.
            idle = _idle_streams[torch.cuda.current_device()]
            stream = idle.pop() if idle else torch.cuda.Stream()  # type: ignore[no-untyped-call, unused-ignore]
            weakref.finalize(self, idle.append, stream)
            stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(stream):
                for _ in range(_WARM_UP_CALLS):
                    self._function(*self._buffers)
                self._graph = torch.cuda.CUDAGraph()
                with torch.cuda.graph(
                    self._graph, stream=stream, capture_error_mode="thread_local"
                ):
                    self._result = self._function(*self._buffers)
            torch.cuda.current_stream().wait_stream(stream)
