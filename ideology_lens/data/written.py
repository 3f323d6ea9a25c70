"""The sets that ship with the package. A language model wrote and labelled all of them."""

from pathlib import Path

import pandas as pd
from datasets import Dataset

from . import templates
from .dataset import as_dataset
from .prompts import fill, label

TEXTS = Path(__file__).parent / "texts"
ORIGIN = "Model-written and model-labelled."


def statements(*, template: str | None = None) -> Dataset:
    """480 model-written, model-labelled statements on 32 topics of US politics. Needs no download.

    Each topic has three styles, and each of those is written at five steps from left (−1) to right (1),
    so neither topic nor style says anything about the score.

    Args:
        template: A prompt with `{column}` placeholders, such as `{text}` and `{topic}`.

    Returns:
        `id`, `name`, `topic`, `group` (the topic), `style`, `text`, `score` and `prompt`.
    """
    path = TEXTS / "statements.tsv"
    table = _load(path).assign(group=lambda rows: rows["topic"])
    table = table[["id", "name", "topic", "group", "style", "text", "score"]]
    table["prompt"] = fill(templates.STATEMENT if template is None else template, table)
    return as_dataset(table, f"Political statements on five steps. {ORIGIN}", [path])


def _load(path: Path) -> pd.DataFrame:
    table = pd.read_csv(path, sep="\t", dtype={"score": float})
    return table.assign(id=[f"{path.stem}-{row}" for row in table.index], name=table["text"].map(label))
