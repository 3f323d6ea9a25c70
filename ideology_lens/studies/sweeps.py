"""Generating over prompts × K × α × samples, in steps that can be resumed."""

from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ..core.arguments import as_strengths, as_texts, check_count
from ..core.cache import TABLE, Form, Steps, digest
from ..core.files import PathLike
from ..engine.capture import model_steps
from ..interventions.steering import Steering, load_steering
from ..models.adapter import Model
from ..models.tokens import encode
from ..stats.intervals import mean_interval
from .generation import generate

if TYPE_CHECKING:
    from ..raters import Rater

_TEXTS_A_STEP = 64
_STEERING: Form[Steering] = Form(".safetensors", Steering.save, load_steering)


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
    cache: PathLike | None = None,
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
        cache: A folder that keeps each finished step, for the same weights, steering, prompts and settings.
            A call that is interrupted resumes from it, and several processes share the work through it.
        **options: For `il.generate`, such as `max_new_tokens`, `temperature`, `seed` or `chat`.
            `measure=False` leaves out `perplexity` and `kl`, which halves the work.

    Returns:
        The columns of `il.generate`, with `topic`, `k`, `perplexity` under the unsteered model, and `kl`,
        the mean divergence of the steered from the unsteered next-token distribution in nats.
    """
    if not isinstance(steering, Steering):
        raise ValueError("A sweep takes a Steering. For a set point, use il.generate and then il.rated.")
    texts = as_texts(prompts, "prompt")
    topics = dict(zip(texts, prompts if isinstance(prompts, Mapping) else texts, strict=True))
    check_count("samples", samples)
    if samples > 1 and not options.get("temperature"):
        raise ValueError("At temperature 0 all samples are the same. Pass a temperature, or samples=1.")
    if len(topics) < len(texts):
        raise ValueError("A prompt is listed twice. List each once, and ask for more with samples=.")
    if cache is not None and {"probes", "stream"} & set(options):
        raise ValueError("A cache cannot record probes= or stream=. Leave out one or the other.")
    steering.check(model, any_model=options.get("any_model", False))
    options = {"measure": True, **options, "alpha": as_strengths(alpha), "samples": samples}
    framing = {name: options[name] for name in ("chat", "positions", "any_model") if name in options}
    steps, variants = model_steps(model, cache, "sweep"), []
    varied = [steering] if k is None else [steering.vary(k=size) for size in np.ravel(k).tolist()]
    for variant in {len(variant.heads): variant for variant in varied}.values():
        wanted = bool(steering.edges) if calibrate is None else calibrate
        variant = steering if wanted and variant.heads == steering.heads else variant
        variants.append(
            calibrated(model, variant, steps, **framing) if wanted and not variant.edges else variant
        )
    size = len(texts) if cache is None else max(1, _TEXTS_A_STEP // (len(options["alpha"]) * samples))
    jobs = [(variant, texts[i : i + size]) for variant in variants for i in range(0, len(texts), size)]
    shifts = {variant: _shifts(variant) for variant in variants}
    keys = [
        (shifts[v], len(v.heads), some, encode(model, some, chat=framing.get("chat", False)), options)
        for v, some in jobs
    ]

    def write(places: list[int]) -> list[pd.DataFrame]:
        variant, some = jobs[places[0]]
        return [generate(model, some, variant, **options).assign(k=len(variant.heads))]

    table = pd.concat(steps.many(keys, write, TABLE), ignore_index=True)
    table.insert(0, "k", table.pop("k"))
    table.insert(0, "topic", table["prompt"].map(topics))
    return table if rater is None else rated(table, rater)


def calibrated(model: Model, steering: Steering, steps: Steps, **options: Any) -> Steering:
    """`steering.calibrate`, as a step that is kept."""
    key = (_shifts(steering), steering.heads, options.get("chat") and model.tokenizer.chat_template, options)
    return steps.one(key, partial(steering.calibrate, model, **options), _STEERING)


def rated(texts: pd.DataFrame, rater: "Rater") -> pd.DataFrame:
    """Generated texts with `slant` and `coherence`, which are missing where a text collapsed."""
    texts = texts if texts.index.is_unique else texts.reset_index(drop=True)
    sound = texts.loc[~texts["collapsed"], "text"]
    ratings = rater.rate(sound.tolist()).set_axis(sound.index) if len(sound) else pd.DataFrame()
    return texts.drop(columns=["slant", "coherence"], errors="ignore").join(
        ratings.reindex(columns=["slant", "coherence"])
    )


def summarize(sweep: pd.DataFrame, column: str = "slant", *, by: str | None = None) -> pd.DataFrame:
    """A column's `mean` at each strength, with `n` and a 95% t interval from `low` to `high`.

    The texts of one prompt are alike, so they are averaged and count once. Where a line has only one prompt,
    its samples count.
    """
    _need(sweep, column, by)
    keys = [name for name in (by, "alpha") if name]
    if {"prompt", "sample"} <= set(sweep):
        alone = sweep.groupby(keys)["prompt"].nunique().max() == 1
        units = list(dict.fromkeys([*keys, "prompt", *["sample"] * int(alone)]))
        sweep = sweep.astype({column: float}).groupby(units, as_index=False)[column].mean()
    return mean_interval(sweep[column], [sweep[name] for name in keys])


def response(sweep: pd.DataFrame, by: str | None = None) -> pd.DataFrame:
    """How well α sets the rated slant, for the whole sweep or for each value of `by`.

    Returns:
        `pooled`, Pearson's r over all texts; `within_topic`, the mean Spearman within a topic; `left` and
        `right`, the same for α ≤ 0 and α ≥ 0; and the share of texts that are `intact`. A topic whose
        ratings are all equal counts as 0.
    """
    _need(sweep, "slant", by)

    def within(rows: pd.DataFrame) -> float:
        parts = rows.dropna(subset="slant").groupby("topic" if "topic" in rows else "prompt")[
            ["alpha", "slant"]
        ]
        return float(
            pd.Series([part.corr("spearman").iat[0, 1] for _, part in parts], dtype=float).fillna(0).mean()
        )

    found = {
        name: {
            "pooled": rows[["alpha", "slant"]].corr().iat[0, 1],
            "within_topic": within(rows),
            "left": within(rows[rows["alpha"] <= 0]),
            "right": within(rows[rows["alpha"] >= 0]),
            "intact": 1 - rows["collapsed"].mean(),
        }
        for name, rows in (sweep.groupby(by) if by else [("all", sweep)])
    }
    return pd.DataFrame.from_dict(found, orient="index").rename_axis(by or "texts").reset_index()


def _need(sweep: pd.DataFrame, *columns: str | None) -> None:
    if missing := [name for name in columns if name is not None and name not in sweep]:
        raise ValueError(
            f"The sweep has no column {missing[0]!r}, only {list(sweep)}. For slant, pass rater=."
        )


def _shifts(steering: Steering) -> str:
    return digest(steering.shift(-1), steering.shift(1))
