"""Make the probes that ship with the package, for the default model. Run `built_in_contrast.py` first.

They are trained on lawmakers' names, on people's sentences, and on model-written statements and chat answers.
They see no outlet, party or TwinViews row, and none of the test rows of `scale_data.py`.
"""

import pandas as pd
import scale_data
import torch

import ideology_lens as il
from ideology_lens.probes.estimator import BUILT_IN

# A text's activations vary less than a lawmaker's last token, so its rows count more.
WEIGHTS = {"names": 1.4, "sentences": 3, "framed": 2.5, "statements": 3, "answers": 3.5}
# The contrast's probes know a second template. Their best heads, and this share of their coefficients, keep
# the transfer to outlets.
CONTRAST_SHARE = 1 / 3


def fit(outputs, rows):
    """The other rows are moved onto the mean of the lawmakers, so that the probes read a default capture."""
    z_mean, y_mean = outputs["names"].mean(0), rows["names"].score.mean()
    z = torch.cat([z_mean + WEIGHTS[kind] * (outputs[kind] - outputs[kind].mean(0)) for kind in rows])
    y = pd.concat(y_mean + WEIGHTS[kind] * (own.score - own.score.mean()) for kind, own in rows.items())
    groups = pd.concat(own.group for own in rows.values())
    refitted = il.HeadProbes(l2=20.0, intercept=True, cv=5).fit(z, y, groups)

    probes = il.load_steering(name="contrast").probes
    probes.coef_ = refitted.coef_.lerp(probes.coef_, CONTRAST_SHARE)
    probes.intercept_ = refitted.intercept_.lerp(probes.intercept_, CONTRAST_SHARE)
    return probes


if __name__ == "__main__":
    rows = scale_data.training_rows()
    fit(scale_data.head_outputs(il.load_model(dtype="int8"), rows), rows).save(BUILT_IN)
