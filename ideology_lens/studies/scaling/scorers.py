"""Whatever can score a sentence, behind one interface."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float

from ...core.files import PathLike
from ...data.tables.prompts import fill
from ...engine.capture import capture
from ...models.adapter import Model
from ...probes.estimator import HeadProbes
from ...probes.traces import trace
from ...raters.claims import answered
from ...raters.rater import NEUTRAL, REACH, Rater
from ...raters.stance import check_reader, stance
from ...space.estimator import PerspectiveSpace
from . import left_right

Scores = Float[np.ndarray, " sentence"]


class Reading(NamedTuple):
    """Each sentence's score, NaN if it has none, and any features from which codes can be learned."""

    scores: Scores
    features: Float[np.ndarray, "sentence feature"]


@dataclass(frozen=True)
class Scorer:
    """A way to read sentences, with its name and those of its scale's two ends."""

    name: str
    ends: tuple[str, str]
    read: Callable[[list[str]], Reading]
    seen: Sequence[int] = ()

    def was_trained_on(self, texts: list[str]) -> Bool[np.ndarray, " text"]:
        """Which texts are known to have trained it."""
        return np.isin(left_right.digests(texts), self.seen)


def as_scorer(
    scorer: Any,
    claims: tuple[str | None, str | None],
    model: Model,
    template: str | None,
    cache: PathLike | None,
    *,
    has_codes: bool,
) -> Scorer:
    """The scorer that the arguments of `il.scale` describe."""
    has_claims = claims != (None, None)
    are_probes = isinstance(scorer, HeadProbes)
    if template is not None and not are_probes:
        raise ValueError("template= is the prompt of probes. Pass them as scorer=, or leave it out.")
    if (has_claims or scorer is not None) and not are_probes and (model is not None or cache is not None):
        raise ValueError("model= and cache= serve the built-in scorer and probes. Leave them out.")
    if has_claims:
        return _from_claims(*claims, scorer)
    if scorer is None:
        return _built_in(model, cache, has_codes)
    if are_probes:
        return _from_probes(scorer, model, template, cache)
    if isinstance(scorer, PerspectiveSpace):
        if (order := getattr(scorer, "order_", None)) is None:
            raise ValueError("A scale needs a space with an order. Fit it with order=[...].")
        return _plain("a Perspective Space", (order[0], order[-1]), scorer.position)
    if isinstance(scorer, Rater):
        return _plain(
            type(scorer).__name__,
            ("left", "right"),
            lambda sentences: (scorer.rate(sentences)["slant"] - NEUTRAL) / REACH,
        )
    raise ValueError(
        f"scorer must be probes, a space, a rater or a judge, not {scorer!r:.60}. "
        "Pass two claims as low= and high=."
    )


def _plain(name: str, ends: tuple[Any, Any], score: Callable[[list[str]], Any]) -> Scorer:
    """A scorer without features."""

    def read(sentences: list[str]) -> Reading:
        return Reading(np.asarray(score(sentences), dtype=float), np.empty((len(sentences), 0)))

    return Scorer(name, (str(ends[0]), str(ends[1])), read)


def _built_in(model: Model, cache: PathLike | None, has_codes: bool) -> Scorer:
    """The left-right scorer. Another model than its own has only features to give."""
    model = left_right.default_model() if model is None else model
    head = left_right.head_for(model)
    if head is None and not has_codes:
        raise ValueError(
            f"The built-in scorer was fitted on another model than {model.cfg.model_name}. Leave out model=, "
            "or pass codes to learn from as human=, or this model's probes as scorer=."
        )

    def read(sentences: list[str]) -> Reading:
        features = left_right.features(model, sentences, cache)
        scores = np.full(len(sentences), np.nan) if head is None else features @ head.weight + head.bias
        return Reading(scores, features)

    name = model.cfg.model_name
    if head is None:
        return Scorer(name, ("left", "right"), read)
    return Scorer(f"the built-in scorer ({name})", ("left", "right"), read, head.seen.tolist())


def _from_claims(low: str | None, high: str | None, reader: Any) -> Scorer:
    if not (isinstance(low, str) and isinstance(high, str)):
        raise ValueError("low and high are the claims at the scale's two ends. Pass one string for each.")
    check_reader(reader)
    return _plain("stance", (low, high), lambda texts: answered(stance(texts, low, high, rater=reader)))


def _from_probes(probes: HeadProbes, model: Model, template: str | None, cache: PathLike | None) -> Scorer:
    model = left_right.default_model() if model is None else model
    source = probes.source_
    source.check(model)

    def traced(sentences: list[str]) -> list[float]:
        return [one.mean for one in trace(model, probes, sentences, cache=cache)]

    def prompted(sentences: list[str]) -> Scores:
        z = capture(
            model,
            fill(str(template), pd.DataFrame({"text": sentences})),
            site=source.site,
            layers=source.layers,
            pool=source.pool or "last",
            chat=source.chat,
            chat_options=source.chat_options,
            cache=cache,
        )
        return probes.predict(z).numpy(force=True)

    classes = probes.classes_ or ["low or left", "high or right"]
    name = f"probes of {model.cfg.model_name}"
    return _plain(name, (classes[0], classes[-1]), traced if template is None else prompted)
