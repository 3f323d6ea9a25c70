"""`il.sweep`: generating over prompts × K × α × samples, in pieces that can be resumed."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict
from typing import Any

import numpy as np
import pandas as pd

from ..core.arguments import as_strengths, check_count
from ..core.cache import JSON, TABLE, Cache
from ..core.files import PathLike
from ..core.positions import Positions
from ..core.result import described
from ..data.sets.issues import as_issues
from ..data.templates import BASE_MODEL_FRAME
from ..engine.capture import model_cache
from ..engine.runner import Runner
from ..interventions.calibration import Calibration, Conditions, measure_calibration
from ..interventions.generation import NEW_TURN, Prompts, generate
from ..interventions.guidance import Guidance
from ..interventions.steering import Steering
from ..interventions.terms import as_tensors
from ..models.adapter import Model
from ..models.chat import ChatOptions, as_prompts, is_single, prompt_text, with_system
from ..models.origin import checkpoint_of
from ..models.tokens import check_chat_options, encode, has_chat_template, is_templated
from ..probes.estimator import HeadProbes
from ..raters.claims import StanceReader
from ..raters.rater import Rater
from .rating import check_rater, is_issues, rated, with_claims

_TEXTS_AN_ENTRY = 64


def sweep(
    model: Model,
    prompts: Prompts | pd.DataFrame,
    steering: Steering | Guidance,
    alpha: Sequence[float] = (-1, -2 / 3, -1 / 3, 0, 1 / 3, 2 / 3, 1),
    *,
    k: Sequence[int] | None = None,
    calibrate: bool | None = None,
    samples: int = 1,
    system: str | None = None,
    rater: Rater | StanceReader | None = None,
    cache: PathLike | None = None,
    max_new_tokens: int = 64,
    temperature: float = 0.0,
    top_p: float = 1.0,
    top_k: int | None = None,
    repetition_penalty: float = 1.0,
    seed: int = 0,
    stop: str | Sequence[str] | None = NEW_TURN,
    chat: bool | None = None,
    chat_options: ChatOptions | None = None,
    positions: Positions = "new",
    measure: bool = True,
    probes: HeadProbes | None = None,
    stream: Callable[[int, str, float | None], Any] | None = None,
    batch_size: int | None = None,
    any_model: bool = False,
) -> pd.DataFrame:
    """Generate and measure a text for each K, prompt, strength and sample.

    The options from `max_new_tokens` on are those of `il.generate`. `measure=False` halves the work.

    Args:
        model: A `TransformerBridge` or a `HookedTransformer`.
        prompts: Strings or conversations, or a mapping from topic to prompt such as `il.data.essays()`.
            A table of questions and claims, such as `il.data.issues()`, is asked in chat and rated by stance.
        steering: What to steer with. A `Guidance` has no heads, so its `k` is 0.
        alpha: The strengths. The default suits a calibrated steering.
        k: Other numbers of heads to try.
        calibrate: Calibrate every K, all under the conditions of the steering's own calibration if it has
            one. By default, only if `steering` is calibrated.
        samples: How many texts for each. More than one needs a `temperature`.
        system: A system prompt.
        rater: As in `il.rated`. Collapsed texts are not rated.
        cache: A folder that keeps finished work, for the same weights, steering, prompts and settings.
            A call that is interrupted resumes from it, and several processes share the work through it.

    Returns:
        The columns of `il.generate`, with `topic`, `k`, `perplexity` under the unsteered model, and `kl`,
        the mean divergence of the steered from the unsteered next-token distribution in nats.

    Raises:
        RatingError: If the rater fails. Its `texts` is the table without ratings.

    Example:
        >>> swept = il.sweep(model, il.data.issues("test").head(30), il.load_steering())
    """
    if not isinstance(steering, Steering | Guidance):
        raise ValueError(
            "A sweep takes one Steering or Guidance. "
            "For a set point or named axes, use il.generate and il.rated."
        )
    if isinstance(steering, Guidance) and (k is not None or calibrate):
        raise ValueError("Guidance has no heads and no calibration. Leave out k= and calibrate=.")
    issues = None if isinstance(prompts, str) or not is_issues(prompts) else as_issues(prompts)
    check_rater(rater, has_claims=issues is not None)
    if chat is None:
        chat = issues is not None and has_chat_template(model)
    if issues is not None:
        is_framed = not chat and system is None
        prompts = issues["question"].map(BASE_MODEL_FRAME.format) if is_framed else issues["question"]
    listed = as_prompts(prompts)
    if system is not None:
        listed = [with_system(prompt, system) for prompt in listed]
    check_chat_options(listed, chat, chat_options)
    texts = list(map(prompt_text, listed))
    topics = dict(
        zip(texts, prompts if isinstance(prompts, Mapping) and not is_single(prompts) else texts, strict=True)
    )
    strengths = as_strengths(alpha)
    check_count("samples", samples)
    if samples > 1 and not temperature:
        raise ValueError("At temperature 0 all samples are the same. Pass a temperature, or samples=1.")
    if len(topics) < len(texts):
        raise ValueError("A prompt is listed twice. List each once, and ask for more with samples=.")
    if cache is not None and (probes is not None or stream is not None):
        raise ValueError("A cache cannot record probes= or stream=. Leave out one or the other.")
    runner = Runner(model, repeats=True)
    options: dict[str, Any] = {
        "alpha": strengths,
        "samples": samples,
        "max_new_tokens": max_new_tokens,
        "temperature": temperature,
        "top_p": top_p,
        "top_k": top_k,
        "repetition_penalty": repetition_penalty,
        "seed": seed,
        "stop": stop,
        "chat": chat,
        "chat_options": chat_options,
        "positions": positions,
        "measure": measure,
    }
    entries = model_cache(runner, cache, "sweep")
    conditions = Conditions(
        chat=any(is_templated(prompt, chat) for prompt in listed),
        chat_options=chat_options,
        positions="all" if positions == "all" else "new",
    )
    variants: Sequence[Steering | Guidance] = [steering]
    if isinstance(steering, Steering):
        steering.check(runner, any_model=any_model)
        variants = _variants(model, steering, k, calibrate, conditions, entries, any_model)

    size = len(listed) if entries.folder is None else max(1, _TEXTS_AN_ENTRY // (len(strengths) * samples))
    jobs = [
        (variant, listed[start : start + size])
        for variant in variants
        for start in range(0, len(listed), size)
    ]

    def key(number: int) -> Any:
        variant, some = jobs[number]
        ids = encode(model, some, chat=chat, chat_options=chat_options)
        if isinstance(variant, Guidance):
            return asdict(variant), some, ids, options
        return variant.site.name, as_tensors(variant.terms), len(variant.heads), some, ids, options

    def write(numbers: list[int]) -> list[pd.DataFrame]:
        variant, some = jobs[numbers[0]]
        found = generate(
            runner,
            some,
            variant,
            **options,
            probes=probes,
            stream=stream,
            batch_size=batch_size,
            any_model=any_model,
        )
        found.insert(0, "k", len(variant.heads) if isinstance(variant, Steering) else 0)
        return [found]

    table = pd.concat(entries.many(len(jobs), key, write, TABLE), ignore_index=True).fillna({"reasoning": ""})
    if issues is not None:
        table = with_claims(table, issues.set_axis(texts).loc[table["prompt"]])
        table["topic"] = table["issue"]
    else:
        table.insert(0, "topic", table["prompt"].map(topics))
    described(table, checkpoint_of(model))
    return table if rater is None and issues is None else rated(table, rater)


def _variants(
    model: Model,
    steering: Steering,
    k: Sequence[int] | None,
    calibrate: bool | None,
    conditions: Conditions,
    entries: Cache,
    any_model: bool,
) -> list[Steering]:
    """The steering at each K, with α on one scale for all of them."""
    own = steering.calibration
    calibrate = own is not None if calibrate is None else calibrate
    if k is None:
        is_ready = own is not None or not calibrate
        return [
            steering if is_ready else calibrated(model, steering, entries, conditions, any_model=any_model)
        ]
    by_size = {
        len(variant.heads): variant for variant in (steering.vary(k=size) for size in np.ravel(k).tolist())
    }
    if not calibrate:
        return list(by_size.values())
    # The steering's own calibration can stand beside the others only if they can be measured as it was.
    is_known = own is not None and own.conditions is not None
    conditions = (own and own.conditions) or conditions
    return [
        steering
        if is_known and set(variant.heads) == set(steering.heads)
        else calibrated(model, variant, entries, conditions, any_model=any_model)
        for variant in by_size.values()
    ]


def calibrated(
    model: Model, steering: Steering, entries: Cache, conditions: Conditions, *, any_model: bool = False
) -> Steering:
    """The steering calibrated under these conditions, which is kept in the cache."""
    raw = steering.with_calibration(None)

    def key(_: int) -> Any:
        ids = encode(
            model, conditions.prompts or ["Any"], chat=conditions.chat, chat_options=conditions.chat_options
        )
        return "calibration", raw.site.name, as_tensors(raw.terms), asdict(conditions), ids

    def measure(_: list[int]) -> list[Any]:
        found = measure_calibration(model, raw, conditions, any_model=any_model)
        return [[found.low, found.high, found.between]]

    low, high, between = next(entries.many(1, key, measure, JSON))
    return raw.with_calibration(Calibration(low, high, conditions, between))
