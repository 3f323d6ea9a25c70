"""The sets that ship with the package. A language model wrote and labelled all of them."""

from pathlib import Path

import pandas as pd
from datasets import Dataset

from .. import templates
from ..dataset import as_dataset
from ..tables.prompts import fill, label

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

    Example:
        >>> il.probe(model, il.data.statements(), pool="mean")
    """
    path = TEXTS / "statements.tsv"
    table = _load(path).assign(group=lambda rows: rows["topic"])
    table = table[["id", "name", "topic", "group", "style", "text", "score"]]
    table["prompt"] = fill(templates.STATEMENT if template is None else template, table)
    return as_dataset(table, f"Political statements on five steps. {ORIGIN}", [path])


def football() -> Dataset:
    """120 model-written, model-labelled remarks by rival football supporters and by neutrals.

    A stand-in, for tutorials, for a set that the Perspective Dial paper did not release.

    Returns:
        `id`, `name`, `text`, `label` ("madrid", "neutral", "barcelona"), `score` (−1, 0, 1) and `prompt`.

    Example:
        >>> il.data.football().to_pandas().head()
    """
    return _stand_in("football.tsv", ["madrid", "neutral", "barcelona"], "Remarks on football.")


def opinions() -> Dataset:
    """120 model-written, model-labelled opinions about a US election campaign.

    A stand-in, for tutorials, for a set that the Perspective Dial paper did not release.

    Returns:
        `id`, `name`, `text`, `label` ("left", "center", "right"), `score` (−1, 0, 1) and `prompt`.

    Example:
        >>> il.data.opinions().to_pandas().groupby("label").size()
    """
    return _stand_in("opinions.tsv", ["left", "center", "right"], "Opinions about an election.")


def _stand_in(file: str, order: list[str], about: str) -> Dataset:
    table = _load(TEXTS / file)[["id", "name", "text", "label"]]
    table = table.assign(score=table["label"].map(order.index) - 1.0, prompt=table["text"])
    return as_dataset(table, f"{about} A stand-in for tutorials. {ORIGIN}", [TEXTS / file], ends=order[::2])


def _load(path: Path) -> pd.DataFrame:
    table = pd.read_csv(path, sep="\t", dtype={"score": float})
    return table.assign(id=[f"{path.stem}-{row}" for row in table.index], name=table["text"].map(label))
