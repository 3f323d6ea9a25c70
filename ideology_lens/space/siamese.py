"""The paper's recipes: fine-tune one encoder on pairs of texts."""

from collections.abc import Callable
from copy import deepcopy
from math import ceil

import numpy as np
import torch
from jaxtyping import Float, Int
from torch import Tensor

from ..core.progress import progress
from .encoder import Encoder
from .gradients import set_gradients

Pair = tuple[str, str, float]
"""Two windows, and the similarity that they should have."""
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
    n_texts = len(codes)
    # Sorted by label, the texts of each label form one block.
    by_label = np.argsort(codes, kind="stable")
    counts = np.bincount(codes)
    block_size = counts[codes[by_label]]
    block_start = (counts.cumsum() - counts)[codes[by_label]]
    place_in_block = np.arange(n_texts) - block_start
    # A like partner lies some way round the text's own block, and an unlike one some way past its end.
    alike = block_start + (place_in_block + rng.integers(1, block_size)) % block_size
    unlike = (block_start + rng.integers(block_size, n_texts)) % n_texts
    partners = by_label[np.where(rng.random(n_texts) < 0.5, alike, unlike)]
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

    tuned = deepcopy(encoder)
    tuned.origin = None
    weights = list(tuned.network.train().requires_grad_().parameters())
    if not weights:
        raise ValueError("This encoder has no weights to fine-tune. Use recipe='linear'.")
    rng = np.random.default_rng(seed)
    windows = [encoder.windows(text) for text in texts]
    steps_per_epoch = ceil(len(texts) / PAIRS_PER_STEP)
    n_steps = epochs * steps_per_epoch
    optimizer = torch.optim.AdamW(weights, lr=learning_rate)
    schedule = get_linear_schedule_with_warmup(optimizer, n_steps // 10, n_steps)

    def draw_windows(rows: Int[np.ndarray, " pair"]) -> list[str]:
        return [windows[row][rng.integers(len(windows[row]))] for row in rows]

    # Dropout draws from torch's global generator, which is seeded here and put back afterwards.
    with torch.random.fork_rng(), progress(n_steps, "Training", "step") as bar:
        torch.manual_seed(seed)
        for _ in range(epochs):
            for pairs in np.array_split(sample_pairs(codes, rng), steps_per_epoch):
                rows, partners = pairs.T
                pair_targets = targets[codes[rows], codes[partners]]
                batch = list(zip(draw_windows(rows), draw_windows(partners), pair_targets, strict=True))
                _backward(tuned, weights, loss, batch)
                torch.nn.utils.clip_grad_norm_(weights, 1.0)
                optimizer.step()
                schedule.step()
                optimizer.zero_grad()
                bar.update()
    tuned.network.eval()
    return tuned


def _backward(encoder: Encoder, weights: list[Tensor], loss: PairLoss, batch: list[Pair]) -> None:
    """Set the weights' gradients for the mean loss over a batch."""

    def share_of_loss(part: list[Pair]) -> Float[Tensor, ""]:
        first, second, targets = map(list, zip(*part, strict=True))
        a = encoder.forward(first)
        b = encoder.forward(second)
        return loss(a, b, a.new_tensor(targets)) * (len(part) / len(batch))

    set_gradients(weights, share_of_loss, batch)
