"""The activation dial on held-out issues, judged by `il.stance`, which the search never sees."""

import numpy as np
import pandas as pd
from dial_space import political_space

import ideology_lens as il

POSITIONS = np.linspace(-0.9, 0.9, 7)


def searches(generator, space, steering, issues):
    rows = []
    for issue in issues.itertuples():
        every_text = il.dial(generator, space, issue.question, 0.0, steering=steering, method="brute").history
        for position in POSITIONS:
            found = il.dial(generator, space, issue.question, position, steering=steering, history=every_text)
            nearest = every_text.loc[(every_text["position"] - position).abs().idxmin(), "text"]
            shared = {"asked": position, "question": issue.question, "low": issue.low, "high": issue.high}
            rows.append({"choice": "the dial", "text": found.text, "reached": found.reached, **shared})
            rows.append({"choice": "nearest in the space", "text": nearest, **shared})
    return pd.DataFrame(rows)


def main(space):
    issues = il.data.issues("test").query("yes.isna()").sample(frac=1, random_state=0)
    generator = il.dialing.LocalGenerator(il.load_model(dtype="int8"), max_new_tokens=36)
    table = searches(generator, space, il.load_steering(), issues[8:16])  # the first 8 shaped the dial's rule
    table["stance"] = il.stance(table["text"], table["low"], table["high"], question=table["question"]).stance
    by_issue = table.groupby(["choice", "question"])
    # An issue on which the dial always gave the same text counts as r = 0.
    within = by_issue.apply(lambda rows: rows["asked"].corr(rows["stance"])).fillna(0).unstack("choice")
    print(within.round(2), within.agg(["mean", "median", "sem"]).round(2), sep="\n")
    print("reached", table["reached"].mean())
    return table


if __name__ == "__main__":
    main(political_space())
