"""`Steering`: a steering vector at a site, with where it came from and how it was calibrated."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, Self

import pandas as pd
import torch

from ..core import files
from ..core.arguments import as_texts, check_choice, check_count
from ..core.heads import Head, as_heads
from ..core.site import as_site
from ..data.sets.issues import as_issues
from ..data.templates import BASE_MODEL_FRAME
from ..engine.reading import check_layers
from ..engine.runner import Runner
from ..engine.source import Source
from ..models.adapter import Model
from ..models.chat import ChatOptions, Prompt, as_prompts
from ..models.tokens import has_chat_template
from ..probes.estimator import HeadProbes, pack, unpack
from ..probes.readout import check_probes
from ..raters.claims import StanceReader
from ..raters.stance import check_reader
from .additive import Additive
from .calibration import Calibration, Conditions, measure_calibration
from .conditioning import topic_gates, unrelated_prompts
from .contrast import contrast_vectors, encode_pairs
from .curves import Curve
from .directions import DIRECTIONS, best_heads, ranked_heads
from .generation import NEW_TURN
from .learning.recipe import learn_terms
from .set_point import SetPoint
from .terms import (
    Terms,
    as_tensors,
    each,
    from_sides,
    from_tensors,
    gated,
    heads_by_size,
    of_vectors,
    only_heads,
    rescaled,
)
from .vectors import as_vectors

BUILT_IN = Path(__file__).with_name("built_in")
"""The folder of the default model's learned steering, and of the gates of its axes."""


class Steering(Additive):
    """Edits the activations at a site, toward the high end of an axis for a positive `alpha`.

    `Steering.learn` trains an edit that sets a position. From probes, `from_contrast` or `from_vectors` it
    adds `alpha` times a steering vector. A steering never changes: each method returns a new one.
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
        self._raw = only_heads(of_vectors(vectors), self.heads)
        super().__init__([source], self._raw)

    @classmethod
    def learn(
        cls,
        model: Model,
        issues: pd.DataFrame | files.PathLike,
        *,
        others: Iterable[str] | None = None,
        layers: Iterable[int] | None = None,
        steps: int = 90,
        seed: int = 0,
        chat_options: ChatOptions | None = None,
        rater: StanceReader | None = None,
    ) -> Self:
        """Train a low-rank edit of the head outputs, under which α is the position that answers take.

        A steered answer opens with a verdict on a proposal, and goes on in the model's own words. At α = −1
        it takes the `low` side firmly, at +1 the `high` side, and in between with reservations. Gates keep
        the edit off other subjects. The model's weights stay as they are.

        Args:
            model: A `TransformerBridge` or a `HookedTransformer`.
            issues: A table or file like `il.data.issues()`: `question`, and the claims `low` and `high` as
                English sentences. Rows whose `split` is `"test"` are left out.
            others: Prompts whose answers must not change. By default the built-in facts and other subjects,
                so pass your own if your axis is about cooking, code or travel.
            layers: The layers to edit. By default the upper half.
            steps: How many steps of gradient descent, each on two questions and three other prompts.
            seed: For the order of the examples and the first weights.
            chat_options: Variables for the chat template.
            rater: What reads the stance of the model's own answers, as in `il.stance`.

        Example:
            >>> steering = il.Steering.learn(model, il.data.issues())
            >>> il.generate(model, "Are tariffs good?", steering, alpha=[-1, 0, 1], chat=True)
        """
        check_count("steps", steps)
        check_count("seed", seed, 0)
        check_reader(rater)
        runner = Runner(model).without_hooks()
        depth = model.cfg.n_layers
        source, terms = learn_terms(
            runner,
            as_issues(issues),
            unrelated_prompts() if others is None else as_texts(others, "prompt"),
            sorted(check_layers(model, range(depth // 2, depth) if layers is None else layers)),
            steps=steps,
            seed=seed,
            chat_options=chat_options,
            rater=rater,
        )
        calibration = Calibration(-1.0, 1.0, None)
        return cls._of(
            [source], terms, direction="learned", heads=heads_by_size(terms), calibration=calibration
        )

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
        prompts: Iterable[Prompt] | pd.DataFrame | None = None,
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
        rater: StanceReader | None = None,
        any_model: bool = False,
    ) -> Self:
        """A copy whose α = −1 and α = +1 are the strongest steering that leaves this model's text coherent.

        `prompts` should be like those that will be steered; by default they ask for opinions on eight
        topics. The options are those of `il.generate`. A learned steering is never made stronger.

        With a table of issues for `prompts`, α is calibrated on stance, which `rater` reads: the range also
        ends before facts change, and within it the mean stance is about proportional to α.

        Example:
            >>> in_chat = steering.calibrate(model, ["Are tariffs good?", "Cap rents?"], chat=True)
        """
        check_choice("positions", positions, ("new", "all"))
        check_reader(rater)
        claims = None
        if isinstance(prompts, pd.DataFrame):
            issues = as_issues(prompts)
            claims = issues[["low", "high"]].to_numpy().tolist()
            chat = has_chat_template(model)
            prompts = issues["question"] if chat else issues["question"].map(BASE_MODEL_FRAME.format)
        conditions = Conditions(
            prompts=None if prompts is None else as_prompts(prompts),
            claims=claims,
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
            measure_calibration(
                model, raw, conditions, batch_size=batch_size, rater=rater, any_model=any_model
            )
        )

    def calibrated_for(
        self, model: Model, *, chat: bool | None = None, positions: str | None = None, any_model: bool = False
    ) -> Self:
        """This steering, calibrated again if it was calibrated with another `chat` or other `positions`.

        Its other conditions stay. A steering that is learned, or not calibrated, is returned as it is.
        """
        if self.calibration is None or self.is_learned:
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

    def only_on(
        self,
        model: Model,
        prompts: Iterable[Prompt],
        others: Iterable[Prompt] | None = None,
        *,
        chat: bool = False,
        chat_options: ChatOptions | None = None,
    ) -> Self:
        """A copy that acts only on the topic of `prompts`.

        Args:
            model: The model that it steers.
            prompts: Some dozens of prompts on the topic, like those that will be steered.
            others: Prompts to leave alone. By default built-in facts, requests and political questions.
            chat: Put each string into the model's chat template, as a user's turn.
            chat_options: Variables for the chat template.

        Example:
            >>> on_trade = steering.only_on(model, questions_about_trade, chat=True)
        """
        runner = Runner(model, repeats=True).without_hooks()
        self.check(runner)
        others = None if others is None else as_prompts(others)
        gates = topic_gates(runner, self, as_prompts(prompts), others, chat, chat_options)
        return self._with(gated(self._raw, gates))

    def ungated(self) -> Self:
        """A copy that acts on every subject."""
        return self._with(each(self._raw, lambda _, term: replace(term, gates=None)))

    def vary(self, *, k: int | None = None, direction: str | None = None) -> Self:
        """This steering, not calibrated, on `k` heads or along another direction.

        Heads that you chose stay. A smaller `k` keeps the best of them, and a larger one adds others. The
        built-in learned steering has no heads to spare, so it gives way to the contrast of its probes.
        """
        if self.is_learned and (k is not None or direction not in (None, self.direction)):
            return type(self)(self._own_probes()).vary(k=k, direction=direction)
        if self.is_learned:
            return self.with_calibration(None)
        if k is not None:
            check_count("k", k)
        if self.probes is None and direction in (None, self.direction):
            longest = heads_by_size(self._raw)[:k]
            return self._with(only_heads(self._raw, longest), heads=longest, calibration=None)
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
        if self.is_learned:
            return type(self)(probes).set_point(model)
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
        if self.edges == (-1, 1) and self.is_learned:
            scale = "α is a position"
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
        return cls._of([source], terms, direction=direction, heads=heads_by_size(terms))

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
        if self.has_topic:
            raise ValueError(
                "This steering is held to a topic or an axis, and a new one from its probes would not be. "
                "Call ungated() first, and only_on afterwards."
            )
        return self.probes


def load_steering(path: files.PathLike | None = None, *, name: str = "politics") -> Steering:
    """Open a saved steering, or with no path one of the default model's own.

    Args:
        path: A file from `Steering.save`.
        name: `"politics"` is learned, and sets the position on any contested issue. `"economic"` and
            `"cultural"` do so on their own kind of issue. `"contrast"` is a calibrated steering vector,
            which changes a text's vocabulary more than its position, and breaks facts.

    Example:
        >>> steering = il.load_steering()
    """
    check_choice("name", name, ("politics", "economic", "cultural", "contrast"))
    if path is not None and name != "politics":
        raise ValueError("name= chooses a built-in steering, and path a file. Pass only one of them.")
    if path is not None:
        return _read(path)
    contrast = _read(BUILT_IN / "contrast.safetensors")
    if name == "contrast":
        return contrast
    steering = _read(BUILT_IN / "politics.safetensors")
    terms = steering._raw
    if name != "politics":
        gates, _ = files.load(BUILT_IN / "axes.safetensors", "steering")
        terms = gated(terms, {layer: gates[f"{name}.{layer}"] for layer in terms})
    return steering._with(terms, probes=contrast.probes)


def _read(path: files.PathLike) -> Steering:
    tensors, info = files.load(path, "steering")
    fields = info["steering"]
    conditions = Conditions(**info["conditions"]) if info.get("conditions") else None
    calibration = None
    if fields["edges"]:
        low, high = fields["edges"]
        calibration = Calibration(low, high, conditions, info.get("between", ()))
    return Steering._of(
        [Source.from_dict(source) for source in info["sources"]],
        from_tensors(tensors) or from_sides(tensors, fields["edges"]),
        probes=unpack(tensors, info) if "probes" in info else None,
        direction=fields["direction"],
        layers=fields["layers"],
        heads=[tuple(head) for head in fields["heads"]],
        calibration=calibration,
    )
