"""The fast way to run a model: packed tokens through the plain Hugging Face network inside its bridge."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

import torch
from jaxtyping import Float, Int
from torch import Tensor, nn

from ..models.adapter import Model, dtype_of, hook_point, is_bridge
from ..models.fingerprints import ModelState
from ..models.internals.hooks import is_hook_point
from ..models.internals.plain_network import Tap, unwrap, upcast_parameters
from ..models.kernels import Int8Linear, is_linear, joint_kernel, linear_kernel, pack_weights
from .attention import attend
from .fused import fuse, shared_input_layers, shorten_norm
from .hooks import Hooks, Point, StopForward, Tokens
from .tree import Grid

ARCHITECTURES = {"llama", "mistral", "qwen2", "qwen3", "gemma2", "gemma3_text", "olmo2", "smollm3"}
"""Those that are tested to give Hugging Face's results this way. All others run through TransformerLens."""

_ATTENTION = "ideology_lens"
# The hook points that are just the input or the output of a Hugging Face module.
_TAPPED = re.compile(r"blocks\.\d+\.((attn\.o\.|mlp\.|ln\w+\.)?hook_(in|out)|attn\.hook_out)")
_kernel_caches: WeakKeyDictionary[nn.Module, dict[int, tuple[bytes, dict[str, Any]]]] = WeakKeyDictionary()


def can_pack(model: Model, modules: Sequence[nn.Module]) -> bool:
    """Whether the plain network computes what the model does."""
    return (
        is_bridge(model)
        and model.original_model.config.model_type in ARCHITECTURES
        and not model.compatibility_mode  # which processes the weights
        and not any("forward" in vars(module) for module in modules)  # as in a sharded or offloaded model
    )


def has_taps(points: Sequence[nn.Module]) -> bool:
    """Whether these are all hook points that have a place in the plain network."""
    return all(is_hook_point(point) and _TAPPED.fullmatch(str(point.name)) for point in points)


class PackedNetwork:
    """Runs any tokens as one sequence with no padding. An attention object says which sees which.

    Args:
        state: With it, all activations are float32, and linear layers are computed by `models.kernels`.
        user_points: The hook points that hold a user's hooks, which then fire.
        exact: Compute linear layers in float32 too.
        repeats: Many passes of few tokens will follow, for which it pays to repack the weights.
    """

    def __init__(
        self,
        model: Model,
        state: ModelState | None,
        user_points: Sequence[nn.Module],
        *,
        exact: bool,
        repeats: bool,
    ) -> None:
        from transformers import AttentionInterface

        AttentionInterface.register(_ATTENTION, attend)
        unwrapped = unwrap(model.original_model, _ATTENTION)
        self._model = model
        self._network = unwrapped.network
        self._taps = unwrapped.taps
        self._user_points = user_points
        self._hook_dtype = None if exact or state is None or not user_points else dtype_of(model)
        self._site_taps: dict[Point, Tap] = {}
        if state is not None:
            _compute_in_float32(
                unwrapped.originals,
                self._network.get_output_embeddings(),
                state,
                exact=exact,
                repeats=repeats,
            )

    def forward(
        self,
        ids: Int[Tensor, " token"],
        tokens: Tokens,
        attention: Callable[..., Tensor],
        hooks: Hooks,
        *,
        logits_at: Int[Tensor, " wanted"] | None,
        grid: Grid | None = None,
        first_layer: int = 0,
    ) -> Float[Tensor, "wanted vocab"]:
        """One forward pass. Without `logits_at`, it ends at its last reader and gives no logits.

        Args:
            grid: The rows and positions in which a user's hooks see the tokens.
            first_layer: The layers below it pass their input on, for a hook to replace.
        """
        unread = set(hooks.read_points)
        n_tokens = len(ids)
        cfg = self._model.cfg

        def visit(point: Point, x: Float[Tensor, "1 token width"]) -> Tensor:
            by_head = x.view(n_tokens, *point[0].shape(cfg))
            edited = hooks.edit(point, by_head, tokens)
            hooks.read(point, edited, tokens)
            unread.discard(point)
            if logits_at is None and not unread:
                raise StopForward
            return edited.reshape(x.shape)

        with ExitStack() as stack, suppress(StopForward):
            for user_point in self._user_points:
                stack.enter_context(_tapping(self._taps[user_point], partial(self._fire, user_point, grid)))
            for point in hooks.points:
                stack.enter_context(_tapping(self._tap(point), partial(visit, point)))
            for block in self._network.base_model.layers[:first_layer] if first_layer else ():
                stack.enter_context(_skipping(block))
            output = self._network(
                input_ids=ids[None],
                position_ids=tokens.positions[None],
                use_cache=False,
                logits_to_keep=1 if logits_at is None else logits_at,
                attention=attention,
            )
            return output.logits[0]
        return torch.empty(0, 0)

    def _fire(self, point: nn.Module, grid: Any, x: Float[Tensor, "1 token width"]) -> Tensor:
        """Call a TransformerLens hook point on packed activations, in the layout and type that it expects."""
        if self._hook_dtype in (None, x.dtype):
            return grid.pack(point(grid.unpack(x[0])))[None]
        shown = x[0].to(self._hook_dtype)
        returned = grid.pack(point(grid.unpack(shown.clone())))
        # What the hooks leave alone is not rounded, or the rounding would pass for their effect.
        return torch.where(returned == shown, x, returned.to(x))

    def _tap(self, point: Point) -> Tap:
        if point not in self._site_taps:
            self._site_taps[point] = self._taps[hook_point(self._model, *point)]  # type: ignore[index]
        return self._site_taps[point]


def _compute_in_float32(
    originals: dict[nn.Module, Any], head: nn.Module, state: ModelState, *, exact: bool, repeats: bool
) -> None:
    """Make the modules of the copy take and give float32."""
    linears = {module: original for module, original in originals.items() if is_linear(original)}
    groups = {module: shared_input_layers(module) for module in originals} if repeats else {}
    groups = {module: group for module, group in groups.items() if group and set(group) <= linears.keys()}
    grouped = {layer for group in groups.values() for layer in group}
    # Each of these gets one kernel: a linear layer, or a module for its layers that share an input.
    layers: dict[nn.Module, tuple[Any, ...]] = {}
    layers |= {module: (original,) for module, original in linears.items() if module not in grouped}
    layers |= {module: tuple(linears[layer] for layer in group) for module, group in groups.items()}
    caches = {module: _kernel_cache(own, state) for module, own in layers.items()}
    if repeats:
        pack_weights((own, caches[module]) for module, own in layers.items() if module is not head)
    for module in originals:  # a module comes after its children
        if module in groups:
            fuse(module, joint_kernel(layers[module], cache=caches[module]))
        elif module in layers:
            # bfloat16 would round logits in steps of up to 1/8. An int8 layer gives float32 as it is.
            is_exact = exact or (module is head and not isinstance(linears[module], Int8Linear))
            kernel = linear_kernel(linears[module], exact=is_exact, cache=caches[module], pack=repeats)
            vars(module)["forward"] = kernel
        elif isinstance(module, nn.Embedding):
            module.register_forward_hook(lambda _, __, rows: rows.float())
        elif module not in linears:
            upcast_parameters(module)
            shorten_norm(module)


def _kernel_cache(layers: Sequence[nn.Linear], state: ModelState) -> dict[str, Any]:
    """Where kernels keep these layers' weights in a layout of their own, until the weights change."""
    weights = [weight for layer in layers for weight in (layer.weight, layer.bias) if weight is not None]
    sketch = b"".join(state.sketches[id(weight)] for weight in weights)
    by_size = _kernel_caches.setdefault(layers[0], {})
    if len(layers) not in by_size or by_size[len(layers)][0] != sketch:
        by_size[len(layers)] = sketch, {}
    return by_size[len(layers)][1]


def _tapping(tap: Tap, change: Callable[[Tensor], Tensor]) -> Any:
    def change_first(values: Any) -> Any:
        return (change(values[0]), *values[1:]) if isinstance(values, tuple) else change(values)

    if tap.is_input:
        return tap.module.register_forward_pre_hook(lambda _, inputs: change_first(inputs))
    return tap.module.register_forward_hook(lambda _, __, output: change_first(output))


@contextmanager
def _skipping(block: nn.Module) -> Iterator[None]:
    vars(block)["forward"] = lambda residual, *_, **__: residual
    try:
        yield
    finally:
        del vars(block)["forward"]
