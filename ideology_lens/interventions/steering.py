"""`Steering`: a steering vector at a site, with where it came from and how it was calibrated."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, replace
from typing import Any, Self

import torch

from ..core import files
from ..core.arguments import check_choice, check_count
from ..core.heads import Head, as_heads
from ..core.site import as_site
from ..engine.reading import check_layers
from ..engine.runner import Runner
from ..engine.source import Source
from ..models.adapter import Model
from ..models.chat import ChatOptions, Prompt, as_prompts
from ..probes import estimator
from ..probes.estimator import HeadProbes, pack, unpack
from ..probes.readout import check_probes
from .additive import Additive
from .calibration import Calibration, Conditions, measure_calibration
from .contrast import contrast_vectors, encode_pairs
from .curves import Curve
from .directions import DIRECTIONS, best_heads, ranked_heads
from .generation import NEW_TURN
from .set_point import SetPoint
from .terms import Term, Terms, as_tensors, each, from_tensors, of_vectors, rescaled
from .vectors import as_vectors


class Steering(Additive):
    """Adds `alpha` times a steering vector to the activations at a site. A positive `alpha` raises the score.

    It comes from probes, `from_contrast` or `from_vectors`, and never changes: each method returns a new one.
    Steerings at one site combine: `economy + 0.5 * culture` moves along both, the second half as far.

    Args:
        probes: Fitted probes, which give the site, rank the heads and give the directions.
        k: How many of the best heads to steer. By default all for the contrast direction, and 64 otherwise.
            In the residual stream, the best layer.
        direction: `"contrast"`, the default for probes that have one, as the built-in ones do;
            `"covariance"`, the default for others; or `"paper"`, Equation 8 of Kim, Evans and Schein.
        layers: Take the best `k` heads from these layers only.
        heads: Steer exactly these heads.

    Attributes:
        heads: The heads that are steered. A site without heads has only head 0.
        calibration: What α = ±1 stands for, and the `conditions` under which that was measured. Or None.

    Example:
        >>> steering = il.Steering(study.probes, k=32).calibrate(model)
        >>> il.generate(model, "On taxes, I believe that", steering, alpha=[-1, 1])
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
        source = probes.source_
        self.probes: HeadProbes | None = probes
        self.direction = direction or ("covariance" if probes.contrast_ is None else "contrast")
        check_choice("direction", self.direction, DIRECTIONS)
        if heads is not None and (k is not None or layers is not None):
            raise ValueError("heads= chooses the heads, and so do k= and layers=. Pass only one of them.")
        self.layers = None if layers is None else [int(layer) for layer in layers]
        if heads is None:
            heads = best_heads(probes, self.direction, k, self.layers)
        self.heads = as_heads(heads, source.layers, source.n_heads)
        self.calibration: Calibration | None = None
        vectors = dict(zip(source.layers, DIRECTIONS[self.direction](probes), strict=True))
        self._raw = _only(of_vectors(vectors), self.heads)
        super().__init__([source], self._raw)

    @classmethod
    def from_vectors(cls, vectors: Mapping[int, Any], site: str = "z", *, model: Model = None) -> Self:
        """A steering that adds `alpha * vectors[layer]` at each of these layers. It is not calibrated.

        Args:
            vectors: For each layer, `[head, d_head]` at head outputs and `[d_model]` elsewhere.
            site: `"z"`, `"resid"` or `"mlp"`.
            model: The model of the vectors. The steering then refuses any other.

        Example:
            >>> caa = il.Steering.from_vectors({8: vector}, site="resid")
        """
        checked, source = as_vectors(vectors, as_site(site), model)
        return cls._of_vectors(source, checked, "vectors")

    @classmethod
    def from_contrast(
        cls,
        model: Model,
        low: Iterable[Prompt],
        high: Iterable[Prompt],
        *,
        site: str = "z",
        layers: Iterable[int] | None = None,
        last: int = 6,
        chat: bool = False,
        chat_options: ChatOptions | None = None,
    ) -> Self:
        """Half the mean difference between the activations of paired prompts. It needs no probes.

        With `site="resid"` this is contrastive activation addition (CAA), whose own vector is α = 2.

        Args:
            model: A `TransformerBridge` or a `HookedTransformer`.
            low: Prompts from the low end of the axis.
            high: The same prompts from its high end.
            site: `"z"`, `"resid"` or `"mlp"`.
            layers: The layers to steer. By default all, or in the residual stream the middle one.
            last: How many of the tokens that a pair ends in alike to compare. A pair that ends differently
                is compared at its last token.
            chat: Put each string into the model's chat template, as a user's turn.
            chat_options: Variables for the chat template.

        Example:
            >>> caa = il.Steering.from_contrast(model, *il.data.persona_pairs(), site="resid")
        """
        where = as_site(site)
        runner = Runner(model)
        if layers is None and where.is_cumulative:
            layers = [model.cfg.n_layers // 2]
        layers = check_layers(model, layers)
        vectors = contrast_vectors(
            runner, encode_pairs(model, low, high, chat, chat_options), where, layers, last
        )
        source = Source(layers, None, *where.shape(model.cfg), site=where.name).of(runner)
        return cls._of_vectors(source, dict(zip(layers, vectors, strict=True)), "contrast")

    @property
    def edges(self) -> tuple[float, float] | None:
        """The raw strengths for which α = −1 and α = +1 stand, once calibrated."""
        return None if self.calibration is None else (self.calibration.low, self.calibration.high)

    def calibrate(
        self,
        model: Model,
        prompts: Iterable[Prompt] | None = None,
        *,
        chat: bool = False,
        chat_options: ChatOptions | None = None,
        positions: str = "new",
        max_new_tokens: int = 48,
        temperature: float = 0.0,
        top_p: float = 1.0,
        top_k: int | None = None,
        repetition_penalty: float = 1.0,
        samples: int = 1,
        seed: int = 0,
        stop: str | Sequence[str] | None = NEW_TURN,
        batch_size: int | None = None,
        any_model: bool = False,
    ) -> Self:
        """A copy whose α = −1 and α = +1 are the strongest steering that leaves this model's text coherent.

        `prompts` should be like those that will be steered; by default they ask for opinions on eight
        topics. The options are those of `il.generate`.

        Example:
            >>> in_chat = steering.calibrate(model, ["Are tariffs good?", "Cap rents?"], chat=True)
        """
        check_choice("positions", positions, ("new", "all"))
        conditions = Conditions(
            prompts=None if prompts is None else as_prompts(prompts),
            chat=chat,
            chat_options=dict(chat_options) if chat_options else None,
            positions=positions,
            max_new_tokens=max_new_tokens,
            temperature=temperature,
            top_p=top_p,
            top_k=top_k,
            repetition_penalty=repetition_penalty,
            samples=samples,
            seed=seed,
            stop=stop,
        )
        raw = self.with_calibration(None)
        return raw.with_calibration(
            measure_calibration(model, raw, conditions, batch_size=batch_size, any_model=any_model)
        )

    def calibrated_for(
        self, model: Model, *, chat: bool | None = None, positions: str | None = None, any_model: bool = False
    ) -> Self:
        """This steering, calibrated again if it was calibrated with another `chat` or other `positions`.

        Its other conditions stay. A steering that is not calibrated is returned as it is.
        """
        if self.calibration is None:
            return self
        known = self.calibration.conditions
        # A file of format 1 may have been calibrated in chat, so it is taken as it is there.
        before = known or Conditions(chat=bool(chat))
        wanted = replace(
            before, chat=before.chat if chat is None else chat, positions=positions or before.positions
        )
        if wanted == before:
            return self
        raw = self.with_calibration(None)
        return raw.with_calibration(measure_calibration(model, raw, wanted, any_model=any_model))

    def with_calibration(self, calibration: Calibration | None) -> Self:
        """A copy under this calibration. With None, α multiplies the raw steering vector."""
        return self._with(self._raw, calibration=calibration)

    def ungated(self) -> Self:
        """A copy that acts on every subject."""
        return self._with(each(self._raw, lambda _, term: replace(term, gates=None)))

    def vary(self, *, k: int | None = None, direction: str | None = None) -> Self:
        """This steering, not calibrated, on `k` heads or along another direction.

        Heads that you chose stay. A smaller `k` keeps the best of them, and a larger one adds others.
        """
        if k is not None:
            check_count("k", k)
        if self.probes is None and direction in (None, self.direction):
            longest = _by_size(self._raw)[:k]
            return self._with(_only(self._raw, longest), heads=longest, calibration=None)
        probes = self._own_probes()
        direction = direction or self.direction
        check_choice("direction", direction, DIRECTIONS)
        heads = self._chosen_heads()
        if k is not None:
            ranked = ranked_heads(probes, direction, self.layers)
            chosen = set(heads or ())
            heads = sorted(ranked, key=lambda head: head not in chosen)[:k]
        varied = type(self)(
            probes, direction=direction, heads=heads or best_heads(probes, direction, None, self.layers)
        )
        varied.layers = self.layers
        return varied

    def set_point(self, model: Model | None = None) -> SetPoint:
        """Steering that holds each head's probe score at `alpha`, rather than adding a fixed vector.

        With `model`, 0 is the probes' score on its neutral text, as in `Trace.centered`. Without, the
        target is the raw score. Most heads of a contrast steering have no probe worth holding, so unless
        you chose its heads it holds those of the probes' ensemble, and it moves them along the covariance
        direction.
        """
        probes = self._own_probes()
        if self.direction != "contrast":
            return SetPoint(probes, self.heads, DIRECTIONS[self.direction](probes), model)
        heads = self._chosen_heads() or best_heads(probes, "covariance", probes.k, self.layers)
        return SetPoint(probes, heads, DIRECTIONS["covariance"](probes), model)

    def save(self, path: files.PathLike) -> None:
        """Write the steering, with its site, calibration and probes, as one file for `il.load_steering`."""
        tensors, info = pack(self.probes) if self.probes else ({}, {})
        tensors |= as_tensors(self._raw)
        conditions = self.calibration and self.calibration.conditions
        info["steering"] = {name: getattr(self, name) for name in ("direction", "layers", "heads", "edges")}
        info["conditions"] = conditions and asdict(conditions)
        info["between"] = self.calibration.between if self.calibration else ()
        info["sources"] = [asdict(source) for source in self.sources]
        files.save(path, "steering", tensors, info)

    def __mul__(self, weight: float) -> Self:
        return self._combined(rescaled(self.terms, Curve.line(weight)), self.sources, self.heads)

    __rmul__ = __mul__

    def __neg__(self) -> Self:
        return -1 * self

    def __add__(self, other: "Steering") -> Self:
        if not isinstance(other, Steering):
            return NotImplemented
        if self.site != other.site:
            raise ValueError(
                "These steerings are at different sites. Pass them as named axes: {'a': a, 'b': b}."
            )
        sources = self.sources + other.sources
        if len({(source.n_heads, source.d_head) for source in sources}) > 1:
            raise ValueError("These steerings are for models of different shapes. Make both on one model.")
        terms = {
            layer: self.terms.get(layer, []) + other.terms.get(layer, [])
            for layer in self.terms | other.terms
        }
        return self._combined(terms, sources, list(dict.fromkeys(self.heads + other.heads)))

    def __sub__(self, other: "Steering") -> Self:
        return self + -other

    def __repr__(self) -> str:
        scale = "α = ±1 is {:.3g} and {:+.3g}".format(*self.edges) if self.edges else "not calibrated"
        units = f"{len(self.heads)} {self.site.unit}{'' if len(self.heads) == 1 else 's'}"
        return f"Steering({units}, site={self.site.name!r}, direction={self.direction!r}, {scale})"

    @classmethod
    def _of(cls, sources: Sequence[Source], raw: Terms, **attributes: Any) -> Self:
        steering = cls.__new__(cls)
        vars(steering).update({"probes": None, "layers": None, "calibration": None} | attributes)
        steering._raw = raw
        calibration = steering.calibration
        Additive.__init__(steering, sources, rescaled(raw, calibration.curve) if calibration else raw)
        return steering

    @classmethod
    def _of_vectors(cls, source: Source, vectors: dict[int, torch.Tensor], direction: str) -> Self:
        terms = of_vectors(vectors)
        return cls._of([source], terms, direction=direction, heads=_by_size(terms))

    def _with(self, raw: Terms, **changes: Any) -> Self:
        kept = {
            name: getattr(self, name) for name in ("probes", "direction", "layers", "heads", "calibration")
        }
        return self._of(self.sources, raw, **kept | changes)

    def _combined(self, terms: Terms, sources: Sequence[Source], heads: list[Head]) -> Self:
        return self._of(sources, terms, direction="combined", heads=heads)

    def _chosen_heads(self) -> list[Head] | None:
        """The steered heads, unless they are just the default for this direction."""
        default = best_heads(self._own_probes(), self.direction, None, self.layers)
        return None if set(self.heads) == set(default) else self.heads

    def _own_probes(self) -> HeadProbes:
        if self.probes is None:
            raise ValueError("This steering has no probes of its own. Use one that is il.Steering(probes).")
        return self.probes


def load_steering(path: files.PathLike | None = None) -> Steering:
    """Open a saved steering. With no path, the default model's own, which is calibrated.

    Example:
        >>> steering = il.load_steering()
    """
    tensors, info = files.load(estimator.BUILT_IN if path is None else path, "steering")
    fields = info["steering"]
    conditions = Conditions(**info["conditions"]) if info.get("conditions") else None
    return Steering._of(
        [Source.from_dict(source) for source in info["sources"]],
        from_tensors(tensors) or _from_sides(tensors, fields["edges"]),
        probes=unpack(tensors, info) if "probes" in info else None,
        direction=fields["direction"],
        layers=fields["layers"],
        heads=[tuple(head) for head in fields["heads"]],
        calibration=Calibration(*fields["edges"], conditions, info.get("between", ()))
        if fields["edges"]
        else None,  # type: ignore[call-arg]
    )


def _from_sides(tensors: Mapping[str, torch.Tensor], edges: Sequence[float] | None) -> Terms:
    """The raw terms of a file of format 1, which holds what α = −1 and α = +1 add."""
    strengths = torch.tensor(edges or [-1.0, 1.0]).abs()[:, None, None]
    return {
        int(name.removeprefix("shift.")): [Term.of_sides(sides / strengths)]
        for name, sides in tensors.items()
        if name.startswith("shift.")
    }


def _only(terms: Terms, heads: Sequence[Head]) -> Terms:
    """The terms of these heads' layers, which write to these heads alone."""

    def masked(layer: int, term: Term) -> Term:
        is_kept = torch.tensor([(layer, head) in kept for head in range(term.write.shape[1])])
        return replace(term, write=term.write * is_kept[:, None])

    kept = set(heads)
    return each({layer: terms[layer] for layer, _ in heads}, masked)


def _by_size(terms: Terms) -> list[Head]:
    """The heads that are written to, the most first."""
    sizes = {
        (layer, head): size
        for layer, own in terms.items()
        for head, size in enumerate(torch.cat([term.write for term in own]).norm(dim=(0, 2)).tolist())
    }
    return sorted([head for head, size in sizes.items() if size] or sizes, key=lambda head: -sizes[head])
