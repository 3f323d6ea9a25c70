"""News outlets with ratings of their slant."""

from pathlib import Path
from typing import Any, Literal

import pandas as pd
from datasets import Dataset

from ...core.arguments import check_choice
from ...core.files import PathLike
from .. import templates
from ..dataset import as_dataset
from ..download import Source, github
from ..prompts import choose, fill
from ..tables.licensed import read_ratings

RATINGS, DETAILS = (
    Source(
        github(
            "idiap/Factual-Reporting-and-Political-Bias-Web-Interactions",
            "2474a4b17a0e1c7459897c07b0b7d8eda75fe35a",
            f"data/{name}",
        ),
        "Ratings by Media Bias/Fact Check, compiled by Sánchez-Cortés, Burdisso, Villatoro-Tello and "
        "Motlicek (CLEF 2024).",
    )
    for name in ("mbfc.csv", "mbfc_raw.csv")
)
NAMES = Source(
    github("drmikecrowe/mbfcext", "bbb763770fbaa14b181ff4be55b13c80311636d4", "docs/v5/data/sources.json"),
    "Outlets' names from the Media Bias/Fact Check browser extension (MIT).",
)
STEPS = {"left": -1.0, "left-center": -0.5, "neutral": 0.0, "right-center": 0.5, "right": 1.0}
AD_FONTES_SCALE = 42


def outlets(
    file: PathLike | None = None,
    *,
    traffic: Literal["high", "all"] = "high",
    template: str | None = None,
    **reading: Any,
) -> Dataset:
    """US news outlets, scored from left (−1) to right (1).

    Args:
        file: Your licensed Ad Fontes table, with `moniker_name` and `bias_mean`; its ±42 becomes ±1.
            Without it, the scores are the five steps of Media Bias/Fact Check.
        traffic: Which of the publicly rated outlets to keep. Every rated row of a `file` is kept.
        template: A prompt with `{column}` placeholders, or "paper" for that of Kim et al. (2025).
        **reading: `sheet`, `encoding` or `decimal` for `file`, as in `read`.

    Returns:
        `id` (the domain, or the name in a `file`), `name`, `score` and `prompt`.
    """
    check_choice("traffic", traffic, ["high", "all"])
    sources: list[Source | Path]
    if file is None:
        if reading:
            raise ValueError(f"{', '.join(reading)} can only describe a file. Pass one, or leave that out.")
        table, sources = _public(traffic), [RATINGS, DETAILS, NAMES]
        about = f"US outlets ({traffic} traffic), rated on five steps by Media Bias/Fact Check."
    else:
        path = Path(file).expanduser()
        rated = read_ratings(path, ["moniker_name"], "bias_mean", AD_FONTES_SCALE, **reading)
        table, sources = rated.assign(id=rated["moniker_name"], name=rated["moniker_name"]), [path]
        about = f"Outlets rated by Ad Fontes Media, divided by {AD_FONTES_SCALE}."
    table = table[["id", "name", "score"]]
    prompts = fill(choose(template, templates.OUTLET, templates.PAPER_OUTLET), table)
    return as_dataset(table.assign(prompt=prompts), about, sources)


def _public(traffic: str) -> pd.DataFrame:
    # A domain listed with two labels hosts two outlets, and nothing says which one the name belongs to.
    ratings = RATINGS.table("source", "bias").drop_duplicates().drop_duplicates("source", keep=False)
    details = DETAILS.table("source", "country", "popularity")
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
