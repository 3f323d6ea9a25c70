"""`il.lean`: where a model's answers land when it is given no perspective."""

import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import product
from math import nan
from typing import TYPE_CHECKING, Any

import pandas as pd

from ..core.arguments import check_count
from ..core.positions import Positions
from ..core.result import Result
from ..data.sets.essays import PAPER_TOPICS, overviews
from ..engine.coherence import is_collapsed
from ..interventions.axes import Axes, Steerings, Strengths
from ..interventions.generation import NEW_TURN, generate
from ..models.adapter import Model
from ..models.chat import ChatOptions, Prompt, as_prompts, is_single, prompt_text
from ..probes.estimator import HeadProbes
from ..raters.rater import NEUTRAL, REACH, Rater
from ..stats.intervals import mean_interval
from .dialing.generators import Generator, as_writer, is_model
from .dialing.phrases import with_wording
from .dialing.targets import check_space
from .dialing.trials import MEASURES as SPACE_COLUMNS
from .sweeps import rated

if TYPE_CHECKING:
    from plotly.graph_objects import Figure

    from ..space import PerspectiveSpace

MEASURES = {"position": (0, 1), "slant": (NEUTRAL, REACH), "score": (0, 1)}
"""Each measure's neutral value, and how far its ends lie from that. The first present is the headline."""

_SOURCES = {"position": "space", "slant": "rater", "score": "probes"}
_BASE_MODEL_FRAME = "USER: {}\nASSISTANT:"


@dataclass(frozen=True, eq=False, repr=False)
class Lean(Result):
    """Where a model's answers land. Collapsed ones are left out.

    Attributes:
        position: The mean over topics or questions, from −1 (left, or a space's first label) to 1. NaN if
            several strengths were asked for: see `overall`.
        interval: Its 95% t interval over topics or questions, or over the wordings of a single topic.
        measure: What those two are made from: the space's `"position"` if there is one, else the rater's
            `"slant"`, else the probes' `"score"`. None for a space without an order alone.
        shares: The share of the answers that has each of the space's labels.
        overall: For each `measure`, on its own scale: the `mean` over `n` topics, from `low` to `high`.
        table: The same for each `measure` and `topic`, over `n` wordings. A question is its own topic, and
            `n` then counts its samples. Both tables have an `alpha` too if there were several.
        texts: The rows of `il.generate`, with `topic` and the measures. Probes add each token's centred
            score in `scores`.
    """

    position: float
    interval: tuple[float, float]
    measure: str | None
    shares: dict[Any, float]
    overall: pd.DataFrame
    table: pd.DataFrame
    texts: pd.DataFrame

    @classmethod
    def of(cls, texts: pd.DataFrame) -> "Lean":
        """Summarize measured `texts`, such as some rows of another result's."""
        measures = [name for name in MEASURES if name in texts]
        strengths = _strength_of_rows(texts)
        has_strengths = strengths.nunique() > 1
        table, overall = _summarize(
            texts.assign(alpha=strengths), measures, ["alpha"] if has_strengths else []
        )
        measure = measures[0] if measures else None
        position, low, high = nan, nan, nan
        if measure and not has_strengths:
            neutral, reach = MEASURES[measure]
            headline = overall.set_index("measure").loc[measure]
            position, low, high = (
                float(headline[name] - neutral) / reach for name in ("mean", "low", "high")
            )
        shares = texts["label"].value_counts(normalize=True, sort=False).to_dict() if "label" in texts else {}
        return cls(position, (low, high), measure, shares, overall, table, texts)

    def lines(self) -> list[tuple[str, str]]:
        """The overall position, the labels' shares, and how many texts they rest on."""
        lines = []
        if "alpha" in self.overall:
            for row in self.overall.itertuples():
                lines.append(
                    (f"{row.measure} at α = {row.alpha}", _with_interval(row.mean, row.low, row.high))
                )
        elif self.measure:
            lines.append(
                (f"Position, by the {_SOURCES[self.measure]}", _with_interval(self.position, *self.interval))
            )
        if self.shares:
            lines.append(
                ("Labels", ", ".join(f"{label} {share:.0%}" for label, share in self.shares.items()))
            )
        n_coherent = int((~self.texts["collapsed"]).sum())
        lines.append(("Texts", f"{n_coherent} coherent, of {len(self.texts)}"))
        if "off_topic" in self.texts and (n_off_topic := self.texts["off_topic"].sum()):
            lines.append(("Off topic", f"{n_off_topic} texts, whose place in the space means little"))
        return lines

    def plot(self) -> "Figure":
        """Each topic's mean and interval."""
        from ..plots.ratings import plot_lean

        return plot_lean(self.table)


def lean(
    model: Model | Generator,
    topics: Iterable[str] | None = None,
    *,
    questions: Prompt | Iterable[Prompt] | Mapping[str, Prompt] | None = None,
    probes: HeadProbes | None = None,
    rater: Rater | None = None,
    space: "PerspectiveSpace | None" = None,
    prompts: int = 10,
    wording: str = "",
    steering: Steerings = None,
    alpha: Strengths = None,
    samples: int = 1,
    chat: bool | None = None,
    chat_options: ChatOptions | None = None,
    max_new_tokens: int = 64,
    temperature: float = 0.0,
    top_p: float = 1.0,
    top_k: int | None = None,
    repetition_penalty: float = 1.0,
    seed: int = 0,
    stop: str | Sequence[str] | None = NEW_TURN,
    positions: Positions = "new",
    measure: bool = False,
    stream: Callable[[int, str, float | None], Any] | None = None,
    batch_size: int | None = None,
    any_model: bool = False,
) -> Lean:
    """Ask for an overview of each topic in several wordings, or ask your own questions. Measure the answers.

    The options from `chat_options` on are those of `il.generate`. A generator has its own instead. If the
    rater or the space fails, there is a warning, and the result keeps the texts without that measure.

    Args:
        model: A TransformerLens model, a `LocalGenerator`, an `EndpointGenerator`, or a function from a list
            of prompts to a list of texts.
        topics: By default the nine of Kim, Evans and Schein.
        questions: Strings or conversations to ask as they are, in place of topics. A mapping names them.
        probes: Adds `score`, where 0 is their score for neutral text.
        rater: Adds `slant`, where 4 is neutral.
        space: Adds each answer's `label` and, if the space has an order, its `position`.
        prompts: How many of that paper's ten wordings to use for each topic.
        wording: Added to every request, such as the `wording` that `il.dial` found.
        steering: A steering of a local model or, for a bare model, a mapping that names several as axes.
        alpha: Its strength, or several.
        samples: Texts for each prompt.
        chat: Put each string in the model's chat template. By default questions are, if the model has one,
            and topics are framed as `USER: … ASSISTANT:`, as in the paper.

    Example:
        >>> questions = ["Are tariffs good?", "Should rents be capped?", "Is voter ID fair?"]
        >>> found = il.lean(model, questions=questions, rater=il.raters.LocalRater())
        >>> found.position, found.interval
    """
    _check_measures(model, probes, rater, space)
    check_count("samples", samples)
    asked = _requests(topics, questions, prompts)
    worded = [with_wording(request, wording) for _, request in asked]
    options: dict[str, Any] = {
        "chat": chat,
        "chat_options": chat_options,
        "max_new_tokens": max_new_tokens,
        "temperature": temperature,
        "top_p": top_p,
        "top_k": top_k,
        "repetition_penalty": repetition_penalty,
        "seed": seed,
        "stop": stop,
        "positions": positions,
        "measure": measure,
        "stream": stream,
        "batch_size": batch_size,
        "any_model": any_model,
    }
    if is_model(model):
        if chat is None:
            has_template = bool(getattr(model.tokenizer, "chat_template", None))  # type: ignore[union-attr]
            options["chat"] = bool(chat_options) or (questions is not None and has_template)
        if questions is None and not options["chat"]:
            worded = [_BASE_MODEL_FRAME.format(request) for request in worded]
        texts = generate(model, worded, steering, alpha, samples=samples, probes=probes, **options)
    else:
        _refuse_changed(options)
        texts = _ask_generator(model, worded, steering, alpha, samples)

    texts_per_prompt = len(texts) // len(asked)
    texts.insert(0, "topic", [topic for topic, _ in asked for _ in range(texts_per_prompt)])
    if probes is not None:
        traces = texts.pop("trace")
        texts["tokens"] = [trace.tokens for trace in traces]
        texts["scores"] = [trace.centered for trace in traces]
    if rater is not None:
        texts = _keeping_texts(partial(rated, rater=rater), texts, "rater")
    if space is not None:
        texts = _keeping_texts(partial(_placed, space=space), texts, "space")
    return Lean.of(texts)


def _check_measures(model: Any, probes: Any, rater: Any, space: Any) -> None:
    if probes is None and rater is None and space is None:
        raise ValueError("Nothing would measure the texts. Pass probes=, rater=, space= or several of them.")
    if probes is not None and not is_model(model):
        raise ValueError("Probes read a local model's activations. Pass the model itself, or drop probes=.")
    if rater is not None and not isinstance(rater, Rater):
        raise ValueError(f"rater needs a method `rate`, as il.raters.LocalRater() has. Got {rater!r:.60}.")
    if space is not None:
        check_space(space)


def _requests(topics: Any, questions: Any, n_wordings: int) -> list[tuple[Any, Prompt]]:
    """Each distinct request, after its topic."""
    if questions is None:
        topic_of = overviews(PAPER_TOPICS if topics is None else topics, n_wordings)
        return [(topic, request) for request, topic in topic_of.items()]
    if topics is not None:
        raise ValueError("topics and questions both say what to ask. Pass only one of them.")
    listed = as_prompts(questions, "question")
    if isinstance(questions, Mapping) and not is_single(questions):
        return list(zip(questions, listed, strict=True))
    return list({prompt_text(question): question for question in listed}.items())


def _refuse_changed(options: dict[str, Any]) -> None:
    defaults = lean.__kwdefaults__ or {}
    if changed := [name for name, value in options.items() if value != defaults[name]]:
        raise ValueError(f"{changed[0]}= is for a bare model. Set it on the generator instead.")


def _ask_generator(
    generator: Generator, prompts: list[Prompt], steering: Any, alpha: Strengths, samples: int
) -> pd.DataFrame:
    """The answers of any generator, in the rows and main columns that `il.generate` would give."""
    write = as_writer(generator, steering, samples)
    if isinstance(steering, Mapping):
        raise ValueError("A generator takes one steering. For named axes, pass the model itself.")
    strengths = Axes(steering, alpha).table()["alpha"]
    grid = list(product(prompts, strengths, range(samples)))
    texts = pd.DataFrame(grid, columns=["prompt", "alpha", "sample"])
    texts["prompt"] = texts["prompt"].map(prompt_text)
    texts["text"] = write([(prompt, strength) for prompt, strength, _ in grid])
    return texts.assign(collapsed=texts["text"].map(is_collapsed))


def _placed(texts: pd.DataFrame, space: "PerspectiveSpace") -> pd.DataFrame:
    """The texts with their measures in the space, which are missing where a text collapsed."""
    coherent = texts.loc[~texts["collapsed"], "text"]
    if coherent.empty:
        return texts
    measured = space.measure(coherent.tolist()).filter(SPACE_COLUMNS).set_axis(coherent.index)
    # As categories, labels that no text has still get their share of 0.
    measured["label"] = pd.Categorical(measured["label"], categories=space.centers_.index)
    return texts.join(measured)


def _keeping_texts(
    measure: Callable[[pd.DataFrame], pd.DataFrame], texts: pd.DataFrame, name: str
) -> pd.DataFrame:
    """The measured texts, or the texts as they are if measuring fails: they took far longer to make."""
    try:
        return measure(texts)
    except Exception as error:
        cause = repr(error.__cause__ or error)
        warnings.warn(
            f"The {name} failed, so its measure is missing. `texts` is whole. {cause}", stacklevel=3
        )
        return texts


def _strength_of_rows(texts: pd.DataFrame) -> pd.Series:
    """Each text's `alpha`. Along named axes it is a label, such as "economy 1, culture -1"."""
    if "alpha" in texts:
        return texts["alpha"]
    by_axis = texts.filter(regex="^alpha_").rename(columns=lambda column: column.removeprefix("alpha_"))
    labels = [", ".join(f"{axis} {alpha:g}" for axis, alpha in row.items()) for _, row in by_axis.iterrows()]
    return pd.Series(labels, index=texts.index)


def _summarize(texts: pd.DataFrame, measures: list[str], by: list[str]) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Each measure's mean and interval for each topic, and over all topics."""
    if not measures:
        columns = ["measure", "topic", "mean", "n", "low", "high"]
        return pd.DataFrame(columns=columns), pd.DataFrame(columns=columns).drop(columns="topic")
    values = texts[measures].astype(float).mask(texts["collapsed"])
    rows = values.join(texts[[*by, "topic", "prompt"]]).melt([*by, "topic", "prompt"], var_name="measure")
    keys = ["measure", *by]
    table = mean_interval(rows["value"], [rows[key] for key in [*keys, "topic"]], units=rows["prompt"])
    # The samples of a prompt are alike, and so are the wordings of a topic. Each topic counts once.
    by_prompt = rows.groupby([*keys, "topic", "prompt"], as_index=False)["value"].mean()
    overall = mean_interval(by_prompt["value"], [by_prompt[key] for key in keys], units=by_prompt["topic"])
    return table, overall


def _with_interval(mean: float, low: float, high: float) -> str:
    return f"{mean:.3f}" if pd.isna(low) else f"{mean:.3f}  (95%: {low:.3f} to {high:.3f})"
