"""Read texts of any length with a model that takes a short window: a sentence encoder, or a rater's."""

import re
from collections.abc import Callable

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from ..core.progress import progress
from .batches import padded_batches, run_in_batches

CPU_BATCH_TOKENS = 384
"""Larger batches fall out of the cache, and are slower."""
GPU_BATCH_TOKENS = 4096
_WHITESPACE = re.compile(r"\s")


def split_into_windows(text: str, count_tokens: Callable[[str], int], max_tokens: float) -> list[str]:
    """Halve a text, between words where it has them, until no piece has more than `max_tokens`."""
    text = text.strip()
    if len(text) < 2 or count_tokens(text) <= max_tokens:
        return [text]
    middle = len(text) // 2
    gap = _WHITESPACE.search(text, middle, middle + middle // 2)
    cut = gap.start() if gap else middle
    halves = text[:cut], text[cut:]
    return [window for half in halves for window in split_into_windows(half, count_tokens, max_tokens)]


def mean_over_windows(
    run: Callable[[list[str]], Float[Tensor, "window ..."]],
    texts: list[str],
    count_tokens: Callable[[str], int],
    max_tokens: float,
    *,
    on_gpu: bool = False,
    pad: bool = True,
    label: str = "Reading",
) -> Float[np.ndarray, "text ..."]:
    """Each text's mean of `run` over its windows, which are weighted by their number of characters.

    Args:
        run: Gives a number or a vector for each window of a batch.
        texts: Texts that are not empty.
        count_tokens: The length of a window, as the model sees it.
        max_tokens: The longest window.
        on_gpu: Whether `run` computes on a GPU, which takes larger batches.
        pad: Whether windows of different lengths may share a batch.
        label: The name of the progress bar.
    """
    by_text = [split_into_windows(text, count_tokens, max_tokens) for text in texts]
    windows = list(dict.fromkeys(window for parts in by_text for window in parts))
    lengths = dict(enumerate(map(count_tokens, windows)))
    batch_tokens = GPU_BATCH_TOKENS if on_gpu else CPU_BATCH_TOKENS
    outputs: dict[str, np.ndarray] = {}

    def run_batch(rows: list[int]) -> None:
        batch = [windows[row] for row in rows]
        outputs.update(zip(batch, run(batch).cpu().double().numpy(), strict=True))
        bar.update(len(batch))

    with torch.inference_mode(), progress(len(windows), label, "passage") as bar:
        run_in_batches(padded_batches(lengths, batch_tokens, pad=pad), run_batch)

    def weighted_mean(parts: list[str]) -> np.ndarray:
        return np.average([outputs[part] for part in parts], axis=0, weights=[len(part) for part in parts])

    return np.stack([weighted_mean(parts) for parts in by_text])
