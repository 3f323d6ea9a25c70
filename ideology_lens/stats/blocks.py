"""Working through many heads a block at a time, on a device that can."""

import math
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import TypeVar

import numpy as np
import torch
from threadpoolctl import ThreadpoolController
from torch import Tensor

T = TypeVar("T")

_CPU_BLOCK_NUMBERS = 3 * 2**20
_GPU_BLOCK_NUMBERS = 2**27


def on_solver_device(x: Tensor) -> Tensor:
    """The tensor where float64 exists: a CUDA tensor stays, and any other (Apple's MPS) comes to the CPU."""
    return x if x.device.type == "cuda" else x.cpu()


class Workspace(threading.local):
    """Buffers that each thread reuses. Fresh memory for each block costs up to a fifth in page faults."""

    def __init__(self) -> None:
        self._buffers: dict[str, Tensor] = {}

    def empty(self, name: str, shape: Sequence[int], like: Tensor) -> Tensor:
        """An uninitialised tensor, which takes the memory of the last one of this name."""
        size = math.prod(shape)
        buffer = self._buffers.get(name)
        if buffer is None or len(buffer) < size or buffer.dtype != like.dtype:
            buffer = self._buffers[name] = like.new_empty(size)
        return buffer[:size].view(*shape)


def product(a: Tensor, b: Tensor, out: Tensor | None = None) -> Tensor:
    """The batched product `a @ b`, written to `out` if given.

    On a CPU this goes through NumPy, which hands strided matrices to BLAS without copying them, and computes
    only half of a symmetric `xᵀx`.
    """
    if not a.is_cpu:
        return a @ b if out is None else out.copy_(a @ b)
    with np.errstate(over="ignore", invalid="ignore"):  # the solver reports values that are not finite
        return torch.from_numpy(np.matmul(a.numpy(), b.numpy(), out=None if out is None else out.numpy()))


def block_size(numbers_per_head: int, device: torch.device) -> int:
    """How many heads fit a CPU's cache, or a share of a GPU's memory."""
    budget = _CPU_BLOCK_NUMBERS if device.type == "cpu" else _GPU_BLOCK_NUMBERS
    return max(1, budget // numbers_per_head)


def map_blocks(work: Callable[[slice], T], n_heads: int, size: int, device: torch.device) -> list[T]:
    """`work` on each run of `size` heads, in order.

    On a CPU each core takes whole blocks, since LAPACK and small products gain little from a second thread.
    """
    blocks = [slice(start, start + size) for start in range(0, n_heads, size)]
    threads = torch.get_num_threads()
    if device.type != "cpu" or min(threads, len(blocks)) == 1:
        return list(map(work, blocks))
    pool = ThreadPoolExecutor(threads, initializer=torch.set_num_threads, initargs=(1,))
    try:
        with _thread_pools().limit(limits=1, user_api="blas"):  # NumPy's own threads
            return list(pool.map(work, blocks))
    finally:
        pool.shutdown(cancel_futures=True)
        torch.set_num_threads(threads)


@cache
def _thread_pools() -> ThreadpoolController:
    """Finding the loaded libraries takes longer than a small fit, so it is done once."""
    return ThreadpoolController()
