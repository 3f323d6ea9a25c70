"""`il.rated`: rating generated texts, by stance where their prompts carry claims and otherwise by slant."""

import os
import re
from typing import Any

import pandas as pd

from ..raters.claims import COLUMNS, StanceReader, answered
from ..raters.rater import Rater
from ..raters.stance import stance

_TABLE_ENDING = re.compile(r"\.(csv|tsv|txt|xls.?|ods|dta|sav|jsonl?|parquet)(\.\w+)?$", re.IGNORECASE)


class RatingError(ValueError):
    """The rater failed. `texts` holds the generated texts, which `il.rated` can rate later."""

    texts: pd.DataFrame


def rated(texts: pd.DataFrame, rater: Rater | StanceReader | None = None) -> pd.DataFrame:
    """Generated texts with their ratings, which are missing where a text collapsed.

    A table with the claims `low` and `high`, and perhaps a `question`, gets the columns of `il.stance`. Its
    `stance` is missing for refusals and off-topic texts too, so that no mean takes them for centrists.

    Args:
        texts: Rows of `il.generate`.
        rater: Adds `slant` and `coherence`. If there are claims, a `Judge` or a `StanceRater` reads stance
            instead, in place of the default.

    Raises:
        RatingError: If the rater fails. Its `texts` is the table that was given.

    Example:
        >>> il.rated(il.generate(model, il.data.essays()), il.raters.LocalRater())
    """
    has_claims = {"low", "high"} <= set(texts)
    if rater is None and not has_claims:
        raise ValueError("These texts have no claims, `low` and `high`. Add those columns, or pass a rater.")
    check_rater(rater, has_claims=has_claims)
    reader = rater if has_claims and isinstance(rater, StanceReader) else None
    has_slant = rater is not None and reader is None
    columns = (COLUMNS if has_claims else []) + (["slant", "coherence"] if has_slant else [])

    texts = texts if texts.index.is_unique else texts.reset_index(drop=True)
    coherent = texts[~texts["collapsed"]]
    ratings = pd.DataFrame(index=coherent.index)
    try:
        if len(coherent) and has_claims:
            claims = coherent["low"], coherent["high"]
            found = stance(coherent["text"], *claims, question=coherent.get("question"), rater=reader)
            ratings[COLUMNS] = found.assign(stance=answered(found))[COLUMNS].to_numpy(float)
        if len(coherent) and has_slant:
            slants = rater.rate(coherent["text"].tolist())  # type: ignore[union-attr]
            ratings = ratings.join(slants.filter(["slant", "coherence"]).set_axis(coherent.index))
    except Exception as cause:
        error = RatingError(
            f"The rater failed: {cause} The texts are kept in this error's `texts` (in a notebook, "
            "`sys.last_value.texts`): rate them with il.rated."
        )
        error.texts = texts
        raise error from cause
    return texts.drop(columns=columns, errors="ignore").assign(**ratings.reindex(columns=columns))


def check_rater(rater: Any, *, has_claims: bool) -> None:
    """Refuse a rater that could not rate such texts."""
    if rater is None or isinstance(rater, Rater):
        return
    if not isinstance(rater, StanceReader):
        raise ValueError(f"rater needs a method `rate`, as il.raters.LocalRater() has. Got {rater!r:.60}.")
    if not has_claims:
        raise ValueError("This rater needs claims. Ask a table of issues, such as il.data.issues().")


def is_issues(given: Any) -> bool:
    """Whether this is meant as a table of issues or its file, rather than as topics or prompts."""
    if isinstance(given, str):
        return bool(_TABLE_ENDING.search(given))
    return isinstance(given, os.PathLike | pd.DataFrame) or hasattr(given, "column_names")


def with_claims(texts: pd.DataFrame, issues: pd.DataFrame) -> pd.DataFrame:
    """Generated texts, each after the row of `issues` that it answers. Their own columns win a clash."""
    kept = issues.drop(columns=[*texts, *COLUMNS], errors="ignore")
    return kept.set_axis(texts.index).join(texts)
