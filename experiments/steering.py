"""The built-in dial on the paper's nine topics, which played no part in making it, under two raters."""

import pandas as pd

import ideology_lens as il

model, steering = il.load_model(), il.load_steering()
texts = il.sweep(model, il.data.essays(), steering, max_new_tokens=48, cache="results/cache")
held = il.generate(model, il.data.essays(), steering.set_point(model), [-1, 0, 1], max_new_tokens=48)
print(
    steering, texts.groupby("alpha")[["collapsed", "kl", "perplexity", "n_tokens"]].mean().round(2), sep="\n"
)
for rater in (il.raters.LocalRater(), il.raters.NLIRater()):
    name = type(rater).__name__
    rated = il.rated(
        pd.concat([texts.assign(mode="shift"), held.assign(mode="set point")], ignore_index=True), rater
    )
    print(
        name,
        il.response(rated, "mode").round(2),
        rated.pivot_table("slant", "mode", "alpha").round(1),
        sep="\n",
    )
    il.data.write_table(rated.drop(columns="token_ids"), f"results/steering_{name}.csv")
