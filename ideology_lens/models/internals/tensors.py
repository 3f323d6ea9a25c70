"""The private parts of torch's tensors that this package relies on."""

import torch
from torch import Tensor

as_plain_tensors = torch._C.DisableTorchFunctionSubclass
"""A context in which a subclass of `Tensor` computes as a plain one."""


def version_of(tensor: Tensor) -> int:
    """How often a tensor was changed in place. Changes through `.data` are not counted."""
    return 0 if tensor.is_inference() else tensor._version
