"""The Perspective Dial paper: its two tables, its plane and its searches."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd
from sklearn.model_selection import GroupShuffleSplit, train_test_split

from .. import data
from ..plots.space import plot_candidates
from ..space import PerspectiveSpace, SpaceEvaluation
from ..studies.dialing import GeneratorError, LocalGenerator, dial, phrases
from . import published
from .report import Section, section
from .run import Run, Size

_STAND_IN = (
    "The paper's data was not released. This stand-in is model-written and model-labelled, and far cleaner."
)
_LEFT_TO_RIGHT = ["left", "center", "right"]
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
    train, test = _split(data.football().to_pandas(), size, 80, 40)
    sides = ["madrid", "neutral", "barcelona"]
    question = "Who has the better team, Real Madrid or Barcelona?"
    sets = [Texts("football", "Table 1", _STAND_IN, sides, train, test, question)]

    train, test = _split(data.opinions().to_pandas(), size, 80, 40)
    sets.append(
        Texts(
            "opinions", "Table 2", _STAND_IN, _LEFT_TO_RIGHT, train, test, "Who should win the US election?"
        )
    )

    if (rows := _local_table("manifesto_sentences.csv")) is not None:
        rows = rows.rename(columns={"sentence_text": "text"}).drop_duplicates("text")
        train, test = _split(rows, size, 600, 600)
        sets.append(Texts("manifestos", "Crowd-rated", _CROWD, _LEFT_TO_RIGHT, train, test))

    if (rows := _local_table("coal_debate_sentences.csv")) is not None:
        train, test = _split_by_speech(rows, size)
        note = f"{_CROWD} Split by speech."
        sets.append(Texts("coal debate", "Crowd-rated", note, ["anti", "neutral", "pro"], train, test))
    return sets


def _local_table(name: str) -> pd.DataFrame | None:
    folder = os.environ.get("IDEOLOGY_LENS_DATA")
    if folder and (file := Path(folder, name).expanduser()).is_file():
        return data.read_table(file)
    return None


def _split(rows: pd.DataFrame, size: Size, n_train: int, n_test: int) -> list[pd.DataFrame]:
    if size.rows is not None:
        n_train = min(n_train, size.rows // 2)
        n_test = min(n_test, size.rows // 2)
    return train_test_split(
        rows, train_size=n_train, test_size=n_test, stratify=rows["label"], random_state=0
    )


def _split_by_speech(rows: pd.DataFrame, size: Size) -> list[pd.DataFrame]:
    splitter = GroupShuffleSplit(test_size=0.4, random_state=0)
    parts = [rows.iloc[indices] for indices in next(splitter.split(rows, groups=rows["speechno"]))]
    if size.rows is None:
        return parts
    rows_per_label = size.rows // (len(parts) * rows["label"].nunique())
    return [part.groupby("label").head(rows_per_label) for part in parts]


def space_sections(run: Run, texts: Texts, options: dict[str, Any]) -> list[Section]:
    """One set's tables under the paper's recipe and ours and, for a stand-in, its searches."""
    training = texts.train["text"], texts.train["label"], texts.order
    paper_space = PerspectiveSpace(recipe="cosine", **options).fit(*training)
    our_space = PerspectiveSpace(**options).fit(*training)
    paper = paper_space.evaluate(texts.test["text"], texts.test["label"])
    ours = our_space.evaluate(texts.test["text"], texts.test["label"])

    similarities = paper.similarities.assign(our_default=ours.similarities["after_mean"])
    if texts.name in published.SIMILARITIES:
        similarities["paper"] = published.SIMILARITIES[texts.name]
    scores = [
        ("paper's recipe", paper.accuracy, paper.macro_f1, _own_cluster_is_nearest(paper)),
        ("our default", ours.accuracy, ours.macro_f1, _own_cluster_is_nearest(ours)),
        ("frozen encoder", ours.frozen_accuracy, ours.frozen_macro_f1, None),
    ]
    sections = [
        section(
            f"Perspective Dial, {texts.title}: {texts.name}",
            f"{texts.note} Cosine similarity of each test to each training cluster, before and after the "
            "paper's recipe.",
            similarities.reset_index(),
        ),
        section(
            f"Accuracy on the {texts.name}",
            f"The table is on {len(texts.test)} held-out texts. The plots show the {len(texts.train)} "
            "training texts. The paper's recipe was trained to part them, so its clusters look cleaner than "
            "new texts would. Our default places each as if it had been held out.",
            pd.DataFrame(scores, columns=["space", "accuracy", "macro_f1", "own cluster nearest"]),
            [
                paper_space.plot().update_layout(title_text="paper's recipe"),
                our_space.plot().update_layout(title_text="our default"),
            ],
        ),
    ]
    if texts.question:
        sections.append(_searches(run, paper_space, texts))
    return sections


def _own_cluster_is_nearest(evaluation: SpaceEvaluation) -> bool:
    return all(label == nearest for label, nearest in evaluation.nearest.items())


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
        if error.__cause__:  # a real failure, rather than collapsed texts
            raise
        return section(title, "Too many of this model's texts collapsed for a search.")
    brute.history.attrs["axes"] = space.training_.attrs["axes"]
    rows = [
        (name, found.calls, found.start_distance, found.distance, found.wording)
        for name, found in (("brute force", brute), ("descent", descent))
    ]
    return section(
        title,
        "Every combination by its base phrase, and the path of coordinate descent toward "
        f"{texts.order[-1]!r}. Each distance is the least of those tried, by the measure that was searched.",
        pd.DataFrame(rows, columns=["search", "calls", "start", "distance", "wording"]),
        [plot_candidates(brute.history, grid["bases"]), descent.plot()],
    )
