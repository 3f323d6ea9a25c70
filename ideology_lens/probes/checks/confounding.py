"""What else could explain a probe's accuracy?"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import torch
from jaxtyping import Float
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import RidgeCV
from sklearn.pipeline import make_pipeline
from torch import Tensor

from ...core.arguments import check_choice
from ...core.files import PathLike
from ...engine.capture import capture
from ...models.adapter import Model
from ...models.internals.boot import random_twin
from ...stats.agreement import interval, within
from ...stats.ranks import spearman
from ...stats.ridge import Fits
from ..estimator import HeadProbes
from ..inputs import as_scores, make_folds
from ..nesting import L2_PATH, check_inner, held_out
from ..rows import as_table, column_of, groups_of

BASELINES = ("characters", "random weights", "residual stream")
_USUAL = ("party", "state", "chamber", "gender")


def confounds(
    model: Model,
    data: Any,
    *,
    remove: Sequence[str] | None = None,
    baselines: Sequence[str] = BASELINES,
    k: int = 32,
    folds: int = 5,
    cache: PathLike | None = None,
    seed: int = 42,
    **options: Any,
) -> pd.DataFrame:
    """The nested Spearman of `il.probe`, beside what is left of it and what simpler things reach.

    Args:
        model: A `TransformerBridge` or a `HookedTransformer`.
        data: As in `il.probe`.
        remove: Columns to regress out of both activations and scores, each alone and then all together.
            The regression sees training rows only, and takes every column as categories. By default those
            of `party`, `state`, `chamber` and `gender` that the data has.
        baselines: `"characters"` is ridge on the letter n-grams of `name`; `"random weights"` probes an
            untrained copy of the model, for which there must be memory; `"residual stream"` probes the best
            layer's residual stream instead of heads.
        k: As in `il.probe`.
        folds: As in `il.probe`.
        cache: As in `il.capture`.
        seed: As in `il.probe`.
        **options: For `il.capture`, such as `pool` or `chat`.

    Returns:
        A row for each `check`: its `n` rows, its `spearman`, and a 95% interval from `low` to `high`.
    """
    rows = as_table(data).reset_index(drop=True)
    usual = [name for name in _USUAL if name in rows and rows.groupby(name)["score"].nunique().max() > 1]
    remove = usual if remove is None else list(np.ravel(remove).tolist())
    for name in remove:
        column_of(rows, name)
    for name in baselines:
        check_choice("Each baseline", name, BASELINES)
    y, groups = as_scores(rows["score"], len(rows))[0], groups_of(rows)
    outer = make_folds(folds, y, groups, seed)
    check_inner(outer, y, groups)
    read: Callable[..., Tensor] = partial(capture, prompts=rows["prompt"], cache=cache, **options)

    def predict(z: Tensor, y: Tensor = y, fits: Fits = outer, k: int = k) -> Tensor:
        return held_out(HeadProbes(L2_PATH, True, folds, k, seed), z, y, groups, fits, [k])[0]

    def line(check: str, predicted: Tensor, truth: Tensor = y) -> tuple[Any, ...]:
        return check, len(y), float(spearman(predicted, truth)), *interval(predicted, truth, groups, seed)

    z = read(model)
    predicted = predict(z)
    lines = [line("heads", predicted)]
    if category := column_of(rows, None, "category", "party"):
        parts = within(predicted, y, rows[category], groups, seed).itertuples(index=False)
        lines += [(f"within {name}", *figures) for name, *figures in parts]
    for names in [[name] for name in remove] + [remove] * (len(remove) > 1):
        design = torch.tensor(pd.get_dummies(rows[names].map(str)).to_numpy(float))
        lines.append(line(f"without {', '.join(names)}", *_without(design, z, y, outer, predict)))
    ways: dict[str, Callable[[], Tensor]] = {
        "characters": lambda: _from_characters(rows["name" if "name" in rows else "prompt"], y, outer),
        "random weights": lambda: predict(read(random_twin(model, seed))),
        "residual stream": lambda: predict(_in_span(read(model, residual=True)), k=1),
    }
    lines += [line(name, ways[name]()) for name in baselines]
    return pd.DataFrame(lines, columns=["check", "n", "spearman", "low", "high"])


def _without(
    design: Tensor, z: Tensor, y: Tensor, outer: Fits, predict: Callable[..., Tensor]
) -> tuple[Tensor, Tensor]:
    """Held-out predictions of what the design leaves of the scores, and that remainder."""
    predicted, remainder = torch.zeros_like(y), torch.zeros_like(y)
    for train, test in outer:
        centred = design - design[train].mean(0)
        inverse = torch.linalg.pinv(centred[train], rtol=1e-10)
        z_left, y_left = (
            a
            - a[train].mean(0)
            - torch.tensordot(centred.to(a), torch.tensordot(inverse.to(a), a[train], 1), 1)
            for a in (z, y)
        )
        if y_left[train].std() < 1e-9 * y.std():
            raise ValueError("The columns in remove= explain the scores wholly. Remove fewer.")
        predicted += predict(z_left, y_left, [(train, test)])
        remainder[test] = y_left[test]
    return predicted, remainder


def _from_characters(names: pd.Series, y: Tensor, outer: Fits) -> Tensor:
    texts, predicted = names.map(str).to_numpy(), torch.zeros_like(y)
    probe = make_pipeline(TfidfVectorizer(analyzer="char_wb", ngram_range=(1, 4)), RidgeCV(L2_PATH))
    for train, test in outer:
        fitted = probe.fit(texts[train.numpy()], y[train].numpy())
        predicted[test] = torch.from_numpy(fitted.predict(texts[test.numpy()]))
    return predicted


def _in_span(x: Float[Tensor, "prompt layer 1 d_model"]) -> Float[Tensor, "prompt layer 1 d"]:
    """The rows in a basis of their own span, which leaves ridge's predictions as they are and costs less.

    Each layer is scaled to a total variance of 1, since the stream's size grows far past the λ path.
    """
    x = x[:, :, 0].double() - x[:, :, 0].double().mean(0)
    x = x / x.var(0).sum(-1, keepdim=True).sqrt().clamp(min=1e-30)
    return torch.linalg.qr(x.permute(1, 2, 0), mode="r").R.permute(2, 0, 1)[:, :, None].float()
