"""Are the heads that predict a lawmaker's ideology the ones that the default model uses to name the party?"""

import ideology_lens as il
from ideology_lens.studies import ablation

model, data = il.load_model(), il.data.lawmakers(116)
probes = il.probe(model, data, cache="results/cache").probes
rows = data.to_pandas().query("party != 'Independent'").groupby("party").sample(32, random_state=0)
# Heads are found on one half, and ablated together on the other.
finding, testing = rows[::2], rows[1::2]
options = {"mode": "mean", "reference": rows["prompt"], "positions": -1}

metric = ablation.logit_difference(scores=finding["score"])
estimate = ablation.attribute(model, finding["prompt"], metric, check=20, **options)
print(estimate, estimate.table[:20].round(3), estimate.table[:20][["effect", "exact"]].corr(), sep="\n")
print("probes' best:", probes.top_heads(10), ablation.against_probes(estimate, probes).figures())

metric = ablation.logit_difference(scores=testing["score"])
for name, heads in {"by probe": probes.top_heads(32), "by effect": estimate.top_heads(32)}.items():
    print(
        name, ablation.top_k(model, testing["prompt"], metric, heads, sizes=[1, 8, 32], **options), sep="\n"
    )
