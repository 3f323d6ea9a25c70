"""`Steering`: a shift of chosen heads, whose strength is a dial."""

import copy
from collections.abc import Iterable, Sequence
from dataclasses import asdict
from typing import Any

import torch
from jaxtyping import Float
from torch import Tensor

from ..core import files
from ..core.arguments import check_choice, check_count
from ..engine.identity import Source
from ..models.adapter import Hook, Model
from ..probes.estimator import BUILT_IN, Head, HeadProbes, pack, unpack
from ..probes.readout import check_probes
from .calibration import find_edges
from .directions import DIRECTIONS, ranked_heads
from .hooks import Alpha, Positions, moving_hooks
from .set_point import SetPoint


class Steering:
    """Adds `alpha` times a direction to the outputs of some heads. A positive `alpha` raises the score.

    Steerings of one model combine: `economy + 0.5 * culture` moves along both, the second half as far.

    Args:
        probes: Fitted probes, which rank the heads and give the directions.
        k: How many of the best heads to steer. By default all for the contrast direction, and 64 otherwise.
        direction: `"contrast"`, the default for probes that have one, as the built-in ones do;
            `"covariance"`, the default for others; or `"paper"`, Equation 8 of Kim, Evans and Schein.
        layers: Take the best `k` heads from these layers only.
        heads: Steer exactly these heads.

    Attributes:
        heads: The heads that are steered.
        edges: The raw strengths for which α = −1 and α = +1 stand, once calibrated. Otherwise None.
    """

    def __init__(
        self,
        probes: HeadProbes,
        k: int | None = None,
        *,
        direction: str | None = None,
        layers: Iterable[int] | None = None,
        heads: Sequence[Head] | None = None,
    ) -> None:
        check_probes(probes)
        direction = direction or ("covariance" if probes.contrast_ is None else "contrast")
        check_choice("direction", direction, DIRECTIONS)
        if heads is not None and (k is not None or layers is not None):
            raise ValueError("heads= chooses the heads, and so do k= and layers=. Pass only one of them.")
        if k is None:
            k = probes.cv_spearman_.numel() if direction == "contrast" else 64
        check_count("k", k)
        self.layers = None if layers is None else [int(layer) for layer in layers]
        if heads is None:
            ranked = ranked_heads(probes, direction)
            if self.layers is not None and not set() < set(self.layers) <= set(probes.source_.layers):
                raise ValueError(f"layers must be some of {list(probes.source_.layers)}, not {self.layers}.")
            heads = [head for head in ranked if self.layers is None or head[0] in self.layers][:k]
        vectors = DIRECTIONS[direction](probes)[probes.index(heads)].cpu().float()
        self.probes: HeadProbes | None = probes
        self.direction, self.heads = direction, [(int(layer), int(head)) for layer, head in heads]
        self.edges: tuple[float, float] | None = None
        self._sources = [probes.source_]
        # For each layer, what α = −1 and α = +1 add: [side, head, d_head].
        self._shifts = {layer: torch.zeros(2, *probes.coef_.shape[1:]) for layer, _ in sorted(self.heads)}
        for (layer, head), vector in zip(self.heads, vectors, strict=True):
            self._shifts[layer][:, head] = torch.stack([-vector, vector])

    def hooks(self, alpha: Alpha = 1.0, *, positions: Positions = None) -> list[Hook]:
        """Hook functions for `model.hooks(fwd_hooks=...)` and `run_with_hooks`.

        Args:
            alpha: The strength, or one for each row of the batch.
            positions: Which positions of each forward pass to steer, such as `-1` or `slice(5, None)`.
                By default all.
        """
        shifts = dict(self._shifts)

        def move(layer: int, z: Tensor, strength: Tensor) -> Tensor:
            left, right = shifts[layer] = shifts[layer].to(z.device)
            return strength.abs() * torch.where(strength < 0, left, right)

        return moving_hooks(list(shifts), next(iter(shifts.values())).shape[1:], move, alpha, positions)

    def shift(self, alpha: float = 1.0) -> dict[int, Float[Tensor, "head d_head"]]:
        """What `alpha` adds to each steered layer's `hook_z`."""
        return {layer: abs(alpha) * sides[int(alpha >= 0)] for layer, sides in self._shifts.items()}

    def calibrate(self, model: Model, prompts: Iterable[str] | None = None, **options: Any) -> "Steering":
        """A copy whose α = −1 and α = +1 are the strongest steering that leaves this model's text coherent.

        Args:
            model: The model to be steered.
            prompts: Prompts like those that will be steered. By default, opinions on eight topics.
            **options: For `il.generate`, such as `chat`, `temperature`, or `max_new_tokens` (48 here).
        """
        before = self.edges or (-1.0, 1.0)
        raw = self._scaled(-1 / before[0], 1 / before[1])
        left, right = find_edges(model, raw, prompts, options)
        calibrated = raw._scaled(left, right)
        calibrated.edges = (-left, right)
        return calibrated

    def set_point(self, model: Model | None = None) -> SetPoint:
        """Steering that holds each head's reading at `alpha`, taken as a score, rather than adding a shift.

        With `model`, 0 is what the probes read on its neutral text, as in `Trace.centered`. Without, the
        target is the raw reading. Most heads of a contrast steering have no probe worth holding, so unless
        you chose its heads it holds those of the probes' ensemble. It moves them along the covariance
        direction.
        """
        probes = self._own_probes()
        held = self
        if self.direction == "contrast":
            layers = self.layers or probes.source_.layers
            chosen = len(self.heads) < len(layers) * probes.source_.n_heads
            choice: dict[str, Any] = (
                {"heads": self.heads} if chosen else {"k": probes.k, "layers": self.layers}
            )
            held = Steering(probes, direction="covariance", **choice)
        return SetPoint(probes, held.heads, DIRECTIONS[held.direction](probes), model)

    def vary(self, *, k: int | None = None, direction: str | None = None) -> "Steering":
        """This steering, not calibrated, on the best `k` heads of its layers or along another direction."""
        probes, direction = self._own_probes(), direction or self.direction
        if k is None and (direction == "contrast") == (self.direction == "contrast"):
            varied = Steering(probes, direction=direction, heads=self.heads)
            varied.layers = self.layers
            return varied
        return Steering(probes, k, direction=direction, layers=self.layers)

    def check(self, model: Model, *, any_model: bool = False) -> None:
        """Refuse a model other than the one that the probes were fitted on."""
        for source in self._sources:
            source.check(model, any_model=any_model)

    def is_idle(self, alpha: float) -> bool:
        """Whether this strength leaves the model as it is."""
        return alpha == 0

    def save(self, path: files.PathLike) -> None:
        """Write the steering, with its calibration and its probes, as one file for `il.load_steering`."""
        tensors, info = pack(self.probes) if self.probes else ({}, {})
        tensors |= {f"shift.{layer}": shift for layer, shift in self._shifts.items()}
        info["steering"] = {name: getattr(self, name) for name in ("direction", "layers", "heads", "edges")}
        files.save(
            path, "steering", tensors, info | {"sources": [asdict(source) for source in self._sources]}
        )

    def __mul__(self, weight: float) -> "Steering":
        weighted = self._combination()
        weighted._shifts = {
            layer: torch.stack([self.shift(-weight)[layer], self.shift(weight)[layer]])
            for layer in self._shifts
        }
        return weighted

    __rmul__ = __mul__

    def __neg__(self) -> "Steering":
        return -1 * self

    def __add__(self, other: "Steering") -> "Steering":
        if len({(source.n_heads, source.d_head) for source in self._sources + other._sources}) > 1:
            raise ValueError("These steerings are for models of different shapes. Fit both on one model.")
        both, a, b = self._combination(), self._shifts, other._shifts
        both._shifts = {layer: a.get(layer, 0) + b.get(layer, 0) for layer in sorted({*a, *b})}  # type: ignore[misc]
        both.heads, both._sources = (
            list(dict.fromkeys(self.heads + other.heads)),
            self._sources + other._sources,
        )
        return both

    def __sub__(self, other: "Steering") -> "Steering":
        return self + -other

    def __repr__(self) -> str:
        scale = "α = ±1 is {:.3g} and {:+.3g}".format(*self.edges) if self.edges else "not calibrated"
        return f"Steering({len(self.heads)} heads, direction={self.direction!r}, {scale})"

    def _scaled(self, left: float, right: float) -> "Steering":
        scaled, sides = copy.copy(self), torch.tensor([left, right])[:, None, None]
        scaled._shifts = {layer: sides * shift for layer, shift in self._shifts.items()}
        return scaled

    def _combination(self) -> "Steering":
        combined = copy.copy(self)
        combined.probes, combined.direction, combined.layers, combined.edges = None, "combined", None, None
        return combined

    def _own_probes(self) -> HeadProbes:
        if self.probes is None:
            raise ValueError("A combination of steerings has no probes of its own. Use one of its parts.")
        return self.probes


def load_steering(path: files.PathLike | None = None) -> Steering:
    """Open a saved steering. With no path, the default model's own, which is calibrated."""
    tensors, info = files.load(BUILT_IN if path is None else path, "steering")
    steering, fields = Steering.__new__(Steering), info["steering"]
    vars(steering).update(
        fields,
        probes=unpack(tensors, info) if "probes" in info else None,
        heads=[tuple(head) for head in fields["heads"]],
        edges=fields["edges"] and tuple(fields["edges"]),
        _sources=[Source.from_dict(source) for source in info["sources"]],
        _shifts={layer: tensors[f"shift.{layer}"] for layer, _ in sorted(fields["heads"])},
    )
    return steering
