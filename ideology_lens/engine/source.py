"""Where activations come from, and telling models apart by what they compute.

A name cannot tell: a local copy has another name, a retrained checkpoint the same, and TransformerLens's
weight processing can shift `hook_z` under either.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import torch
from einops import reduce

from ..core.site import Site, as_site
from ..models.adapter import Model, dtype_of, network_of
from ..models.chat import ChatOptions
from ..models.kernels import Int8Linear
from ..models.origin import revision_of
from ..models.tokens import encode
from .reading import read_means
from .runner import Runner, as_runner

_TEXT = "The people of the country voted"
_MAX_FINGERPRINT_WIDTH = 512
# The largest relative distance of any layer's fingerprint that rounding alone explains.
_FULL_PRECISION_TOLERANCE = 0.01
_LOW_PRECISION_TOLERANCE = 0.15


@dataclass(frozen=True)
class Identity:
    """A model's name, hub revision and precision, and its activations on one fixed text."""

    name: str
    revision: str | None
    dtype: str
    fingerprint: list[list[float]] = field(repr=False)

    def matches(self, other: "Identity") -> bool:
        """Whether the two differ by no more than rounding."""
        ours = torch.tensor(self.fingerprint)
        distances = (ours - torch.tensor(other.fingerprint)).norm(dim=1)
        is_full = {self.dtype, other.dtype} <= {"float32", "float64"}
        tolerance = _FULL_PRECISION_TOLERANCE if is_full else _LOW_PRECISION_TOLERANCE
        return bool((distances <= tolerance * ours.norm(dim=1)).all())


@dataclass(frozen=True)
class Source:
    """Which layers of which model activations come from, at what site, and how they were captured.

    Attributes:
        layers: The layers, in the order of the activations.
        n_layers: The model's depth, if known.
        n_heads: How many heads a layer has. At a site without heads, 1.
        d_head: How wide each is.
        identity: The model, if known.
        pool: How each prompt's tokens were pooled, if known.
    """

    layers: Sequence[int]
    n_layers: int | None
    n_heads: int
    d_head: int
    identity: Identity | None = None
    pool: str | None = None
    chat: bool = False
    site: str = "z"
    chat_options: ChatOptions | None = None

    @property
    def model_name(self) -> str | None:
        """The model's name, if it is known."""
        return self.identity.name if self.identity else None

    def check(self, model: Model | Runner, *, any_model: bool = False) -> None:
        """Refuse a model of another shape and, unless `any_model`, another model of the same shape."""
        runner = as_runner(model)
        cfg = runner.model.cfg
        site = as_site(self.site)
        ours = (self.n_layers or max(cfg.n_layers, max(self.layers) + 1), self.n_heads, self.d_head)
        theirs = (cfg.n_layers, *site.shape(cfg))
        name = self.identity.name if self.identity else "activations"
        if ours != theirs:
            raise ValueError(
                f"This was made for {name} whose {site.description} have the shape (layers, heads, width) = "
                f"{ours}, but {cfg.model_name} has {theirs}. Fit probes or vectors on this model."
            )
        if self.identity and not any_model and not self.identity.matches(identify(runner, site, self.layers)):
            raise ValueError(
                f"This was fitted on another model: {name} gave other activations than this {cfg.model_name} "
                "does. Its weights differ, or are quantised or processed (such as folded value biases). Fit "
                "it on this model, or pass any_model=True to use it anyway."
            )

    def of(self, model: Model | Runner) -> "Source":
        """The same layers, known to be this model's."""
        runner = as_runner(model)
        self.check(runner)
        identity = identify(runner, as_site(self.site), self.layers)
        return replace(self, n_layers=runner.model.cfg.n_layers, identity=identity)

    @classmethod
    def from_dict(cls, saved: dict[str, Any]) -> "Source":
        """The inverse of `dataclasses.asdict`. Format 1 has no site, since it knew only head outputs."""
        return cls(**{**saved, "identity": saved["identity"] and Identity(**saved["identity"])})


def identify(runner: Runner, site: Site, layers: Sequence[int]) -> Identity:
    """The identity of a model as far as these layers show it. It is computed once for the same weights."""
    model = runner.model

    def compute() -> Identity:
        ids = encode(model, [_TEXT])
        x = read_means(runner.without_hooks(), ids, [[-1]], site, list(layers))
        fingerprint = reduce(x, "1 layer head d_head -> layer d_head", "sum")[:, :_MAX_FINGERPRINT_WIDTH]
        return Identity(
            str(model.cfg.model_name), revision_of(model), precision_of(model), fingerprint.tolist()
        )

    return runner.state.remembered(("identity", site, tuple(layers)), compute)


def precision_of(model: Model) -> str:
    """The name of the type in which the model's weights are held."""
    if any(isinstance(module, Int8Linear) for module in network_of(model).modules()):
        return "int8"
    return str(dtype_of(model)).removeprefix("torch.")
