"""Working through many heads a block at a time, on a device that can."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import TypeVar

import torch
from threadpoolctl import ThreadpoolController
from torch import Tensor

T = TypeVar("T")

_CPU_BLOCK_NUMBERS = 3 * 2**20
_GPU_BLOCK_NUMBERS = 2**27


def on_solver_device(x: Tensor) -> Tensor:
    """The tensor where float64 exists: a CUDA tensor stays, and any other (Apple's MPS) comes to the CPU."""
    return x if x.device.type == "cuda" else x.cpu()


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
