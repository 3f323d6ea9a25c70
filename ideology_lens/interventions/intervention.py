"""The base class of everything that can be passed as a `steering`."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from jaxtyping import Float
from torch import Tensor

from ..core.arguments import as_strengths
from ..core.positions import Positions
from ..core.site import Site, as_site
from ..engine.hooks import Batch
from ..engine.runner import Runner, as_runner
from ..engine.source import Source
from ..models.adapter import Hook, Model
from .places import transformer_lens_hooks


class Intervention(ABC):
    """An edit of the activations at one site, whose size is set by a strength α.

    A new steering method is a subclass with a `change`. That gives it TransformerLens hooks, batched
    generation, log probabilities, named axes and the measure of KL divergence.

    Args:
        sources: The activations that it was made from, which say what model it fits.
        parameters: For each layer that it edits, what `change` needs: tensors, or anything with `to(device)`.
    """

    def __init__(self, sources: Sequence[Source], parameters: Mapping[int, Sequence[Any]]) -> None:
        self.sources = list(sources)
        self.parameters = parameters
        self._on_device: dict[tuple[int, torch.device], list[Any]] = {}

    @abstractmethod
    def change(
        self, x: Float[Tensor, "token head d_head"], alpha: Float[Tensor, "token 1 1"], *parameters: Any
    ) -> Float[Tensor, "token head d_head"]:
        """What to add to one layer's activations."""

    def is_idle(self, alpha: float) -> bool:
        """Whether this strength leaves the model as it is."""
        return alpha == 0

    @property
    def site(self) -> Site:
        """Where it edits."""
        return as_site(self.sources[0].site)

    def check(self, model: Model | Runner, *, any_model: bool = False) -> None:
        """Refuse a model other than the one that this was made for."""
        runner = as_runner(model)
        for source in self.sources:
            source.check(runner, any_model=any_model)

    def apply(
        self,
        layer: int,
        x: Float[Tensor, "token head d_head"],
        alpha: Float[Tensor, "token 1 1"],
        is_on: Float[Tensor, "token 1 1"],
    ) -> Tensor:
        """The edited activations. They follow the device and type of `x`, which is left as it is."""
        device = x.device
        if (layer, device) not in self._on_device:
            with torch.inference_mode(False):  # these copies may serve a later pass that records gradients
                self._on_device[layer, device] = [tensor.to(device) for tensor in self.parameters[layer]]
        if alpha.device != device:
            alpha = alpha.to(device)
            is_on = is_on.to(device)
        edited = torch.addcmul(x, self.change(x, alpha, *self._on_device[layer, device]), is_on)
        return edited if edited.dtype == x.dtype else edited.to(x.dtype)

    def hooks(
        self, alpha: float | Sequence[float] | Tensor = 1.0, *, positions: Positions = None
    ) -> list[Hook]:
        """Hook functions for `model.hooks(fwd_hooks=...)` and `run_with_hooks`.

        Args:
            alpha: The strength, or one for each row.
            positions: Which positions of each forward pass to steer, such as `-1` or `slice(5, None)`.
                By default all.

        Example:
            >>> with model.hooks(fwd_hooks=steering.hooks(alpha=0.5)):
            ...     logits = model("I believe that")
        """
        strengths = torch.tensor(as_strengths(alpha))
        shape = (self.sources[0].n_heads, self.sources[0].d_head)

        def edit(layer: int, x: Tensor, batch: Batch, places: Tensor) -> Tensor:
            if x.shape[1:] != shape:
                raise ValueError(
                    f"This steering is for activations of shape {list(shape)}, not {list(x.shape[1:])}. "
                    "Make one for this model."
                )
            if len(strengths) not in (1, batch.n_rows):
                raise ValueError(
                    f"alpha has {len(strengths)} values for {batch.n_rows} rows. Give one, or one a row."
                )
            by_token = strengths.expand(batch.n_rows)[list(batch.rows)].repeat_interleave(places.shape[1])
            return self.apply(layer, x, by_token[:, None, None], places.view(-1, 1, 1) >= 0)

        return transformer_lens_hooks(self.site, list(self.parameters), positions, edit)
