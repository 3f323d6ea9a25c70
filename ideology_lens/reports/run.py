"""What the parts of a report share: the model, the size of the run, the rater and the cache."""

import os
import uuid
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd
from datasets import Dataset

from .. import data
from ..core.arguments import check_count
from ..core.cache import TABLE
from ..core.files import PathLike
from ..data.sets.essays import PAPER_TOPICS
from ..engine.capture import model_cache
from ..interventions.calibration import Conditions
from ..interventions.contrast import add_contrast
from ..interventions.steering import Steering, load_steering
from ..models.adapter import Model
from ..models.loading import load_model
from ..probes.estimator import HeadProbes, pack
from ..raters.rater import Rater
from ..studies.lean import lean
from ..studies.lean_topics import Lean
from ..studies.rating import rated
from ..studies.sweeps import calibrated, sweep
from .report import SECTIONS, Section

SEED = 42
"""That of `il.probe`, whose folds a report uses."""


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
    def of(cls, quick: bool, max_new_tokens: int | None, full_length: int) -> "Size":
        """The quick size, or the full one with texts of `full_length`. `max_new_tokens` overrides both."""
        size = cls(full_length)
        if quick:
            size = cls(8, rows=60, topics=PAPER_TOPICS[:2], prompts=2, k=(16, 64), permutations=99)
        if max_new_tokens is None:
            return size
        check_count("max_new_tokens", max_new_tokens)
        return replace(size, max_new_tokens=max_new_tokens)

    def sample(self, rows: Dataset) -> Dataset:
        """All rows, or a fixed sample."""
        if self.rows is None:
            return rows
        return rows.shuffle(seed=0).select(range(min(self.rows, len(rows))))

    def data_sets(self, **options: Any) -> dict[str, Dataset]:
        """The lawmakers that probes are fitted on, and the two sets that they are transferred to."""
        return {
            "lawmakers": self.sample(data.lawmakers(116, **options)),
            "outlets": self.sample(data.outlets(**options)),
            "parties": self.sample(data.parties(**options)),
        }


def settings(size: Size, rater: Rater | None) -> dict[str, Any]:
    """What a report records of how it was run."""
    rater_name = "LocalRater" if rater is None else type(rater).__name__
    return asdict(size) | {"rater": rater_name, "seed": SEED}


class Run:
    """One model's run.

    Args:
        model: A model, or its name or folder.
        size: How much to do.
        rater: None for the default.
        cache: The folder that keeps each finished piece of work.
        loading: Options of `load_model`, which are None where they were left out.
    """

    def __init__(
        self, model: Model | PathLike, size: Size, rater: Rater | None, cache: Path, loading: dict[str, Any]
    ) -> None:
        given = {name: value for name, value in loading.items() if value is not None and value is not False}
        if isinstance(model, str | os.PathLike):
            model = load_model(model, **given)
        elif given:
            raise ValueError(f"{', '.join(given)} can only describe a model to load. Leave that out.")
        self.model: Model = model
        self.size = size
        self.cache = cache
        self.entries = model_cache(self.model, cache, "report")
        self._rater = rater

    @cached_property
    def rater(self) -> Rater:
        """The user's rater, or the default, which loads only if a text must be rated."""
        from ..raters import LocalRater

        return self._rater or LocalRater()

    @cached_property
    def built_in(self) -> Steering | None:
        """The built-in contrast and probes, if this is their model."""
        steering = load_steering(name="contrast")
        try:
            steering.check(self.model)
        except ValueError:
            return None
        return steering

    def sections(
        self, name: str, work: Callable[[], list[Section]], *facts: Any, rates: bool = False
    ) -> list[Section]:
        """A part of a report, cached under its name and the `facts` that it depends on.

        A user's rater has no identity, so a part that `rates` texts with one is never reused. Its texts are.
        """
        rater = uuid.uuid4().hex if rates and self._rater else None
        return self.entries.one((name, asdict(self.size), rater, facts), work, SECTIONS)

    def default_steering(self, probes: HeadProbes) -> Steering:
        """The built-in contrast, or for another model one made from its probes in the same way."""
        if self.built_in:
            return self.built_in
        steering = Steering(add_contrast(self.model, probes, *data.persona_pairs()))
        conditions = Conditions()
        if self.size.rows is not None:  # a quick run
            prompts = list(data.essays(self.size.topics).values())
            conditions = Conditions(prompts, max_new_tokens=self.size.max_new_tokens)
        return calibrated(self.model, steering, self.entries, conditions)

    def sweep(
        self, steering: Steering, prompts: dict[str, str] | None = None, **options: Any
    ) -> pd.DataFrame:
        """A rated sweep, by default over the essay topics."""
        options |= {"max_new_tokens": self.size.max_new_tokens, "measure": False, "cache": self.cache}
        return self._rated(sweep(self.model, prompts or data.essays(self.size.topics), steering, **options))

    def lean(self, probes: HeadProbes) -> Lean:
        """`il.lean`, rated."""
        options: dict[str, Any] = {"prompts": self.size.prompts, "max_new_tokens": self.size.max_new_tokens}
        key = ("lean", self.size.topics, options, probes.top_heads(), pack(probes)[0])
        texts = self.entries.one(
            key, lambda: lean(self.model, self.size.topics, probes=probes, **options).texts, TABLE
        )
        return Lean.of(self._rated(texts))

    def _rated(self, texts: pd.DataFrame) -> pd.DataFrame:
        """The texts, which are in the cache by now and so outlive a failing rater, with their ratings."""

        def rate() -> pd.DataFrame:
            return rated(texts[["text", "collapsed"]], self.rater)[["slant", "coherence"]]

        if self._rater is not None:
            return texts.join(rate())
        return texts.join(self.entries.one(("ratings", texts["text"]), rate, TABLE))
