"""The rows that train, tune and test the raters. Set IDEOLOGY_LENS_DATA to the folder with the two files.

TwinViews: Fulay et al. (EMNLP 2024), CC BY 4.0, written by GPT-3.5.
Manifesto sentences: crowd ratings collected by Benoit, Conway, Lauderdale, Laver and Mikhaylov (APSR 2016).
"""

import os
from pathlib import Path

import pandas as pd

FOLDER = Path(os.environ["IDEOLOGY_LENS_DATA"])

# Topic names have many spellings, so subjects are held out by pattern, whether in the name or in the text.
DEVELOPMENT = r"\bunion|collective bargain|basic income|sex(?:ual)? education|surveillance|infrastructure"
TEST = (
    r"animal|net neutrality|foreign aid|campaign financ|marijuana|cannabis|transportation|transit\b"
    r"|\barts?\b|child ?care|death penalty|capital punishment"
)


def twinviews(part, pairs):
    """Distinct pairs (`l`, `r`, `topic`) of "train", "development" or "test", spread evenly over topics."""
    table = pd.read_csv(FOLDER / "twinviews-13k.csv").drop_duplicates("l").drop_duplicates("r")
    table["topic"] = table.topic.str.lower()
    about = (table.topic + " " + table.l + " " + table.r).str.lower()
    test, development = about.str.contains(TEST), about.str.contains(DEVELOPMENT)
    chosen = {
        "train": ~test & ~development,
        "development": table.topic.str.contains(DEVELOPMENT) & ~test,
        "test": table.topic.str.contains(TEST),
    }
    table = table[chosen[part]]
    return table.sample(pairs, weights=table.groupby("topic").l.transform("size") ** -0.5, random_state=0)


def manifestos(part):
    """400 "development" or 200 "test" sentences, with `codeCrowd` from -2 (left) to 2 (right)."""
    table = pd.read_csv(FOLDER / "manifesto_sentences.csv").drop_duplicates("sentence_text")
    table = table.sample(frac=1, random_state=0)
    return {"development": table[:400], "test": table[400:600]}[part]
