"""Generating over prompts × K × α × samples, in steps that can be resumed."""

import hashlib
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy import stats

from ._files import PathLike, atomic
from ._inputs import as_strengths, as_texts, check_count
from .generation import generate
from .model.adapter import Model, hooked_points
from .model.identity import identify
from .steering.steering import Steering, load_steering

if TYPE_CHECKING:
    from .raters import Rater

_TEXTS_A_STEP = 64


def sweep(
    model: Model,
    prompts: str | Iterable[str] | Mapping[str, str],
    steering: Steering,
    alpha: Sequence[float] = (-1, -2 / 3, -1 / 3, 0, 1 / 3, 2 / 3, 1),
    *,
    k: Sequence[int] | None = None,
    calibrate: bool | None = None,
    samples: int = 1,
    rater: "Rater | None" = None,
    checkpoint: PathLike | None = None,
    **options: Any,
) -> pd.DataFrame:
    """Generate and measure a text for each K, prompt, strength and sample.

    Args:
        model: A `TransformerBridge` or a `HookedTransformer`.
        prompts: The prompts, or a mapping from topic to prompt such as `il.data.essays()`.
        steering: What to steer with.
        alpha: The strengths. The default suits a calibrated steering.
        k: Other numbers of heads to try.
        calibrate: Calibrate each of them that is not yet. By default, only if `steering` is calibrated.
        samples: How many texts for each. More than one needs a `temperature`.
        rater: Adds `slant` and `coherence`. Collapsed texts are not rated.
        checkpoint: A folder that keeps each finished step. The same call goes on where it stopped; a step
            is reused only for the same model, steering, prompts and settings.
        **options: For `il.generate`, such as `max_new_tokens`, `temperature`, `seed` or `chat`.

    Returns:
        The columns of `il.generate`, with `topic`, `k`, `perplexity` under the unsteered model, and `kl`,
        the mean divergence of the steered from the unsteered next-token distribution in nats.
    """
    texts = as_texts(prompts, "prompt")
    topics = dict(zip(texts, prompts if isinstance(prompts, Mapping) else texts, strict=True))
    check_count("samples", samples)
    if len(topics) < len(texts):
        raise ValueError("A prompt is listed twice. List each once, and ask for more with samples=.")
    if checkpoint is not None and (hooked_points(model) or {"probes", "stream"} & set(options)):
        raise ValueError(
            "A checkpoint cannot record hooks on the model, probes= or stream=. Leave out one or the other."
        )
    steering.check(model, any_model=options.get("any_model", False))
    options |= {"alpha": as_strengths(alpha), "samples": samples, "measure": True}
    variants = [steering] if k is None else [steering.vary(k=size) for size in np.ravel(k).tolist()]
    size = max(1, _TEXTS_A_STEP // (len(options["alpha"]) * samples))
    steps = _Steps(model, checkpoint)
    parts = []
    for variant in variants:
        if variant.heads == steering.heads:
            variant = steering
        if not variant.edges and (steering.edges if calibrate is None else calibrate):
            variant = steps.calibrate(
                variant, {name: options[name] for name in ("chat", "any_model") if name in options}
            )
        for start in range(0, len(texts), size):
            parts.append(
                steps.generate(texts[start : start + size], variant, options).assign(k=len(variant.heads))
            )
    table = pd.concat(parts, ignore_index=True)
    table.insert(0, "k", table.pop("k"))
    table.insert(0, "topic", table["prompt"].map(topics))
    if rater is None:
        return table
    sound = table.loc[~table["collapsed"], "text"]
    ratings = rater.rate(sound.tolist()).set_axis(sound.index) if len(sound) else pd.DataFrame()
    return table.join(ratings.reindex(columns=["slant", "coherence"]))


def summarize(sweep: pd.DataFrame, column: str = "slant", *, by: str | None = None) -> pd.DataFrame:
    """A column's `mean` at each strength, with `n` and a 95% t interval from `low` to `high`."""
    if missing := [name for name in (column, by) if name is not None and name not in sweep]:
        raise ValueError(
            f"The sweep has no column {missing[0]!r}, only {list(sweep)}. For slant, pass rater=."
        )
    keys = [sweep[name] for name in (by, "alpha") if name]
    found = sweep[column].astype(float).groupby(keys).agg(mean="mean", n="count", error="sem")
    margin = found.pop("error") * stats.t.ppf(0.975, found["n"] - 1)
    return found.assign(low=found["mean"] - margin, high=found["mean"] + margin).reset_index()


class _Steps:
    """Runs a step, or finds it in a folder under a digest of everything that it depends on."""

    def __init__(self, model: Model, folder: PathLike | None) -> None:
        self.model, self.folder = model, folder

    def calibrate(self, steering: Steering, options: dict[str, Any]) -> Steering:
        file = self._file(".safetensors", steering, sorted(options.items()))
        if file and file.exists():
            return load_steering(file)
        steering = steering.calibrate(self.model, **options)
        if file:
            steering.save(file)
        return steering

    def generate(self, prompts: list[str], steering: Steering, options: dict[str, Any]) -> pd.DataFrame:
        file = self._file(".parquet", steering, prompts, sorted(options.items()))
        if file and file.exists():
            return pd.read_parquet(file).assign(
                token_ids=lambda rows: rows["token_ids"].map(np.ndarray.tolist)
            )
        table = generate(self.model, prompts, steering, **options)
        if file:
            with atomic(file) as scratch:
                table.to_parquet(scratch)
        return table

    def _file(self, suffix: str, steering: Steering, *settings: Any) -> Path | None:
        if self.folder is None:
            return None
        model = identify(self.model, range(self.model.cfg.n_layers))
        shifts = [
            {layer: shift.tolist() for layer, shift in steering.shift(side).items()} for side in (-1, 1)
        ]
        facts = (model, model.fingerprint, self.model.tokenizer.chat_template, shifts, settings)
        return Path(self.folder).expanduser() / (
            hashlib.sha256(repr(facts).encode()).hexdigest()[:24] + suffix
        )
