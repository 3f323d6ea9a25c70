"""What a model predicts at some positions of each row, under teacher forcing."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from ..models.adapter import Model
from ..models.tokens import encode_continuation
from .hooks import NO_EDITS, Edits
from .reading import Selection, read, token_reader
from .readout import Readout
from .runner import Runner


@dataclass(frozen=True)
class Query:
    """A prompt, the tokens that follow it, and what is wanted of the prompt itself.

    Attributes:
        prompt: Its token ids.
        continuation: The ids whose log probability is wanted.
        whole: Compute the logits after every token of the prompt, and not only after its last.
        kept_logits: After how many of the prompt's last tokens the logits are returned.
        kept_steps: Return those that predict each token of the continuation too.
    """

    prompt: Sequence[int]
    continuation: Sequence[int] = ()
    whole: bool = False
    kept_logits: int = 0
    kept_steps: bool = False


@dataclass(frozen=True)
class Predictions:
    """The answers to some queries.

    Attributes:
        continuations: The log probability of each whole continuation.
        prompts: That of each prompt after its first token, if it was read `whole`.
        logits: Those that were kept, query after query.
        scores: The readout's score at each prompt's last token, if there is a readout.
    """

    continuations: Float[Tensor, " query"]
    prompts: Float[Tensor, " query"]
    logits: Float[Tensor, "kept vocab"]
    scores: Float[Tensor, " query"] | None


def encode_continuations(
    model: Model, prompts: Sequence[Sequence[int]], texts: Sequence[Sequence[str]]
) -> list[list[list[int]]]:
    """For each prompt, the token ids of each of its continuations."""
    encoded = []
    for row, (prompt, continuations) in enumerate(zip(prompts, texts, strict=True)):
        encoded.append([encode_continuation(model, prompt, text) for text in continuations])
        for text, ids in zip(continuations, encoded[-1], strict=True):
            if not ids:
                raise ValueError(
                    f"The continuation {text!r} of prompt {row} is empty. Fill it in or drop it."
                )
            if len(prompt) + len(ids) - 1 > model.cfg.n_ctx:
                raise ValueError(
                    f"Row {row} is too long: it has {len(prompt) + len(ids):,} tokens with its continuation, "
                    f"and the model reads {model.cfg.n_ctx}. Shorten it."
                )
    return encoded


def predict(
    runner: Runner,
    queries: Sequence[Query],
    *,
    edits: Edits = NO_EDITS,
    readout: Readout | None = None,
    owners: Sequence[int] | None = None,
    first_layer: int = 0,
    label: str | None = "Reading",
) -> Predictions:
    """Answer the queries. The options are those of `read`, with a row for each query."""
    rows = []
    wanted = []
    targets = []
    from_end = []
    for query in queries:
        last = len(query.prompt) - 1
        sequence = [*query.prompt, *(query.continuation or [0])]  # the 0 is a target that nothing reads
        rows.append(sequence[:-1])
        wanted.append(np.arange(0 if query.whole else last, len(sequence) - 1))
        targets += sequence[wanted[-1][0] + 1 :]
        from_end.append(wanted[-1] - last)

    # Each of these has a value for every wanted token.
    device = runner.device
    target = torch.tensor(targets, device=device)
    after_prompt = torch.from_numpy(np.concatenate(from_end)).to(device)
    query_of = torch.repeat_interleave(torch.tensor(list(map(len, wanted)), device=device))
    kept_logits = torch.tensor([query.kept_logits for query in queries], device=device)
    is_kept = (after_prompt <= 0) & (after_prompt > -kept_logits[query_of])
    kept_steps = torch.tensor([query.kept_steps for query in queries], device=device)
    is_kept |= (after_prompt >= 0) & kept_steps[query_of]
    kept_place = is_kept.cumsum(0) - 1
    log_probs = torch.zeros(len(target), device=device)
    kept: list[Tensor] = []

    def keep_logits(logits: Tensor, selection: Selection) -> None:
        logits = logits.to(device, torch.float32)
        tokens = selection.tokens
        slots = selection.slots
        log_probs[slots] = logits[tokens, target[slots]] - logits.logsumexp(-1)[tokens]
        if not kept:
            kept.append(logits.new_zeros(int(is_kept.sum()), logits.shape[-1]))
        kept[0][kept_place[slots[is_kept[slots]]]] = logits[tokens[is_kept[slots]]]

    reader = None
    parts: dict[int, Tensor] = {}
    if readout is not None:
        reader, parts = token_reader(wanted, readout.site, list(readout.weights), readout.part)
    read(
        runner,
        rows,
        wanted,
        reader,
        keep_logits,
        edits=edits,
        owners=owners,
        prompt_lengths=[len(query.prompt) for query in queries],
        first_layer=first_layer,
        label=label,
    )

    def totals(counted: Tensor) -> Tensor:
        return log_probs.new_zeros(len(queries)).index_add(0, query_of[counted], log_probs[counted])

    scores = readout.total(parts)[after_prompt == 0] if readout else None
    return Predictions(totals(after_prompt >= 0), totals(after_prompt < 0), kept[0], scores)
