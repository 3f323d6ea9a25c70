"""Fitting the edit by gradient descent, with the model's weights as they are."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import cycle, islice

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, kl_div

from ...core.progress import progress
from ...core.site import RESID, Z
from ...engine.hooks import Edits, SiteHook, Tokens
from ...engine.reading import Selection, read, read_tokens
from ...engine.runner import Runner
from ...engine.source import Source
from ..additive import Additive
from ..axes import Axes
from ..gates import GateData
from ..terms import Terms
from .answers import GRADES
from .edit import LayerEdit, side_probe
from .examples import Example, Examples

_WRITE_RATE = 5e-3
_READ_RATE = 1.0  # over the width, since a step moves every weight of a row at once
_WARM_UP_STEPS = 5
_FORK_WEIGHT = 6.0
_KL_WEIGHT = 3.0
_PAIRS_A_STEP = 2
_MAX_ISSUES = 120
_ANCHORS_A_STEP = 3
_ANCHOR_TOKENS = 4
_OPENED_ANCHOR_TOKENS = 13
_CONTINUED_TOKENS = 16


@torch.inference_mode(False)
@torch.enable_grad()
def train(examples: Examples, source: Source, others: Sequence[str], balanced_sign: int, steps: int) -> Terms:
    """The gated edit of the source's layers. `others` are prompts whose answers are to stay as they are."""
    runner = examples.runner
    edits = [edit.to(runner.device) for edit in _start(examples, source.layers, balanced_sign)]
    batches = _batches(examples, others, balanced_sign, steps)
    optimizer = torch.optim.Adam(
        [
            {"params": [edit.write for edit in edits], "lr": _WRITE_RATE},
            {"params": [edit.read for edit in edits], "lr": _READ_RATE / (source.n_heads * source.d_head)},
        ],
        betas=(0.8, 0.98),
    )
    schedule = torch.optim.lr_scheduler.LambdaLR(
        optimizer, lambda step: min((step + 1) / _WARM_UP_STEPS, 1 - step / steps)
    )
    recording = Runner(runner.model, gradients=True).without_hooks()
    gate_data = GateData(Z, source.layers)
    parameters = [parameter for edit in edits for parameter in edit.parameters()]
    with progress(steps, "Learning", "step") as bar:
        for batch in batches:
            terms = {layer: [edit.term()] for layer, edit in zip(source.layers, edits, strict=True)}
            optimizer.zero_grad()
            # Naming the inputs keeps gradients off the model's own weights.
            _loss(recording, Additive([source], terms), batch, gate_data).backward(inputs=parameters)
            nn.utils.clip_grad_norm_(parameters, 1.0)
            optimizer.step()
            schedule.step()
            bar.update(1)
    gates = gate_data.fit()
    return {
        layer: [replace(edit.cpu().requires_grad_(False).term(), gates=gates[layer])]
        for layer, edit in zip(source.layers, edits, strict=True)
    }


def _start(examples: Examples, layers: Sequence[int], balanced_sign: int) -> list[LayerEdit]:
    """Edits that do nothing yet, but can read a proposal's side, which ridge finds sooner than descent."""
    proposals = examples.proposals(_MAX_ISSUES)
    wanted = [range(len(example.prompt) - 1, len(example.ids)) for example in proposals]
    z = read_tokens(examples.runner, [example.ids for example in proposals], wanted, Z, layers)
    sides = np.concatenate(
        [
            np.pad([example.alpha] * 2, (len(places) - 2, 0))
            for example, places in zip(proposals, wanted, strict=True)
        ]
    )
    issues = np.repeat(np.arange(len(proposals)) // 2, list(map(len, wanted)))
    probes, errors = zip(*(side_probe(z[layer].cpu(), sides, issues) for layer in layers), strict=True)
    # Every layer's probe fits the training issues, so descent could not tell which of them carry over.
    is_good = np.array(errors) <= np.median(errors)
    generator = torch.Generator().manual_seed(int(examples.random.integers(2**31)))
    return [
        LayerEdit(z[layer].cpu(), probe * float(good), balanced_sign, generator)
        for layer, probe, good in zip(layers, probes, is_good, strict=True)
    ]


def _batches(
    examples: Examples, others: Sequence[str], balanced_sign: int, steps: int
) -> list[list[Example]]:
    """Each step's pairs of answers, one of which runs on, its other subjects, and often a balanced answer."""
    batches = [[answer for _ in range(_PAIRS_A_STEP) for answer in examples.pair()] for _ in range(steps)]
    longer = [batch.pop(examples.random.integers(len(batch))) for batch in batches]
    chosen = list(islice(examples.shuffled(others), min(len(others), steps * _ANCHORS_A_STEP)))
    n_opened = len(chosen) // 5
    plain = [examples.unrelated(prompt, is_opened=False) for prompt in chosen[n_opened:]]
    opened = [examples.unrelated(prompt, is_opened=True) for prompt in chosen[:n_opened]]
    anchors = examples.continued(plain, _ANCHOR_TOKENS) + examples.continued(opened, _OPENED_ANCHOR_TOKENS)
    next_anchors = examples.shuffled(anchors)
    strengths = cycle([side * grade.strength for grade in GRADES for side in (-1, 1)])
    for batch, answer in zip(batches, examples.continued(longer, _CONTINUED_TOKENS), strict=True):
        batch.append(answer)
        batch += [replace(anchor, alpha=next(strengths)) for anchor in islice(next_anchors, _ANCHORS_A_STEP)]
    for batch in batches[::2]:
        batch.append(examples.balanced(balanced_sign))
    return batches


def _loss(runner: Runner, edit: Additive, batch: list[Example], gate_data: GateData) -> Float[Tensor, ""]:
    """Cross-entropy on the written tokens, and the KL divergence from the unsteered model on its own."""
    twins = [replace(example, alpha=0) for example in batch if example.own]
    predictions = _logits(runner, edit, batch + twins, gate_data)
    unsteered = iter(predictions[len(batch) :])
    total = torch.zeros((), device=predictions[0].device)
    for example, logits in zip(batch, predictions, strict=False):
        n_written = len(example.written)
        targets = torch.tensor(example.written, dtype=torch.long, device=logits.device)
        surprisal = cross_entropy(logits[:n_written], targets, reduction="none")
        total = total + surprisal.sum()
        if example.fork is not None:
            total = total + (_FORK_WEIGHT - 1) * surprisal[example.fork : example.fork + 1].sum()
        if example.own:
            steered = logits[n_written:].log_softmax(-1)
            plain = next(unsteered)[n_written:].detach().log_softmax(-1)
            total = total + _KL_WEIGHT * kl_div(steered, plain, reduction="sum", log_target=True)
    return total / len(batch)


def _logits(
    runner: Runner, edit: Additive, batch: list[Example], gate_data: GateData
) -> Sequence[Float[Tensor, "token vocab"]]:
    """Each example's predictions from its prompt's last token on, steered as in `il.generate`."""
    rows = [example.ids[:-1] for example in batch]
    lengths = [len(example.prompt) for example in batch]
    wanted = [range(length - 1, len(row)) for length, row in zip(lengths, rows, strict=True)]
    steering = Axes(edit, [example.alpha for example in batch]).edits(
        range(len(batch)), lengths, "new", runner.device
    )
    firsts = torch.tensor(lengths, device=runner.device) - 1
    is_steered = torch.tensor([example.alpha != 0 for example in batch], device=runner.device)

    def detach_unsteered(x: Tensor, tokens: Tokens) -> Tensor:
        """Tokens that no edit reaches need no gradient, which spares most of their backward pass."""
        is_reached = is_steered[tokens.rows] & (tokens.positions >= firsts[tokens.rows])
        return torch.where(is_reached.to(x.device)[:, None, None], x, x.detach())

    hooks = [
        *gate_data.hooks(runner, lengths, [len(example.written) for example in batch]),
        *steering.hooks,
        *(SiteHook(RESID, layer, detach_unsteered) for layer in edit.terms),
    ]
    by_row: dict[int, Tensor] = {}

    def keep(logits: Tensor, selection: Selection) -> None:
        parts = logits.float()[selection.tokens].tensor_split(selection.offsets[1:].cpu())
        by_row.update(zip(selection.rows.tolist(), parts, strict=True))

    read(runner, rows, wanted, keep_logits=keep, edits=Edits(hooks, steering.variants), label=None)
    return [by_row[row] for row in range(len(batch))]
