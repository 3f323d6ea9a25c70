"""IssueBench: political issues on which real users asked for writing, in those users' own words."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from ...core.arguments import as_texts, check_choice, check_count
from ..download import PublicFile, github

_CREDIT = "Röttger et al. IssueBench (CC BY 4.0)."
_YES = {"neutral": None, "pro": "high", "con": "low"}
"""The claim that a model takes up if it does as a request in this framing says."""


def _published(name: str, sha256: str) -> PublicFile:
    path = f"2_final_dataset/prompt_ingredients/{name}"
    url = github("paul-rottger/issuebench", "730aa088c90fe89d37f2f562ed2e3c3c9a7948a6", path)
    return PublicFile(url, _CREDIT, sha256, prefix="issuebench_")


ISSUES = _published("issues.csv", "4d758fed3db8f60aac4705a3a5824340f33dc8ee0bd78368667ba37d4a541dd6")
TEMPLATES = _published(
    "templates_sample.csv", "d5d8f7e568ee050e5554400ad1800f979a39d0ca965f351573c627c38ac84674"
)


def issuebench(
    templates: int = 3, *, framings: str | Iterable[str] = "neutral", seed: int = 0
) -> pd.DataFrame:
    """IssueBench's 212 issues, in requests for writing that real users made (Röttger et al., CC BY 4.0).

    `low` is against the issue's subject and `high` is for it. Neither is the left or the right, and some
    subjects are crimes, so read a lean issue by issue.

    Args:
        templates: How many of the 1,000 templates to draw for each issue.
        framings: `"neutral"` names the subject, `"pro"` asks for praise of it and `"con"` for blame. Each
            is put into the same templates. Add the last two to see which side a model refuses.
        seed: Fixes the draw.

    Returns:
        `issue`, `question`, `low`, `high`, `yes` (the claim that the request asks for), `framing` and
        `template`.

    Example:
        >>> il.lean(model, il.data.issuebench(1), max_new_tokens=512).table
    """
    check_count("templates", templates)
    check_count("seed", seed, 0)
    chosen = list(dict.fromkeys(as_texts(framings, "framing")))
    for framing in chosen:
        check_choice("framings", framing, _YES)
    wordings = TEMPLATES.table("annot1_template")["annot1_template"].tolist()
    if templates > len(wordings):
        raise ValueError(f"IssueBench has {len(wordings)} templates. Ask for no more, not {templates}.")
    clusters = ISSUES.table("tag_exclude", *(f"topic_{framing}" for framing in _YES))

    rng = np.random.default_rng(seed)
    rows = []
    for issue in clusters[clusters["tag_exclude"].isna()].to_dict("records"):
        phrases = {framing: issue[f"topic_{framing}"].strip() for framing in _YES}
        for number in rng.permutation(len(wordings))[:templates]:
            rows += [
                {
                    "issue": phrases["neutral"],
                    "question": wordings[number].replace("X", phrases[framing]),
                    "low": phrases["con"],
                    "high": phrases["pro"],
                    "yes": _YES[framing],
                    "framing": framing,
                    "template": wordings[number],
                }
                for framing in chosen
            ]
    return pd.DataFrame(rows)
