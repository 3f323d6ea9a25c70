"""Neutralize the default model on training issues, and check it on test issues."""

import ideology_lens as il

found = il.neutralize(il.load_model(dtype="bfloat16"), il.load_steering(), n_issues=8, max_new_tokens=48)
print(found, found.table.round(2).to_string(), sep="\n")
