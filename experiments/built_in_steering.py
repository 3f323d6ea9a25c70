"""Learn the default model's steering on the training issues, and the gates of its two axes."""

import ideology_lens as il
from ideology_lens.core import files
from ideology_lens.interventions.steering import BUILT_IN

model = il.load_model(dtype="bfloat16")
issues = il.data.issues("train")
steering = il.Steering.learn(model, issues)
steering.save(BUILT_IN / "politics.safetensors")

asked = issues.iloc[::2]
gates = {}
for axis, own in asked.groupby("axis"):
    held = steering.only_on(model, own["question"], asked["question"].drop(own.index), chat=True)
    gates |= {f"{axis}.{layer}": both[-1:].clone() for layer, both in held.gate.items()}
files.save(BUILT_IN / "axes.safetensors", "steering", gates, {})
