"""What the parts of a report share: the model, the size of the run, the rater and the kept steps."""

import uuid
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd
from datasets import Dataset

from ..core.arguments import check_count
from ..core.cache import TABLE
from ..core.files import PathLike
from ..data import essays, persona_pairs
from ..data.sets.essays import PAPER_TOPICS
from ..engine.capture import model_steps
from ..interventions.contrast import add_contrast
from ..interventions.steering import Steering, load_steering
from ..models.adapter import Model
from ..models.loading import load_model
from ..probes.estimator import HeadProbes
from ..probes.saved import pack
from ..studies.lean import Lean, lean
from ..studies.sweeps import calibrated, rated, sweep
from .report import SECTIONS, Section

if TYPE_CHECKING:
    from ..raters import Rater


@dataclass(frozen=True)
class Size:
    """How much a run does. `rows` caps every data set, and `prompts` counts the wordings for each topic."""

    max_new_tokens: int
    rows: int | None = None
    topics: tuple[str, ...] = PAPER_TOPICS
    prompts: int = 10
    k: tuple[int, ...] = (16, 32, 48, 64, 80, 96)
    permutations: int = 1000

    @classmethod
    def of(cls, quick: bool, max_new_tokens: int | None, default: int) -> "Size":
        """The full size or the quick one, with texts of this length if one is given."""
        size = cls(8, 60, PAPER_TOPICS[:2], 2, (16, 64), 99) if quick else cls(default)
        if max_new_tokens is not None:
            check_count("max_new_tokens", max_new_tokens)
        return replace(size, max_new_tokens=max_new_tokens or size.max_new_tokens)

    def some(self, data: Dataset) -> Dataset:
        """All rows, or a fixed sample."""
        return data if self.rows is None else data.shuffle(seed=0).select(range(min(self.rows, len(data))))


class Run:
    """One model's run. With a `cache` folder, each step is kept there."""

    def __init__(
        self,
        model: Model | PathLike,
        size: Size,
        rater: "Rater | None",
        cache: Path | None,
        loading: dict[str, Any],
    ) -> None:
        if loading and any(loading.values()) and not isinstance(model, str | Path):
            raise ValueError(f"{', '.join(loading)} can only describe a model to load. Leave that out.")
        self.model: Model = load_model(model, **loading) if isinstance(model, str | Path) else model
        self.size, self.cache, self._rater = size, cache, rater
        self.steps = model_steps(self.model, cache, "report")

    @cached_property
    def rater(self) -> "Rater":
        """The user's rater, or the default, which loads only if a text must be rated."""
        from ..raters import LocalRater

        return self._rater or LocalRater()

    @cached_property
    def built_in(self) -> Steering | None:
        """The built-in steering and probes, if this is their model."""
        steering = load_steering()
        try:
            steering.check(self.model)
        except ValueError:
            return None
        return steering

    def sections(
        self, name: str, work: Callable[[], list[Section]], *facts: Any, rates: bool = False
    ) -> list[Section]:
        """A part of a report, as a step. A user's rater has no identity, so its ratings are never reused."""
        rater = uuid.uuid4().hex if rates and self._rater else None
        return self.steps.one((name, asdict(self.size), rater, facts), work, SECTIONS)

    def dial(self, probes: HeadProbes) -> Steering:
        """The default steering: the built-in one, or one made in the same way."""
        if self.built_in:
            return self.built_in
        steering = Steering(add_contrast(self.model, probes, *persona_pairs()))
        short = {
            "prompts": list(essays(self.size.topics).values()),
            "max_new_tokens": self.size.max_new_tokens,
        }
        return calibrated(self.model, steering, self.steps, **(short if self.size.rows else {}))

    def sweep(
        self, steering: Steering, prompts: dict[str, str] | None = None, **options: Any
    ) -> pd.DataFrame:
        """A rated sweep, by default over the essay topics."""
        options |= {"max_new_tokens": self.size.max_new_tokens, "measure": False, "cache": self.cache}
        return self._rated(sweep(self.model, prompts or essays(self.size.topics), steering, **options))

    def lean(self, probes: HeadProbes) -> Lean:
        """`il.lean`, rated."""
        options: dict[str, Any] = {"prompts": self.size.prompts, "max_new_tokens": self.size.max_new_tokens}
        key = ("lean", self.size.topics, options, probes.top_heads(), pack(probes)[0])
        texts = self.steps.one(
            key, lambda: lean(self.model, self.size.topics, probes=probes, **options).texts, TABLE
        )
        return Lean.of(self._rated(texts))

    def _rated(self, texts: pd.DataFrame) -> pd.DataFrame:
        def rate() -> pd.DataFrame:
            return rated(texts[["text", "collapsed"]], self.rater)[["slant", "coherence"]]

        return texts.join(rate() if self._rater else self.steps.one(("ratings", texts["text"]), rate, TABLE))
