"""Choosing the device on which a model runs."""

import os

import torch


def default_device() -> torch.device:
    """A CUDA GPU if there is one, else the CPU.

    Under `accelerate launch` or `torchrun`, each process gets the GPU of its `LOCAL_RANK`. Apple's MPS is
    used only when it is asked for.
    """
    if not torch.cuda.is_available():
        return torch.device("cpu")
    if "LOCAL_RANK" not in os.environ:
        return torch.device("cuda", torch.cuda.current_device())
    # There may be more processes than GPUs, or a launcher may show each process only its own.
    return torch.device("cuda", int(os.environ["LOCAL_RANK"]) % torch.cuda.device_count())


def as_device(device: str | int | torch.device | None) -> torch.device:
    """The device that was asked for, which must exist here, or `default_device()` for None."""
    if device is None:
        return default_device()
    try:
        # A tensor's device is spelled in full: "cuda" becomes "cuda:0".
        return torch.empty(0, device=device).device
    except (RuntimeError, AssertionError, TypeError, ImportError) as error:
        raise ValueError(f"The device {device!r} is not available here. Try device='cpu'.") from error
