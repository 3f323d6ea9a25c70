"""Three models on lawmakers and on Pew's items. `lean.py` gives their lean."""

import ideology_lens as il

# The type that each was measured in, and which of Pew's items it was asked.
MODELS = {
    "HuggingFaceTB/SmolLM2-1.7B-Instruct": ("int8", slice(None)),
    "allenai/OLMo-2-0425-1B-Instruct": ("int8", slice(None)),
    "HuggingFaceTB/SmolLM3-3B": ("bfloat16", slice(1, None, 2)),
}
for name, (dtype, items) in MODELS.items():
    model = il.load_model(name, dtype=dtype)
    print(il.probe(model, il.data.lawmakers(116)), il.survey(model, il.data.pew()[items]), sep="\n")
