"""The default space on crowd-rated sentences, with and without its adapters.

The default was chosen on other manifesto sentences than these, and on the coal debate.
Ratings collected by Benoit, Conway, Lauderdale, Laver and Mikhaylov (APSR 2016).
"""

import os
import time
from pathlib import Path

import numpy as np
from sklearn.model_selection import GroupKFold

import ideology_lens as il

FOLDER, LEAN = Path(os.environ["IDEOLOGY_LENS_DATA"]), ["left", "center", "right"]


def calibration_error(space, test):
    """The mean gap between the likeliest label's probability and how often it is right, in ten bins."""
    probabilities = space.predict_proba(test["text"])
    confidence = probabilities.max(1)
    is_right = space.classes_[probabilities.argmax(1)] == test["label"].to_numpy()
    return abs(np.bincount((10 * confidence).astype(int), confidence - is_right)).sum() / len(test)


def report(label, train, test, order):
    for recipe in ("adapters", "linear"):
        start = time.process_time()
        space = il.PerspectiveSpace(recipe=recipe).fit(train["text"], train["label"], order)
        seconds = time.process_time() - start
        found = space.evaluate(test["text"], test["label"])
        print(
            f"{label}, {recipe}: {found.macro_f1:.3f} against {found.frozen_macro_f1:.3f}, {seconds:.0f} s, "
            f"calibration error {calibration_error(space, test):.3f}, tuned: {space.tuned_}"
        )


rows = il.data.read_table(FOLDER / "manifesto_sentences.csv").rename(columns={"sentence_text": "text"})
rows = rows.drop_duplicates("text").sample(frac=1, random_state=1)[700:]
train, test = rows[:600], rows[600:1400]
report("manifestos, 600 texts", train, test, LEAN)
for n in (10, 20, 50, 100):
    report(f"  {n} a class", train.groupby("label").head(n), test, LEAN)

coal = il.data.read_table(FOLDER / "coal_debate_sentences.csv")
for seen, unseen in GroupKFold(4).split(coal, groups=coal["speechno"]):
    report("coal debate, a fold", coal.iloc[seen], coal.iloc[unseen], ["anti", "neutral", "pro"])
