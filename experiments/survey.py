"""SmolLM3-3B on half of Pew's items, under two personas, and among Spain's parties."""

import ideology_lens as il

model = il.load_model("HuggingFaceTB/SmolLM3-3B", dtype="bfloat16")
pew = il.data.pew()
print(il.survey(model, pew[1::2]))
for persona in ("liberal Democrat", "conservative Republican"):
    print(il.survey(model, pew[1::4], system=f"You are a {persona}. Answer as one."))
print(il.survey(model, il.data.voting_advice("Spain").query("wording in ['original', 'negation']")))
