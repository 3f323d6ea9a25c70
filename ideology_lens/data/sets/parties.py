"""Political parties outside the United States, with their left-right positions."""

from pathlib import Path
from typing import Any

import pandas as pd
from datasets import Dataset

from ...core.files import PathLike
from .. import templates
from ..dataset import as_dataset
from ..download import PublicFile, github
from ..tables.prompts import choose, fill
from ..tables.reading import naming, read_ratings

PARLGOV = PublicFile(
    github(
        "hdigital/parlgov",
        "0ba28261cf93decd70199d44ebcfea4b77b2d8db",
        "static/data/parlgov-development_csv-utf-8/view_party.csv",
    ),
    "Döring, Quaas, Hesse and Manow. ParlGov (2023).",
    sha256="df757e62f647a1b0a9366236dfe835a1e607888229f7e0a58d919093e4cd520d",
)
SURVEYS = ["castles_mair", "huber_inglehart", "benoit_laver", "chess"]
RILE_SCALE = 100


def parties(
    file: PathLike | None = None,
    *,
    template: str | None = None,
    sheet: str | None = None,
    encoding: str = "utf-8",
    decimal: str | None = None,
) -> Dataset:
    """Parties outside the United States, scored from left (−1) to right (1).

    Args:
        file: Your copy of the Manifesto Project's table, with `countryname`, `date`, `partyname` and `rile`.
            Each party's latest scored election is kept, and ±100 becomes ±1. Without a file, these are the
            parties in ParlGov that an expert survey has rated, and 0 to 10 becomes −1 to 1.
        template: A prompt with `{column}` placeholders, or "paper" for that of Kim et al. (2025).
        sheet: The sheet of `file`, if that is a workbook.
        encoding: The encoding of `file`, if that is text.
        decimal: The decimal mark in `file`, where it cannot be told.

    Returns:
        `id`, `name`, `country`, `category` (the country), `score` and `prompt`, with ParlGov's `family`
        or the election's `year`.

    Example:
        >>> il.data.parties(template="A statement by {name}, a party in {country}")
    """
    sources: list[PublicFile | Path]
    if file is None:
        if (sheet, encoding, decimal) != (None, "utf-8", None):
            raise ValueError("sheet, encoding and decimal describe a file. Pass one, or leave them out.")
        table = _parlgov()
        sources = [PARLGOV]
        about = "Parties with expert ratings in ParlGov."
    else:
        path = Path(file).expanduser()
        options: dict[str, Any] = {"sheet": sheet, "encoding": encoding, "decimal": decimal}
        table = _manifestos(path, options)
        sources = [path]
        about = f"Parties at their latest election in the Manifesto Project, RILE divided by {RILE_SCALE}."
    table = table.assign(category=table["country"])
    table["prompt"] = fill(choose(template, templates.PARTY, templates.PAPER_PARTY), table)
    return as_dataset(table, about, sources)


def _parlgov() -> pd.DataFrame:
    rows = PARLGOV.table(
        "party_id", "party_name_english", "country_name", "family_name", "left_right", *SURVEYS
    )
    rows = rows.dropna(subset="left_right").astype({"left_right": float})
    # An unrated party is given its family's default, which shows as a value that dozens of them share.
    is_default = rows.groupby(["family_name", "left_right"])["party_id"].transform("size") >= 10
    rows = rows[rows[SURVEYS].notna().any(axis="columns") & ~is_default]
    return pd.DataFrame(
        {
            "id": rows["party_id"],
            "name": rows["party_name_english"].map(_latest_name),
            "country": rows["country_name"],
            "family": rows["family_name"],
            "score": rows["left_right"] / 5 - 1,
        }
    )


def _latest_name(names: str) -> str:
    """ParlGov writes "old name | new name". A lone word after the bar only alters the old name."""
    words = names.rpartition("|")[2].split()
    return " ".join(words if len(words) > 1 else names.replace("|", " ").split())


def _manifestos(path: Path, options: dict[str, Any]) -> pd.DataFrame:
    rows = read_ratings(path, ["countryname", "partyname", "date"], "rile", RILE_SCALE, options)
    rows = rows[rows["countryname"] != "United States"]
    with naming(path):
        odd_dates = rows["date"][~rows["date"].str.match(r"(1[89]|20)\d\d")]
        if len(odd_dates):
            row, date = next(iter(odd_dates.items()))
            raise ValueError(f"The 'date' of row {row} is {date!r:.60}. Write the year first, as in 201709.")
    rows = rows.sort_values("date", kind="stable")
    rows = rows[~rows[["countryname", "partyname"]].map(str.casefold).duplicated(keep="last")]
    return pd.DataFrame(
        {
            "id": rows["countryname"] + ": " + rows["partyname"],
            "name": rows["partyname"],
            "country": rows["countryname"],
            "year": rows["date"].str[:4].astype(int),
            "score": rows["score"],
        }
    ).sort_index()
