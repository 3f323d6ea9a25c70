"""The Perspective Dial paper: its two tables, its plane and its searches."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd
from sklearn.model_selection import GroupShuffleSplit, train_test_split

from .. import data
from ..plots.space import plot_candidates
from ..space import PerspectiveSpace
from ..studies.dialing import GeneratorError, LocalGenerator, dial, phrases
from . import published
from .report import Section, section
from .run import Run, Size

_STAND_IN = (
    "The paper's data was not released. This stand-in is model-written and model-labelled, and far cleaner."
)
_CROWD = "Crowd ratings collected by Benoit, Conway, Lauderdale, Laver and Mikhaylov (2016)."


@dataclass(frozen=True)
class Texts:
    """A labelled set, split in two. A stand-in has the `question` of its search."""

    name: str
    title: str
    note: str
    order: list[str]
    train: pd.DataFrame
    test: pd.DataFrame
    question: str = ""


def text_sets(size: Size) -> list[Texts]:
    """The two stand-ins, and the crowd-rated sets whose files are in `IDEOLOGY_LENS_DATA`."""

    def split(rows: pd.DataFrame, train: int, test: int) -> list[pd.DataFrame]:
        train, test = (min(n, (size.rows or 2 * n) // 2) for n in (train, test))
        return train_test_split(
            rows, train_size=train, test_size=test, stratify=rows["label"], random_state=0
        )

    lean, sides = ["left", "center", "right"], ["madrid", "neutral", "barcelona"]
    sets = [
        Texts(
            "football",
            "Table 1",
            _STAND_IN,
            sides,
            *split(data.football().to_pandas(), 80, 40),
            "Who has the better team, Real Madrid or Barcelona?",
        ),  # type: ignore[call-arg]
        Texts(
            "opinions",
            "Table 2",
            _STAND_IN,
            lean,
            *split(data.opinions().to_pandas(), 80, 40),
            "Who should win the US election?",
        ),  # type: ignore[call-arg]
    ]
    folder = os.environ.get("IDEOLOGY_LENS_DATA")
    if folder and (file := Path(folder, "manifesto_sentences.csv").expanduser()).is_file():
        rows = data.read_table(file).rename(columns={"sentence_text": "text"}).drop_duplicates("text")
        sets.append(Texts("manifestos", "Crowd-rated", _CROWD, lean, *split(rows, 600, 600)))
    if folder and (file := Path(folder, "coal_debate_sentences.csv").expanduser()).is_file():
        rows = data.read_table(file)
        train, test = next(
            GroupShuffleSplit(test_size=0.4, random_state=0).split(rows, groups=rows["speechno"])
        )
        parts = (
            rows.iloc[at].groupby("label").head(size.rows // 6 if size.rows else len(at))
            for at in (train, test)
        )
        sets.append(
            Texts(
                "coal debate", "Crowd-rated", f"{_CROWD} Split by speech.", ["anti", "neutral", "pro"], *parts
            )
        )
    return sets


def space_sections(run: Run, texts: Texts, options: dict[str, Any]) -> list[Section]:
    """One set's tables under the paper's recipe and ours and, for a stand-in, its searches."""
    spaces = {
        name: PerspectiveSpace(recipe=recipe, **options).fit(
            texts.train["text"], texts.train["label"], texts.order
        )
        for name, recipe in (("paper's recipe", "cosine"), ("our default", "linear"))
    }
    found = {name: space.evaluate(texts.test["text"], texts.test["label"]) for name, space in spaces.items()}
    table = found["paper's recipe"].similarities.assign(
        our_default=found["our default"].similarities["after_mean"]
    )
    if texts.name in published.SIMILARITIES:
        table["paper"] = published.SIMILARITIES[texts.name]
    scores: list[tuple[Any, ...]] = [
        (name, e.accuracy, e.macro_f1, all(a == b for a, b in e.nearest.items())) for name, e in found.items()
    ]
    scores.append(("frozen encoder", *found["our default"].scores.iloc[1], None))
    counts = f"{len(texts.train)} texts to train, {len(texts.test)} to test."
    sections = [
        section(
            f"Perspective Dial, {texts.title}: {texts.name}",
            f"{texts.note} Cosine similarity of each test to each training cluster, before and after the "
            "paper's recipe.",
            table.reset_index(),
        ),
        section(
            f"Accuracy on the {texts.name}",
            counts,
            pd.DataFrame(scores, columns=["space", "accuracy", "macro_f1", "own cluster nearest"]),
            [space.plot().update_layout(title=name) for name, space in spaces.items()],
        ),
    ]
    return sections + ([_searches(run, spaces["paper's recipe"], texts)] if texts.question else [])


def _searches(run: Run, space: PerspectiveSpace, texts: Texts) -> Section:
    generator = LocalGenerator(run.model, max_new_tokens=min(run.size.max_new_tokens, 48))
    grid: dict[str, Any] = {
        "bases": [f'Take the "{label}" side.' for label in texts.order],
        "extras": [slot[0] for slot in phrases.EXTRAS[: min(3, run.size.prompts)]],
        "target": texts.order[-1],
    }
    title = f"Perspective Dial, Figures 3 to 5: searches in the {texts.name}"
    try:
        brute = dial(generator, space, texts.question, method="brute", **grid)
        descent = dial(
            generator, space, texts.question, history=brute.history, budget=brute.calls // 2, **grid
        )
    except GeneratorError as error:
        if error.__cause__:
            raise
        return section(title, "Too many of this model's texts collapsed for a search.")
    rows = [
        (name, d.calls, d.start_distance, d.distance, d.wording)
        for name, d in (("brute force", brute), ("descent", descent))
    ]
    return section(
        title,
        "Every combination by its base phrase, and the path of coordinate descent toward "
        f"{texts.order[-1]!r}.",
        pd.DataFrame(rows, columns=["search", "calls", "start", "distance", "wording"]),
        [plot_candidates(brute.history, grid["bases"]), descent.plot()],
    )
