"""Giving memory back to Linux after weights are packed. Other systems are left to do so by themselves."""

import ctypes
import mmap
import sys

from torch import Tensor

_MADV_PAGEOUT = 21


def is_mapped(weight: Tensor) -> bool:
    """Whether torch merely borrows these weights, as it does from a safetensors file of the same type."""
    return not weight.untyped_storage().resizable()


def page_out(weight: Tensor) -> None:
    """Let the system drop mapped weights from memory now. It reads them back if they are used again."""
    if sys.platform == "linux":
        first_page = weight.data_ptr() - weight.data_ptr() % mmap.PAGESIZE
        ctypes.CDLL(None).madvise(ctypes.c_void_p(first_page), ctypes.c_size_t(weight.nbytes), _MADV_PAGEOUT)


def trim_heap() -> None:
    """Return the freed temporaries between the packed layers, which glibc would keep."""
    if sys.platform == "linux" and hasattr(libc := ctypes.CDLL(None), "malloc_trim"):
        libc.malloc_trim(0)
