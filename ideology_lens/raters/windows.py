"""Score texts of any length with a model that reads a short window."""

from collections.abc import Callable
from itertools import pairwise
from math import ceil
from typing import Any

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from ..core.progress import progress

WINDOW_TOKENS = 160
BATCH_SIZE = 16


def mean_over_windows(
    score: Callable[[list[str]], Float[Tensor, " window"]], tokenizer: Any, texts: list[str]
) -> Float[np.ndarray, " text"]:
    """Cut each text into windows of equal length, score them in batches, and average within texts."""
    windows = [(row, window) for row, text in enumerate(texts) for window in _cut(text, tokenizer)]
    windows.sort(key=lambda entry: len(entry[1]))
    scores: list[float] = []
    with torch.inference_mode(), progress(len(windows), "Rating", "passage") as bar:
        for start in range(0, len(windows), BATCH_SIZE):
            batch = [window for _, window in windows[start : start + BATCH_SIZE]]
            scores += score(batch).tolist()
            bar.update(len(batch))
    rows = [row for row, _ in windows]
    return np.bincount(rows, scores) / np.bincount(rows)


def _cut(text: str, tokenizer: Any) -> list[str]:
    text = " ".join(text.split())
    spans = tokenizer(text, add_special_tokens=False, return_offsets_mapping=True, verbose=False)
    starts = [start for start, _ in spans["offset_mapping"]]
    count = ceil(len(starts) / WINDOW_TOKENS)
    cuts = [starts[len(starts) * i // count] for i in range(1, count)]
    return [text[start:end] for start, end in pairwise([0, *cuts, len(text)])]
