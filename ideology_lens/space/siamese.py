"""The paper's recipes: fine-tune one encoder on pairs of texts."""

from collections.abc import Callable
from copy import deepcopy
from math import ceil

import numpy as np
import torch
from jaxtyping import Float, Int
from torch import Tensor

from ..core.progress import progress
from .encoder import Encoder, forward, windows

PairLoss = Callable[[Tensor, Tensor, Tensor], Tensor]
PAIRS_PER_STEP = 16


def cosine_loss(
    a: Float[Tensor, "pair d"], b: Float[Tensor, "pair d"], target: Float[Tensor, " pair"]
) -> Float[Tensor, ""]:
    """The squared gap between each pair's cosine similarity and its target."""
    return (torch.cosine_similarity(a, b) - target).square().mean()


def contrastive_loss(
    a: Float[Tensor, "pair d"], b: Float[Tensor, "pair d"], target: Float[Tensor, " pair"], *, margin: float
) -> Float[Tensor, ""]:
    """Pull pairs whose target is 1 together, and push the others `margin` apart (Hadsell et al., 2006)."""
    distance = torch.pairwise_distance(a, b)
    return torch.where(target == 1, distance, (margin - distance).relu()).square().mean() / 2


def sample_pairs(codes: Int[np.ndarray, " text"], rng: np.random.Generator) -> Int[np.ndarray, "text 2"]:
    """Give each text one partner other than itself, of its own label half the time, in linear memory."""
    by_label = np.argsort(codes, kind="stable")
    counts = np.bincount(codes)
    size, start = counts[codes[by_label]], (counts.cumsum() - counts)[codes[by_label]]
    alike = start + (np.arange(len(codes)) - start + rng.integers(1, size)) % size
    unlike = (start + rng.integers(size, len(codes))) % len(codes)
    partners = by_label[np.where(rng.random(len(codes)) < 0.5, alike, unlike)]
    return rng.permutation(np.column_stack([by_label, partners]))


def fine_tune(
    encoder: Encoder,
    texts: list[str],
    codes: Int[np.ndarray, " text"],
    targets: Float[np.ndarray, "label label"],
    *,
    loss: PairLoss,
    epochs: int,
    learning_rate: float,
    seed: int,
) -> Encoder:
    """A copy of `encoder` trained on fresh pairs each epoch. A long text gives a random window each time."""
    from transformers import get_linear_schedule_with_warmup

    tuned = deepcopy(encoder).train()
    rng = np.random.default_rng(seed)
    pieces = [windows(encoder, text) for text in texts]
    steps = ceil(len(texts) / PAIRS_PER_STEP)
    optimizer = torch.optim.AdamW(tuned.parameters(), lr=learning_rate)
    schedule = get_linear_schedule_with_warmup(optimizer, epochs * steps // 10, epochs * steps)
    with torch.random.fork_rng(), torch.enable_grad(), progress(epochs * steps, "Training", "step") as bar:
        torch.manual_seed(seed)
        for _ in range(epochs):
            for pairs in np.array_split(sample_pairs(codes, rng), steps):
                a, b = (
                    forward(tuned, [pieces[row][rng.integers(len(pieces[row]))] for row in side])
                    for side in pairs.T
                )
                loss(a, b, a.new_tensor(targets[codes[pairs[:, 0]], codes[pairs[:, 1]]])).backward()
                torch.nn.utils.clip_grad_norm_(tuned.parameters(), 1.0)
                optimizer.step()
                schedule.step()
                optimizer.zero_grad()
                bar.update()
    return tuned.eval()
