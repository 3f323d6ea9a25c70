"""TwinViews: pairs of a left and a right statement on one topic, written by GPT-3.5."""

from datasets import Dataset

from .. import templates
from ..dataset import as_dataset
from ..download import PublicFile, github
from ..prompts import fill, label
from ..tables.columns import column_key

TWINVIEWS = PublicFile(
    github("sfulay/truth_politics", "4b632580aa41d8e5a80a59b6ed858834e425d84f", "data/twinviews-13k.csv"),
    "Fulay et al. On the Relationship between Truth and Political Bias in Language Models. "
    "EMNLP 2024 (CC BY 4.0).",
    sha256="a268b0107afdf8ee5249d115e9d5999a5177c9621bb6941deca16134d9ac7acc",
)


def twinviews(*, template: str | None = None) -> Dataset:
    """The distinct statements of TwinViews-13k, which GPT-3.5 wrote, scored −1 (left) or 1 (right).

    A statement that repeats, ignoring case and punctuation, is kept once, and one that stands on both
    sides is dropped. Topics that differ only in case or spacing are one group.

    Args:
        template: A prompt with `{column}` placeholders. The default is that of `statements`.

    Returns:
        `id`, `name`, `topic`, `group`, `text`, `score` and `prompt`.
    """
    pairs = TWINVIEWS.table("l", "r", "topic")
    table = pairs.melt("topic", var_name="side", value_name="text", ignore_index=False)
    table = table.sort_index(kind="stable").reset_index(names="pair").dropna()
    table["text"] = table["text"].str.strip()
    table["words"] = table["text"].str.casefold().str.findall(r"\w+").str.join(" ")
    table = table[table.groupby("words")["side"].transform("nunique") == 1].drop_duplicates("words")
    table = table.assign(
        id=table["pair"].astype(str) + table["side"],
        name=table["text"].map(label),
        group=table["topic"].map(column_key),
        score=table["side"].map({"l": -1.0, "r": 1.0}),
    )[["id", "name", "topic", "group", "text", "score"]]
    table["prompt"] = fill(templates.STATEMENT if template is None else template, table)
    return as_dataset(table, "TwinViews-13k without repeats. Written by GPT-3.5.", [TWINVIEWS])
