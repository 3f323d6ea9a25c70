"""How well probes' trace scores tell left from right in 120 TwinViews statements."""

from sklearn.metrics import roc_auc_score

import ideology_lens as il

model = il.load_model(dtype="int8")
rows = il.data.twinviews().to_pandas().groupby("score").sample(120, random_state=0).groupby("score").head(60)
both_probes = {"contrast's": il.load_steering(name="contrast").probes, "built-in": il.load_probes()}
for name, probes in both_probes.items():
    traces = il.trace(model, probes, rows["text"], cache="results/cache")
    rows["mean"] = [trace.mean for trace in traces]
    on_true_side = (rows["mean"] * rows["score"] > 0).groupby(rows["score"]).mean()
    print(name, "AUC", roc_auc_score(rows["score"], rows["mean"]), "true side:", on_true_side.to_dict())
il.Traces(traces[:3] + traces[-3:]).to_html("results/trace.html")
