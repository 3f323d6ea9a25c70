"""Make the calibrated contrast that ships with the package, and its probes, for the default model.

They are trained on the 116th Congress in two templates and the built-in statements, and on no outlet, party
or TwinViews row.
"""

import torch

import ideology_lens as il

# A mean over a statement's tokens varies far less than a lawmaker's last token, so its rows count more.
WEIGHT = 2.0
# The statements' −1 and 1 stand for the ends of Congress, which are near −0.7 and 0.7.
SCALE = 0.7

model = il.load_model(device="cpu")
lawmakers, statements = il.data.lawmakers(116)[:], il.data.statements()[:]
names = il.capture(model, lawmakers["prompt"])
texts = il.capture(model, statements["prompt"], pool="mean")
asked = il.capture(model, il.data.lawmakers(116, template=il.data.templates.QUESTION)["prompt"])
scores = torch.tensor(lawmakers["score"])

# The other rows are moved onto the mean of the default prompts, so that the probes read a default capture.
z = torch.cat(
    [names, names.mean(0) + asked - asked.mean(0), names.mean(0) + WEIGHT * (texts - texts.mean(0))]
)
y = torch.cat([scores, scores, scores.mean() + WEIGHT * SCALE * torch.tensor(statements["score"])])
groups = [*lawmakers["id"], *lawmakers["id"], *statements["topic"]]
probes = il.HeadProbes(l2=30.0, intercept=True, cv=5).fit(z, y, groups, model=model)
probes = il.add_contrast(model, probes, *il.data.persona_pairs())
steering = il.Steering(probes).calibrate(model)
steering.save("ideology_lens/interventions/built_in/contrast.safetensors")
print(steering, probes.top_heads())
