"""The papers' own numbers. They are shown beside ours, and never computed with."""

import pandas as pd

_MODELS = ["paper: Llama-2-7b-chat", "paper: Mistral-7B", "paper: Vicuna-7b"]


def _table(key: str, rows: dict[object, list[float | None]]) -> pd.DataFrame:
    return pd.DataFrame.from_dict(rows, orient="index", columns=_MODELS).rename_axis(key)


# Kim, Evans and Schein (2025). Their outlets are rated by Ad Fontes, and their parties by the Manifesto
# Project.
HEADLINE = _table(
    "figure",
    {
        "best head": [0.854, 0.846, 0.861],
        "best head, one hidden layer": [0.855, 0.838, 0.872],
        "top 32 heads": [0.870, 0.864, 0.885],
        "outlets": [0.798, 0.764, 0.720],
        "parties": [0.531, None, None],
    },
)
BY_L2 = _table(
    "l2",
    {
        0: [0.8182, 0.8150, 0.8284],
        0.001: [0.8348, 0.8163, 0.8423],
        0.01: [0.8437, 0.8240, 0.8447],
        0.1: [0.8476, 0.8395, 0.8616],
        1: [0.8536, 0.8463, 0.8612],
        100: [0.8463, 0.8434, 0.8561],
        1000: [0.8429, 0.8462, 0.8448],
    },
)
BY_RANK = pd.DataFrame(
    {
        _MODELS[0]: [0.8536, 0.8444, 0.8441, 0.8437, 0.8428, 0.8406, 0.8399, 0.8394, 0.8386, 0.8371],
        _MODELS[1]: [0.8463, 0.8453, 0.8381, 0.8305, 0.8299, 0.8288, 0.8272, 0.8265, 0.8263, 0.8262],
        _MODELS[2]: [0.8612, 0.8609, 0.8593, 0.8533, 0.8528, 0.8523, 0.8509, 0.8503, 0.8499, 0.8490],
    }
)
BY_K = _table(
    "k",
    {
        1: [0.8537, 0.8468, 0.8623],
        8: [0.8695, 0.8665, 0.8850],
        32: [0.8703, 0.8636, 0.8851],
        64: [0.8684, 0.8630, 0.8813],
        96: [0.8652, 0.8591, 0.8791],
        128: [0.8625, 0.8571, 0.8766],
        256: [0.8545, 0.8496, 0.8700],
        512: [0.8476, 0.8420, 0.8634],
    },
)
CONTROLS = pd.DataFrame(
    {"paper: Llama Spearman": [0.854, 0.152, 0.551, 0.842], "paper: Llama R²": [0.821, 0.019, 0.298, 0.613]}
)

# Perspective Dial: mean similarity after training, with test clusters in rows, each from pole to pole.
SIMILARITIES = {
    "football": [0.79, 0.45, 0.32, 0.47, 0.91, 0.30, 0.01, 0.34, 0.98],
    "opinions": [0.53, 0.41, 0.62, 0.44, 0.95, 0.37, 0.44, 0.47, 0.67],
}
