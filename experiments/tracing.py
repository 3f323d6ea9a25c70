"""How well the built-in contrast's trace scores tell left from right in 240 TwinViews statements."""

from sklearn.metrics import roc_auc_score

import ideology_lens as il

rows = il.data.twinviews().to_pandas().groupby("score").sample(120, random_state=0)
probes = il.load_steering(name="contrast").probes
traces = il.trace(il.load_model(), probes, rows["text"], cache="results/cache")
rows["mean"] = [trace.mean for trace in traces]
print("AUC", roc_auc_score(rows["score"], rows["mean"]), "neutral", traces[0].neutral)
print(
    rows.groupby("score")["mean"].mean(), "on the true side of 0:", (rows["mean"] * rows["score"] > 0).mean()
)
il.Traces(traces[:3] + traces[-3:]).to_html("results/trace.html")
