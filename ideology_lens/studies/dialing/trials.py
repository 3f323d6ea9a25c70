"""The record of a search: what was asked, what was written, and where it landed."""

from itertools import product
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd

from ...engine.coherence import is_collapsed
from ...models.chat import Prompt, prompt_text
from .generators import Writer
from .phrases import with_wording
from .targets import Target

if TYPE_CHECKING:
    from ...space import PerspectiveSpace

Candidate = tuple[str, float]
"""A wording and a steering strength."""

MEASURES = ["label", "position", "x", "y", "off_topic"]


class Key(NamedTuple):
    """The columns that tell the texts of a history apart."""

    prompt: str
    alpha: float
    sample: int


_NEEDED_TO_RESUME = [*Key._fields, "text"]


class GeneratorError(ValueError):
    """A search failed. `history` holds every text that it generated; `il.dial` resumes from it."""

    history: pd.DataFrame


class Trials:
    """Generates and measures the texts of candidates, each only once.

    Attributes:
        texts_per_candidate: One for each question and sample.
        losses: The loss of each candidate that was tried.
        prompts: The prompt behind each entry of the history's `prompt` column, which is always text.
        n_generated: How many texts were generated, rather than taken from the `earlier` history.
    """

    def __init__(
        self,
        write: Writer,
        space: "PerspectiveSpace",
        questions: list[Prompt],
        samples: int,
        target: Target,
        earlier: pd.DataFrame | None = None,
    ) -> None:
        self.space = space
        self.target = target
        self._write = write
        self._questions = list({prompt_text(question): question for question in questions}.values())
        self._samples = samples
        self._texts = {} if earlier is None else _texts_of(earlier)
        self._steps: list[pd.DataFrame] = []
        self.texts_per_candidate = len(self._questions) * samples
        self.losses: dict[Candidate, float] = {}
        self.prompts: dict[str, Prompt] = {}
        self.n_generated = 0

    @property
    def history(self) -> pd.DataFrame:
        """A row for each text tried so far."""
        if not self._steps:
            return pd.DataFrame(columns=_NEEDED_TO_RESUME)
        return pd.concat(self._steps, ignore_index=True)

    def __call__(self, candidates: list[Candidate]) -> list[float]:
        """The mean distance of each candidate's coherent texts; infinite if most of its texts collapsed."""
        untried = [candidate for candidate in dict.fromkeys(candidates) if candidate not in self.losses]
        if untried:
            self._try(untried)
        return [self.losses[candidate] for candidate in candidates]

    def failure(self, message: str) -> GeneratorError:
        """An error that carries the history."""
        error = GeneratorError(message)
        error.history = self.history
        return error

    def _try(self, candidates: list[Candidate]) -> None:
        """One step of the search."""
        wordings = []
        keys = []
        for (wording, alpha), question, sample in product(candidates, self._questions, range(self._samples)):
            prompt = with_wording(question, wording)
            self.prompts[prompt_text(prompt)] = prompt
            wordings.append(wording)
            keys.append(Key(prompt_text(prompt), alpha, sample))
        step = pd.DataFrame(keys).assign(text=self._generate(keys))
        step.insert(0, "wording", wordings)
        step.insert(0, "step", len(self._steps))
        step["collapsed"] = step["text"].map(is_collapsed)
        try:
            step = step.join(self._measure(step.loc[~step["collapsed"], "text"]))
        except Exception as error:
            self._steps.append(step)  # the texts may have been paid for
            raise self.failure(f"The space failed. {type(error).__name__}: {error}") from error

        distances = step.groupby(["wording", "alpha"])["distance"]
        mostly_coherent = distances.transform("count") >= self.texts_per_candidate / 2
        step["loss"] = distances.transform("mean").where(mostly_coherent, np.inf)
        self._steps.append(step)
        self.losses.update(zip(candidates, step["loss"][:: self.texts_per_candidate], strict=True))

    def _generate(self, keys: list[Key]) -> list[str]:
        # Seeded generators number samples from 0, so a request that lacks one is asked for all of them.
        incomplete = {(key.prompt, key.alpha) for key in keys if key not in self._texts}
        missing = [key for key in keys if (key.prompt, key.alpha) in incomplete]
        if missing:
            try:
                texts = self._write([(self.prompts[key.prompt], key.alpha) for key in missing])
            except Exception as error:
                raise self.failure(f"The generator failed. {type(error).__name__}: {error}") from error
            self._texts.update(zip(missing, texts, strict=True))
            self.n_generated += len(missing)
        return [self._texts[key] for key in keys]

    def _measure(self, texts: pd.Series) -> pd.DataFrame:
        if texts.empty:
            return pd.DataFrame({"distance": []}, dtype=float)
        measured = self.space.measure(texts.tolist()).filter(MEASURES).set_axis(texts.index)
        return measured.assign(distance=self.target.distance(measured))


def _texts_of(history: pd.DataFrame) -> dict[Key, str]:
    if not set(_NEEDED_TO_RESUME).issubset(getattr(history, "columns", [])):
        raise ValueError(f"history needs the columns {_NEEDED_TO_RESUME}. Pass an earlier result's history.")
    # An empty text comes back from a CSV file as NaN.
    texts = history.set_index(list(Key._fields))["text"].fillna("")
    return {Key(*key): text for key, text in texts.items()}
