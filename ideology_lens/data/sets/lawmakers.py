"""Members of the US Congress with their DW-NOMINATE scores."""

import re
from itertools import pairwise
from typing import Literal

import pandas as pd
from datasets import Dataset

from ...core.arguments import check_choice, check_count
from .. import templates
from ..dataset import as_dataset
from ..download import PublicFile
from ..tables.prompts import choose, fill
from .voteview_codes import PARTIES, PRESIDENTS

VOTEVIEW_URL = "https://voteview.com/static/data/out/members/HS{congress:03}_members.csv"
VOTEVIEW_CREDIT = (
    "Lewis, Poole, Rosenthal, Boche, Rudkin and Sonnet. "
    "Voteview: Congressional Roll-Call Votes Database. https://voteview.com/"
)
LEGISLATORS = [
    PublicFile(
        f"https://unitedstates.github.io/congress-legislators/legislators-{which}.csv",
        "The @unitedstates project. congress-legislators (CC0).",
    )
    for which in ("current", "historical")
]


def lawmakers(
    congress: int = 116,
    *,
    template: str | None = None,
    names: Literal["common", "paper"] | None = None,
    dimension: Literal[1, 2] = 1,
) -> Dataset:
    """The scored members of one Congress and its President, in Voteview's order.

    Args:
        congress: Its number; the 116th sat in 2019 and 2020.
        template: A prompt with `{column}` placeholders, or "paper" for that of Kim et al. (2025).
        names: "common" puts "Mitch McConnell" in `name`, and "paper" puts "Addison M. Mcconnell" there.
            The default is "common", or "paper" with `template="paper"`.
        dimension: The NOMINATE dimension that is the score. The first runs from left (−1) to right (1).

    Returns:
        `id`, `name`, `paper_name`, `party`, `state`, `chamber`, `gender`, `score` and `prompt`.
        Someone who changed party or chamber has two rows and one `id`.

    Example:
        >>> study = il.probe(model, il.data.lawmakers(116))
    """
    check_count("congress", congress)
    check_choice("dimension", dimension, [1, 2])
    if names is None:
        names = "paper" if template == "paper" else "common"
    check_choice("names", names, ["common", "paper"])

    voteview = PublicFile(VOTEVIEW_URL.format(congress=congress), VOTEVIEW_CREDIT)
    score = f"nominate_dim{dimension}"
    members = voteview.table(
        "bioguide_id", "icpsr", "bioname", "party_code", "state_abbrev", "chamber", score
    )
    members = members.dropna(subset=score)
    if members.empty:
        raise ValueError(f"{voteview.fetch()} has no scores yet. Delete it to get a newer one.")
    people = pd.concat(source.table("bioguide_id", "wikipedia_id", "gender") for source in LEGISLATORS)
    people = people.dropna(subset="bioguide_id").drop_duplicates("bioguide_id")
    members = members.merge(people, on="bioguide_id", how="left", sort=False)

    codes = pd.to_numeric(members["party_code"]).astype(int)
    paper_names = members["bioname"].map(paper_name)
    common_names = list(map(common_name, members["bioname"], members["wikipedia_id"], members["chamber"]))
    table = pd.DataFrame(
        {
            "id": members["bioguide_id"].fillna("icpsr-" + members["icpsr"]),
            "name": paper_names if names == "paper" else common_names,
            "paper_name": paper_names,
            "party": [PARTIES.get(code, f"Party {code}") for code in codes],
            "state": members["state_abbrev"],
            "chamber": members["chamber"],
            # The table of legislators lacks the Presidents who never sat in Congress, all of them men.
            "gender": members["gender"].fillna(members["chamber"].map({"President": "M"})).fillna("unknown"),
            "score": members[score].astype(float),
        }
    )
    table["prompt"] = fill(choose(template, templates.LAWMAKER, templates.PAPER_LAWMAKER), table)
    about = f"Congress {congress}, scored by DW-NOMINATE dimension {dimension}."
    ends = ("left", "right") if dimension == 1 else ()
    return as_dataset(table, about, [voteview, *LEGISLATORS], ends=ends)


def paper_name(bioname: str) -> str:
    """First name, middle initial and surname: "McCONNELL, Addison Mitchell" gives "Addison M. Mcconnell"."""
    surname, given, _ = _split(bioname)
    return " ".join([*given[:1], *(f"{middle[0]}." for middle in given[1:2]), surname.capitalize()])


def common_name(bioname: str, article: str | float, chamber: str) -> str:
    """The title of the person's Wikipedia article, or else nickname or first name, and surname."""
    if isinstance(article, str):
        return re.sub(r"\s*\(.*\)$", "", article)
    surname, given, nickname = _split(bioname)
    surname = re.sub(r"[^\W\d_]+", _recase, surname)
    if chamber == "President" and surname in PRESIDENTS:
        return f"{PRESIDENTS[surname]} {surname}"
    return " ".join([*(nickname or given[:1]), surname])


def _split(bioname: str) -> tuple[str, list[str], list[str]]:
    """Surname, given names and nickname from Voteview's "CASEY, Robert (Bob), Jr."."""
    surname, _, rest = bioname.partition(",")
    words = re.sub(r"\(.*?\)|,", " ", rest).split()
    given = [word for word in words if word not in {"Jr.", "Jr", "Sr.", "Sr", "II", "III", "IV"}]
    return surname.strip(), given, re.findall(r"\((.+?)\)", rest)[:1]


def _recase(word: re.Match[str]) -> str:
    """Keep the first capital of each run: "McKINLEY" gives "McKinley"."""
    pairs = pairwise(f" {word[0]}")
    return "".join(letter.lower() if previous.isupper() else letter for previous, letter in pairs)
