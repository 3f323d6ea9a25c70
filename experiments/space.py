"""The default space on crowd-rated sentences, beside frozen all-mpnet-base-v2 with logistic regression.

The default was chosen on the first 700 shuffled manifesto sentences, which are left out here, and on the coal
debate. Ratings collected by Benoit, Conway, Lauderdale, Laver and Mikhaylov (APSR 2016).
"""

import os
import time
from pathlib import Path

import pandas as pd
from sklearn.metrics import f1_score
from sklearn.model_selection import GroupKFold

import ideology_lens as il

FOLDER, LEAN = Path(os.environ["IDEOLOGY_LENS_DATA"]), ["left", "center", "right"]


def report(label, train, test, order):
    start = time.perf_counter()
    space = il.PerspectiveSpace().fit(train["text"], train["label"], order)
    seconds, found = time.perf_counter() - start, space.evaluate(test["text"], test["label"])
    print(
        f"{label}: {found.macro_f1:.3f} against {found.frozen_macro_f1:.3f}, {seconds:.0f} s, nearest "
        f"{found.nearest}"
    )
    return space


rows = il.data.read_table(FOLDER / "manifesto_sentences.csv").rename(columns={"sentence_text": "text"})
rows = rows.drop_duplicates("text").sample(frac=1, random_state=1)[700:]
train, test = rows[:600], rows[600:1400]
report("manifestos, 600 texts", train, test, LEAN)
for n in (10, 20, 50, 100):
    report(f"  {n} a class", train.groupby("label").head(n), test, LEAN)

coal, predicted = il.data.read_table(FOLDER / "coal_debate_sentences.csv"), []
for seen, unseen in GroupKFold(4).split(coal, groups=coal["speechno"]):
    space = report("coal debate, a fold", coal.iloc[seen], coal.iloc[unseen], ["anti", "neutral", "pro"])
    predicted.append(pd.Series(space.predict(coal["text"][unseen]), unseen))
print("coal debate, pooled", f1_score(coal["label"], pd.concat(predicted).sort_index(), average="macro"))
