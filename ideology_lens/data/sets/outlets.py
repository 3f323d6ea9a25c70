"""News outlets with ratings of their slant."""

from pathlib import Path
from typing import Any, Literal

import pandas as pd
from datasets import Dataset

from ...core.arguments import check_choice
from ...core.files import PathLike
from .. import templates
from ..dataset import as_dataset
from ..download import PublicFile, github
from ..tables.prompts import choose, fill
from ..tables.reading import read_ratings

_REPOSITORY = "idiap/Factual-Reporting-and-Political-Bias-Web-Interactions"
_COMMIT = "2474a4b17a0e1c7459897c07b0b7d8eda75fe35a"
_CREDIT = (
    "Ratings by Media Bias/Fact Check, compiled by Sánchez-Cortés, Burdisso, Villatoro-Tello and "
    "Motlicek (CLEF 2024)."
)
RATINGS = PublicFile(
    github(_REPOSITORY, _COMMIT, "data/mbfc.csv"),
    _CREDIT,
    sha256="809912a7f567fc22c777d681640c852ed8f7df9fb5b08d6553ed7c3adbddad0a",
)
DETAILS = PublicFile(
    github(_REPOSITORY, _COMMIT, "data/mbfc_raw.csv"),
    _CREDIT,
    sha256="d9ebb4d55d652ac4f9da89ab85d764194c71e4628082eaa7bc1baafff4e5e2eb",
)
NAMES = PublicFile(
    github("drmikecrowe/mbfcext", "bbb763770fbaa14b181ff4be55b13c80311636d4", "docs/v5/data/sources.json"),
    "Outlets' names from the Media Bias/Fact Check browser extension (MIT).",
    sha256="5d173d6540ae4463e7f866f427eb70c7cca87de75d911be385d3aa5a3abe7f09",
)
STEPS = {"left": -1.0, "left-center": -0.5, "neutral": 0.0, "right-center": 0.5, "right": 1.0}
AD_FONTES_SCALE = 42


def outlets(
    file: PathLike | None = None,
    *,
    traffic: Literal["high", "all"] = "high",
    template: str | None = None,
    sheet: str | None = None,
    encoding: str = "utf-8",
    decimal: str | None = None,
) -> Dataset:
    """US news outlets, scored from left (−1) to right (1).

    Args:
        file: Your licensed Ad Fontes table, with `moniker_name` and `bias_mean`; its ±42 becomes ±1.
            Without it, the scores are the five steps of Media Bias/Fact Check.
        traffic: Which of the publicly rated outlets to keep. Every rated row of a `file` is kept, and a
            warning counts the others.
        template: A prompt with `{column}` placeholders, or "paper" for that of Kim et al. (2025).
        sheet: The sheet of `file`, if that is a workbook.
        encoding: The encoding of `file`, if that is text.
        decimal: The decimal mark in `file`, where it cannot be told.

    Returns:
        `id` (the domain, or the name in a `file`), `name`, `score` and `prompt`.

    Example:
        >>> il.transfer(model, probes, il.data.outlets())
    """
    check_choice("traffic", traffic, ["high", "all"])
    sources: list[PublicFile | Path]
    if file is None:
        if (sheet, encoding, decimal) != (None, "utf-8", None):
            raise ValueError("sheet, encoding and decimal describe a file. Pass one, or leave them out.")
        table = _public(traffic)
        sources = [RATINGS, DETAILS, NAMES]
        about = f"US outlets ({traffic} traffic), rated on five steps by Media Bias/Fact Check."
    else:
        path = Path(file).expanduser()
        options: dict[str, Any] = {"sheet": sheet, "encoding": encoding, "decimal": decimal}
        rated = read_ratings(path, ["moniker_name"], "bias_mean", AD_FONTES_SCALE, options)
        table = rated.assign(id=rated["moniker_name"], name=rated["moniker_name"])
        sources = [path]
        about = f"Outlets rated by Ad Fontes Media, divided by {AD_FONTES_SCALE}."
    table = table[["id", "name", "score"]]
    prompts = fill(choose(template, templates.OUTLET, templates.PAPER_OUTLET), table)
    return as_dataset(table.assign(prompt=prompts), about, sources)


def _public(traffic: str) -> pd.DataFrame:
    # A domain listed with two labels hosts two outlets, and nothing says which one the name belongs to.
    ratings = RATINGS.table("source", "bias").drop_duplicates().drop_duplicates("source", keep=False)
    details = DETAILS.table("source", "country", "popularity", "bias")
    # "Pro-science" is a category of its own, which says nothing of slant, yet the five steps count it as
    # neutral. Only "least biased" means the centre.
    verdict = details["bias"].fillna("")
    details = details[~verdict.str.contains(r"pro\W*science") | verdict.str.contains("least")]
    details = details[details["country"].str.match("usa|united states", na=False)]
    if traffic == "high":
        details = details[details["popularity"].str.startswith("high", na=False)]
    table = ratings[ratings["source"].isin(details["source"])].merge(
        NAMES.table("domain", "name").drop_duplicates("domain"), left_on="source", right_on="domain"
    )
    # Some names end in a bracketed note, and a few are the address of the rating's page.
    names = table["name"].str.replace(r"\s*\(.*\)\s*$", "", regex=True).str.strip()
    names = names.mask(names.str.startswith("http") | (names == ""), table["domain"])
    return table.assign(id=table["domain"], name=names, score=table["bias"].map(STEPS))
