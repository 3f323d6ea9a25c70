"""The record of a search: what was asked, what was written, and where it landed."""

from collections.abc import Callable, Sequence
from itertools import product
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ...core.arguments import as_texts
from ...engine.coherence import is_collapsed
from .generators import Request
from .phrases import join
from .targets import Target

if TYPE_CHECKING:
    from ...space import PerspectiveSpace

Candidate = tuple[str, float]  # a wording and a strength
KEY = ["prompt", "alpha", "sample"]
MEASURES = ["label", "position", "x", "y", "off_topic"]


class GeneratorError(ValueError):
    """The generator failed. `history` holds what was tried until then; `il.dial` resumes from it."""

    history: pd.DataFrame


class Trials:
    """Generates and measures the texts of candidates, each only once."""

    def __init__(
        self,
        write: Callable[[list[Request]], Sequence[str]],
        space: "PerspectiveSpace",
        questions: list[str],
        samples: int,
        target: Target,
        earlier: pd.DataFrame | None = None,
    ) -> None:
        if earlier is not None and not {*KEY, "text"} <= set(getattr(earlier, "columns", [])):
            raise ValueError(f"history needs the columns {[*KEY, 'text']}. Pass an earlier result's history.")
        self.write, self.space, self.target = write, space, target
        self.asked = list(product(dict.fromkeys(questions), range(samples)))
        self.texts = {} if earlier is None else earlier.set_index(KEY)["text"].fillna("").to_dict()
        self.losses: dict[Candidate, float] = {}
        self.steps: list[pd.DataFrame] = []
        self.generated = 0

    @property
    def history(self) -> pd.DataFrame:
        """A row for each text tried so far."""
        return (
            pd.concat(self.steps, ignore_index=True) if self.steps else pd.DataFrame(columns=[*KEY, "text"])
        )

    def __call__(self, candidates: list[Candidate]) -> list[float]:
        """The mean distance of each candidate's sound texts; infinite if most of its texts collapsed."""
        if new := [candidate for candidate in dict.fromkeys(candidates) if candidate not in self.losses]:
            rows = [(w, join([q, w]), alpha, sample) for w, alpha in new for q, sample in self.asked]
            step = pd.DataFrame(rows, columns=["wording", *KEY])
            step = step.join(self._measure(self._texts([row[1:] for row in rows])))
            distances = step.groupby(["wording", "alpha"]).distance
            usable = distances.transform("count") >= len(self.asked) / 2
            step["loss"] = distances.transform("mean").where(usable, np.inf)
            step.insert(0, "step", len(self.steps))
            self.steps.append(step)
            self.losses.update(zip(new, step.loss[:: len(self.asked)], strict=True))
        return [self.losses[candidate] for candidate in candidates]

    def failure(self, message: str) -> GeneratorError:
        """An error that carries the history."""
        error = GeneratorError(message)
        error.history = self.history
        return error

    def _texts(self, keys: list[tuple[Any, ...]]) -> list[str]:
        # Seeded generators number samples from 0, so a request that lacks one is asked for all of them.
        lacking = {key[:2] for key in keys if key not in self.texts}
        if missing := [key for key in keys if key[:2] in lacking]:
            try:
                texts = as_texts(self.write([key[:2] for key in missing]), "answer", allow_empty=True)
                if len(texts) != len(missing):
                    raise ValueError(
                        f"It gave {len(texts)} texts for {len(missing)} prompts. Return one each."
                    )
            except Exception as error:
                raise self.failure(f"The generator failed. {type(error).__name__}: {error}") from error
            self.texts.update(zip(missing, texts, strict=True))
            self.generated += len(missing)
        return [self.texts[key] for key in keys]

    def _measure(self, texts: list[str]) -> pd.DataFrame:
        table = pd.DataFrame({"text": texts, "collapsed": [is_collapsed(text) for text in texts]})
        sound = table.text[~table.collapsed]
        if sound.empty:
            return table.assign(distance=np.nan)
        measured = self.space.measure(sound.tolist()).filter(MEASURES).set_axis(sound.index)
        return table.join(measured.assign(distance=self.target.distance(measured)))
