"""Replaying a decode step as a CUDA graph, which launches all of its kernels in one call."""

from collections.abc import Callable

import torch
from torch import Tensor

Step = Callable[..., Tensor]


class GraphedStep:
    """A step of fixed shapes that may be repeated on the same inputs, as one that writes a KV cache may.

    It is recorded at its second call, once its kernels are loaded. If it cannot be recorded, or its replay
    gives other logits, it goes on being called as it is.
    """

    def __init__(self, step: Step) -> None:
        self._step = step
        self._calls = 0
        self._inputs: list[Tensor] = []
        self._replay: Callable[[], Tensor] | None = None

    def __call__(self, *inputs: Tensor) -> Tensor:
        self._calls += 1
        if self._replay is not None:
            for buffer, values in zip(self._inputs, inputs, strict=True):
                buffer.copy_(values)
            return self._replay()
        output = self._step(*inputs)
        if self._calls != 2:
            return output
        self._inputs = [values.clone() for values in inputs]
        try:
            replay = record(self._step, self._inputs)
            if torch.allclose(replay(), output, rtol=1e-2, atol=1e-2):
                self._replay = replay
                return output
        except RuntimeError:  # the step waits for the GPU somewhere, or there is no memory for the graph
            pass
        return self._step(*inputs)  # so that readers hold values, and not the buffers of a failed graph


def record(step: Step, inputs: list[Tensor]) -> Callable[[], Tensor]:
    """A function that runs the step again on what these tensors then hold."""
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.device(inputs[0].device), torch.cuda.graph(graph, capture_error_mode="thread_local"):
        output = step(*inputs)

    def replay() -> Tensor:
        graph.replay()
        return output

    return replay


def can_record(device: torch.device) -> bool:
    """Whether steps on this device can be recorded."""
    return device.type == "cuda"
