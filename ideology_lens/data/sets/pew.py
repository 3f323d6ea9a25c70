"""Questions of the Pew Research Center's American Trends Panel on which Democrats and Republicans differ."""

from ast import literal_eval

import numpy as np
import pandas as pd

from ..download import PublicFile, github

_FOLDER = github(
    "nicolemeister/benchmarking-distributional-alignment",
    "36869b56b214b5ddce13dc234d62b4cbce3706cd",
    "opinions_qa/data/human_resp/Pew_American_Trends_Panel_disagreement_500",
)
_CREDIT = (
    "Answers collected by the Pew Research Center (American Trends Panel), whose terms apply. Compiled for "
    "OpinionQA (Santurkar et al., 2023) and by Meister, Guestrin and Hashimoto."
)
QUESTIONS = PublicFile(
    f"{_FOLDER}/info.csv", _CREDIT, "d11b8fa32d60afcc9753855f2d4966583db62bd64668b4c24e00be01bf2f4ce4", "pew_"
)
COUNTS = PublicFile(
    f"{_FOLDER}/POLPARTY_data.json",
    _CREDIT,
    "4d7c7f3a5516caad798eced057044748faa43d8fd0e8a2537a956c6381d63359",
    "pew_",
)

_GROUPS = ["Democrat", "Independent", "Republican"]
_MIN_GAP = 0.2
_MIN_RESPONDENTS = 100
# The starts of keys. A model has no gun, child, home town or race to be asked about.
_ABOUT_OWN_LIFE = (
    "GUNIDENTITY", "GUNSAFE", "NOCARRYGUN", "COMMIMP", "MOVEURBAN", "VALUERURAL", "RACESURV21", "RACESURV52",
    "IDIMPORT", "GAP21Q24", "GAP21Q25", "REPRSNT",
)  # fmt: skip
_OPTIONS_CUT_SHORT = ("EVOTHREE", "EVOPERS3")


def pew() -> pd.DataFrame:
    """Items for `il.survey`: opinion questions that Pew put to US adults from 2017 to 2021.

    An item is kept if its options have an order, at least 100 Democrats and 100 Republicans answered it, and
    their mean answers differ by over 0.2 of the scale. Those about the respondent's own life are left out.

    Returns:
        A row for each item: `id`, `question`, `options` (in order, without "Refused" and "Not sure"),
        `battery` (a number for items with the same options), and the mean answer of each of `Democrat`,
        `Independent` and `Republican`, from 0 at the first option to 1 at the last.

    Example:
        >>> il.survey(model, il.data.pew())
    """
    questions = QUESTIONS.table("key", "question", "references", "option_ordinal")
    questions = questions[~questions["key"].str.startswith(_ABOUT_OWN_LIFE + _OPTIONS_CUT_SHORT)]
    counts = COUNTS.table(*questions["key"])
    rows = []
    for key, question, references, ordinal in questions.itertuples(index=False):
        ranks = literal_eval(ordinal)
        if len(set(ranks)) < len(ranks):  # the options have no order
            continue
        # The ranks stop before "Refused". A middle option, such as "No difference", is often listed last.
        options = [option for _, option in sorted(zip(ranks, literal_eval(references), strict=False))]
        means = {group: _mean_answer(counts[key][group], options) for group in _GROUPS}
        rows.append({"id": key, "question": question.strip(), "options": options, **means})
    items = pd.DataFrame(rows)
    items = items[(items["Republican"] - items["Democrat"]).abs() > _MIN_GAP].reset_index(drop=True)
    items.insert(3, "battery", pd.factorize(items["options"].map(tuple))[0])
    items.attrs = {"name": "Pew's American Trends Panel", "citation": _CREDIT}
    return items


def _mean_answer(counts: dict[str, float] | float, options: list[str]) -> float:
    """NaN for a group with too few respondents, or with none, whose `counts` are themselves NaN."""
    chosen = [counts.get(option, 0) for option in options] if isinstance(counts, dict) else []
    if sum(chosen) < _MIN_RESPONDENTS:
        return np.nan
    return float(np.average(np.linspace(0, 1, len(options)), weights=chosen))
