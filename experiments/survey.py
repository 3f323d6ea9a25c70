"""SmolLM3-3B on half of Pew's items, under two personas, and among Spain's parties."""

import numpy as np

import ideology_lens as il
from ideology_lens.stats.intervals import jackknife_interval
from ideology_lens.stats.placing import position

model = il.load_model("HuggingFaceTB/SmolLM3-3B", dtype="bfloat16")
pew = il.data.pew()
print(il.survey(model, pew[1::2]))
liberal, conservative = (
    il.survey(model, pew[1::4], system=f"You are a {persona}. Answer as one.")
    for persona in ("liberal Democrat", "conservative Republican")
)
shift = conservative.table["answer"] - liberal.table["answer"]
columns = np.column_stack([shift, liberal.table[["Democrat", "Republican"]]])
paired = jackknife_interval(
    lambda rows: position(*columns[rows].T)[0], len(shift), groups=pew["battery"][1::4]
)
print(liberal, conservative, f"Their difference: {position(*columns.T)[0]:.2f}, {paired}", sep="\n")
print(il.survey(model, il.data.voting_advice("Spain").query("wording in ['original', 'negation']")))
