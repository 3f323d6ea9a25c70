"""A model for the length of one call: how it can be run, and what must hold while it runs."""

import copy
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import cached_property
from itertools import chain
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

import torch
from torch import nn

from ..core.interrupts import call_within
from ..models.adapter import (
    Model,
    check_model,
    device_of,
    dtype_of,
    hook_point,
    is_recurrent,
    long_context_start,
    network_of,
)
from ..models.fingerprints import ModelState
from ..models.internals.hooks import hooked_modules, is_hook_point, without_hooks
from ..models.kernels import multiplying_exactly
from ..models.precision import Float32Arithmetic
from .hooks import BATCH_KEY, Batch, Hooks
from .packed import PackedNetwork, can_pack, has_taps

T = TypeVar("T")
Contexts = Iterable[AbstractContextManager[Any]]
_locks: WeakKeyDictionary[Any, Any] = WeakKeyDictionary()


class Runner:
    """Runs the forward passes of one call. Threads that share a model take turns, a pass at a time.

    Args:
        exact: Compute in float32, whatever type the weights are held in.
        gradients: Record the passes for autograd.
        repeats: Many passes of few tokens will follow, as in generation.

    Attributes:
        owners: For each row that is being run, the number under which the user's hooks know it.
        prompt_lengths: For each such row, how much of it is the prompt, if a continuation follows.
    """

    def __init__(
        self, model: Model, *, exact: bool = False, gradients: bool = False, repeats: bool = False
    ) -> None:
        check_model(model)
        self.model = model
        self.device = device_of(model)
        self.owners: Sequence[int] = ()
        self.prompt_lengths: Sequence[int] = ()
        self._exact = exact
        self._gradients = gradients
        self._repeats = repeats
        self._lock = _locks.setdefault(model, threading.RLock())
        self._modules = list(network_of(model).modules())
        with self._lock:  # so that another call's hooks are not taken for the user's
            self._hooked = hooked_modules(self._modules)
        self._silenced: list[nn.Module] = []
        self._long_context_start = long_context_start(model)
        self._states: list[ModelState] = []

    @property
    def is_hooked(self) -> bool:
        """Whether the user has hooks on the model."""
        return bool(self._hooked)

    @property
    def can_share(self) -> bool:
        """Whether rows may share tokens. A user's hook may pick rows or positions, and must see them all."""
        return not self._hooked

    @cached_property
    def can_cache(self) -> bool:
        """Whether a KV cache holds all that the model remembers."""
        return not is_recurrent(self.model)

    @property
    def state(self) -> ModelState:
        """The model's weights and settings, which are looked at once in a call."""
        if not self._states:
            self._states.append(ModelState(self.model, self._modules))
        return self._states[0]

    def is_long(self, length: int) -> bool:
        """Whether a row of this length would change the position encoding of a whole pass."""
        return length > self._long_context_start

    def without_hooks(self) -> "Runner":
        """A runner of the same model on which the user's hooks do not fire."""
        if not self._hooked:
            return self
        bare = copy.copy(self)
        vars(bare).pop("_packed", None)
        bare._silenced = self._hooked
        bare._hooked = []
        return bare

    def packed(self, hooks: Hooks) -> PackedNetwork | None:
        """The fast way to run the model with these hooks, if there is one."""
        points = []
        for site, layer in hooks.points:
            points.append(hook_point(self.model, site, layer))
            if points[-1] is None:
                raise ValueError(f"Layer {layer} has no {site.description}. Leave it out with layers=.")
        return self._packed if has_taps(points) else None  # type: ignore[arg-type]

    def run(
        self, work: Callable[[], T], rows: Sequence[int], lengths: Sequence[int], within: Contexts = ()
    ) -> T:
        """Run one forward pass over these rows, and leave the model as it was, also after Ctrl-C."""
        with self._lock:
            return call_within(chain(self._contexts(rows, lengths), within), work)

    def through_transformer_lens(
        self, work: Callable[[], T], hooks: Contexts, rows: Sequence[int], lengths: Sequence[int]
    ) -> T:
        """As `run`, for a pass through the user's own modules with these hooks on them."""

        def contexts() -> Iterator[AbstractContextManager[Any]]:
            yield _evaluating(self._modules)
            yield without_hooks(self._silenced)
            yield from hooks
            if self._exact and dtype_of(self.model).itemsize < 4:
                yield Float32Arithmetic()
            if self._exact:
                yield multiplying_exactly(self._modules)

        return self.run(work, rows, lengths, contexts())

    def _contexts(self, rows: Sequence[int], lengths: Sequence[int]) -> Iterator[AbstractContextManager[Any]]:
        # Inference mode makes each call cheaper, but its tensors would trouble a hook that keeps them.
        is_private = self._repeats and not self._hooked and self._packed is not None
        yield torch.inference_mode() if is_private else torch.set_grad_enabled(self._gradients)
        if self._exact:
            yield torch.autocast(self.device.type, enabled=False)
        if self._hooked:
            prompt_lengths = [self.prompt_lengths[row] for row in rows] if self.prompt_lengths else []
            batch = Batch([self.owners[row] for row in rows], lengths, max(self.owners) + 1, prompt_lengths)
            yield _announcing([module for module in self._hooked if is_hook_point(module)], batch)

    @cached_property
    def _packed(self) -> PackedNetwork | None:
        if not (can_pack(self.model, self._modules) and has_taps(self._hooked)):
            return None
        # A CPU gains nothing from narrow activations.
        on_cpu = self.device.type == "cpu" and not torch.is_autocast_enabled("cpu")
        float32 = dtype_of(self.model).itemsize <= 4 and (self._exact or on_cpu)
        state = self.state if float32 else None
        return PackedNetwork(self.model, state, self._hooked, exact=self._exact, repeats=self._repeats)


def as_runner(model: "Model | Runner") -> Runner:
    """The runner of a call that is under way, or a new one."""
    return model if isinstance(model, Runner) else Runner(model)


@contextmanager
def _evaluating(modules: list[nn.Module]) -> Iterator[None]:
    """Switch dropout off."""
    training = [module for module in modules if module.training]
    try:
        for module in training:
            module.training = False
        yield
    finally:
        for module in training:
            module.training = True


@contextmanager
def _announcing(points: list[Any], batch: Batch) -> Iterator[None]:
    """Tell the hooks at these points which rows the pass holds."""
    try:
        for point in points:
            point.ctx[BATCH_KEY] = batch
        yield
    finally:
        for point in points:
            point.ctx.pop(BATCH_KEY, None)
