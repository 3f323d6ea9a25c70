"""Working through many heads a block at a time."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import torch

T = TypeVar("T")


def block_size(footprint: int, device: torch.device) -> int:
    """How many heads of `footprint` numbers each fit a processor's cache, or a share of a card's memory."""
    return max(1, (3 * 2**20 if device.type == "cpu" else 2**27) // footprint)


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
        return list(pool.map(work, blocks))
    finally:
        pool.shutdown(cancel_futures=True)
        torch.set_num_threads(threads)
