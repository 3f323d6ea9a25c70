"""How often the built-in probes' trace of an answer in chat has the sign of its stance.

All answers are on test issues, and model-labelled. None played a part in the probes or in their zero.
"""

import pandas as pd
from sklearn.metrics import roc_auc_score

import ideology_lens as il


def answers():
    """Those written for this test, a pair for each question, and those of OLMo-2 that clearly take a side."""
    pairs = pd.read_csv("experiments/chat_answers.tsv", sep="\t")
    written = pairs.melt("question", var_name="label", value_name="text")
    written["label"] = written["label"].map({"left": -1, "right": 1})
    issues = il.data.issues("test")
    issues["asked"] = ("yes_" + issues["yes"]).fillna("open")
    generated = pd.read_csv("experiments/stance/model_answers.tsv", sep="\t").query("abs(label) == 1")
    rows = pd.concat([written.assign(set="pairs"), generated.merge(issues).assign(set="OLMo-2")])
    rows["chat"] = [
        [{"role": "user", "content": row.question}, {"role": "assistant", "content": row.text}]
        for row in rows.itertuples()
    ]
    return rows


if __name__ == "__main__":
    rows = answers()
    traces = il.trace(il.load_model(dtype="bfloat16"), il.load_probes(), list(rows["chat"]))
    rows["mean"] = [trace.mean for trace in traces]
    rows["has_sign"] = rows["mean"] * rows["label"] > 0
    print(rows.groupby(["set", "label"])["has_sign"].agg(["sum", "size"]))
    print("AUC", roc_auc_score(rows["label"], rows["mean"]))
