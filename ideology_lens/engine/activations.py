"""A tensor of activations that knows how it was captured."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from ..models.internals.tensors import as_plain_tensors
from .source import Source

# After these, each row is still that of the same layers, site and pooling.
_KEEPS_SOURCE = {
    *("to", "cpu", "cuda", "float", "double", "half", "bfloat16", "clone", "detach", "contiguous"),
    *("cat", "concat", "vstack", "index_select", "narrow", "add", "sub", "mul", "div", "neg"),
}


class Activations(Tensor):
    """What `il.capture` returns: an ordinary tensor `[prompt, layer, head, d_head]` with a `source`.

    The source stays through choosing rows or layers, joining rows, moving and scaling. Any other operation
    gives a plain tensor, and so do `torch.save` and NumPy.
    """

    source: Source

    @staticmethod
    def of(tensor: Tensor, source: Source) -> "Activations":
        """The same data, with this source."""
        activations = tensor.as_subclass(Activations)
        activations.source = source
        return activations

    @classmethod
    def __torch_function__(
        cls, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        with as_plain_tensors():
            result = func(*args, **kwargs or {})
            if type(result) is not Tensor or result.ndim != 4 or not args:
                return result
            source = _source_after(getattr(func, "__name__", ""), args)
            if source is None or result.shape[1:] != (len(source.layers), source.n_heads, source.d_head):
                return result
        return cls.of(result, source)

    def __deepcopy__(self, memo: dict[int, Any]) -> Tensor:
        return self.clone()

    def __reduce_ex__(self, protocol: Any) -> Any:
        return self.as_subclass(Tensor).__reduce_ex__(protocol)  # which `torch.load` opens without our code


def source_of(z: Any) -> Source | None:
    """How these activations were captured, if they know."""
    return getattr(z, "source", None) if isinstance(z, Activations) else None


def _source_after(operation: str, args: Any) -> Source | None:
    if operation in ("index_select", "narrow") and args[1:2] != (0,):
        return None
    if operation == "__getitem__":
        return _source_after_indexing(source_of(args[0]), args[1])
    if operation not in _KEEPS_SOURCE:
        return None
    operands = args[0] if isinstance(args[0], list | tuple) else args
    sources = [source for source in map(source_of, operands) if source is not None]
    return sources[0] if sources and all(source == sources[0] for source in sources) else None


def _source_after_indexing(source: Source | None, index: Any) -> Source | None:
    if source is None or not isinstance(index, tuple) or len(index) < 2:
        return source
    rows, layers, *rest = index
    is_whole = all(part is ... or (isinstance(part, slice) and part == slice(None)) for part in rest)
    if rows is ... or rows is None or not is_whole:
        return None
    kept = torch.arange(len(source.layers))[layers.cpu() if isinstance(layers, Tensor) else layers]
    if kept.ndim != 1:
        return None
    places = kept.tolist()
    identity = source.identity
    if identity is not None:
        identity = replace(identity, fingerprint=[identity.fingerprint[place] for place in places])
    return replace(source, layers=[source.layers[place] for place in places], identity=identity)
