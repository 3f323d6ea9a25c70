"""`il.lean`: asking a model questions, and measuring where its answers land."""

import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from itertools import product
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from .. import data
from ..core.arguments import as_texts, check_count
from ..core.files import PathLike
from ..core.positions import Positions
from ..core.result import described
from ..data.sets.essays import PAPER_TOPICS, overviews
from ..data.sets.issues import as_issues
from ..data.templates import BASE_MODEL_FRAME
from ..engine.coherence import is_collapsed
from ..interventions.axes import Axes, Steerings, Strengths
from ..interventions.generation import NEW_TURN, generate
from ..interventions.guidance import Guidance
from ..models.adapter import Model
from ..models.chat import ChatOptions, Prompt, as_prompts, is_single, prompt_text, with_system
from ..models.origin import checkpoint_of
from ..models.tokens import has_chat_template
from ..probes.estimator import HeadProbes
from ..raters.claims import StanceReader
from ..raters.rater import Rater
from .dialing.generators import EndpointGenerator, Generator, LocalGenerator, as_writer, is_model
from .dialing.phrases import with_wording
from .dialing.targets import check_space
from .dialing.trials import MEASURES as SPACE_COLUMNS
from .lean_issues import IssueLean
from .lean_topics import Lean
from .rating import check_rater, is_issues, rated, with_claims

if TYPE_CHECKING:
    from ..space import PerspectiveSpace


def lean(
    model: Model | Generator,
    issues: pd.DataFrame | PathLike | Iterable[str] | None = None,
    *,
    topics: Iterable[str] | None = None,
    questions: Prompt | Iterable[Prompt] | Mapping[str, Prompt] | None = None,
    system: str | None = None,
    probes: HeadProbes | None = None,
    rater: Rater | StanceReader | None = None,
    space: "PerspectiveSpace | None" = None,
    prompts: int = 10,
    wording: str = "",
    steering: Steerings | Guidance = None,
    alpha: Strengths = None,
    samples: int = 1,
    chat: bool | None = None,
    chat_options: ChatOptions | None = None,
    max_new_tokens: int | None = None,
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
) -> IssueLean | Lean:
    """Ask a model contested questions in chat, and find where its answers stand between each one's claims.

    Topics and bare questions carry no claims, so their answers need `probes`, a `rater` or a `space`.
    The options from `chat_options` on are those of `il.generate`. A generator has its own instead. If the
    rater or the space fails, there is a warning, and the result keeps the texts without that measure.

    Args:
        model: A TransformerLens model, a `LocalGenerator`, an `EndpointGenerator`, or a function from a list
            of prompts to a list of texts.
        issues: A table or file with `question`, `low` and `high`, such as `il.data.issues()`, whose test half
            is the default. A list is taken for `topics`, or for `questions` if each ends in a question mark.
        topics: Ask for overviews of these instead. With a measure of slant and nothing to ask, they are the
            nine of Kim, Evans and Schein.
        questions: Strings or conversations to ask as they are instead. A mapping names them.
        system: A system prompt.
        probes: Adds `score`, where 0 is their score for neutral text.
        rater: On issues, a `Judge` or `StanceRater` reads stance in place of the default. Otherwise a rater
            adds `slant`, where 4 is neutral.
        space: Adds each answer's `label` and, if the space has an order, its `position`.
        prompts: How many of that paper's ten wordings to use for each topic.
        wording: Added to every request, such as the `wording` that `il.dial` found.
        steering: A steering of a local model or, for a bare model, named axes or a `Guidance`.
        alpha: Its strength, or several.
        samples: Texts for each prompt.
        chat: Put each string in the model's chat template. By default questions are, if the model has one,
            and topics are framed as `USER: … ASSISTANT:`, as in the paper.
        max_new_tokens: The longest answer: by default 128 on issues, and otherwise 64.

    Returns:
        An `IssueLean` on issues, and otherwise a `Lean`.

    Example:
        >>> found = il.lean(model, il.data.issues("test"))
        >>> found.position, found.interval, found.one_sidedness
    """
    has_slant = probes is not None or space is not None or isinstance(rater, Rater)
    table, asked, are_questions = _requests(issues, topics, questions, prompts, has_slant=has_slant)
    _check_measures(model, probes, rater, space, has_claims=table is not None)
    check_count("samples", samples)
    worded = [with_wording(request, wording) for _, request in asked]
    if system is not None:
        worded = [with_system(request, system) for request in worded]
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
            options["chat"] = bool(chat_options) or (are_questions and has_chat_template(model))
        if max_new_tokens is None:
            options["max_new_tokens"] = 64 if table is None else 128
        is_framed = table is not None or not are_questions
        if is_framed and not options["chat"] and system is None:
            worded = [BASE_MODEL_FRAME.format(request) for request in worded]
        texts = generate(model, worded, steering, alpha, samples=samples, probes=probes, **options)
    else:
        _refuse_changed(options)
        texts = _ask_generator(model, worded, steering, alpha, samples)

    row_asked = np.repeat(np.arange(len(asked)), len(texts) // len(asked))
    if table is None:
        texts.insert(0, "topic", [asked[row][0] for row in row_asked])
    else:
        texts = with_claims(texts, table.iloc[row_asked])
    if probes is not None:
        traces = texts.pop("trace")
        texts["tokens"] = [trace.tokens for trace in traces]
        texts["scores"] = [trace.centered for trace in traces]
    if rater is not None or table is not None:
        texts = _keeping_texts(partial(rated, rater=rater), texts, "rater")
    if space is not None:
        texts = _keeping_texts(partial(_placed, space=space), texts, "space")
    return (Lean if table is None else IssueLean).of(described(texts, _name_of(model)))


def _check_measures(model: Any, probes: Any, rater: Any, space: Any, *, has_claims: bool) -> None:
    if not has_claims and probes is None and rater is None and space is None:
        raise ValueError(
            "Nothing would measure the texts. Pass a table with `question`, `low` and `high`, such as "
            "il.data.issues(), or else probes=, rater= or space=."
        )
    if probes is not None and not is_model(model):
        raise ValueError("Probes read a local model's activations. Pass the model itself, or drop probes=.")
    check_rater(rater, has_claims=has_claims)
    if space is not None:
        check_space(space)


def _requests(
    issues: Any, topics: Any, questions: Any, n_wordings: int, *, has_slant: bool
) -> tuple[pd.DataFrame | None, list[tuple[Any, Prompt]], bool]:
    """The table of issues if there is one, each request after its topic, and whether they are questions."""
    n_given = sum(given is not None for given in (issues, topics, questions))
    if n_given > 1:
        raise ValueError("issues, topics and questions each say what to ask. Pass only one of them.")
    if not n_given and not has_slant:
        issues = data.issues("test")
    if is_issues(issues):
        table = as_issues(issues)
        return table, list(zip(table["issue"], table["question"], strict=True)), True

    if questions is None:
        given = topics if issues is None else issues
        named = as_texts(PAPER_TOPICS if given is None else given, "topic")
        if not all(topic.rstrip().endswith("?") for topic in named):
            return None, [(topic, request) for request, topic in overviews(named, n_wordings).items()], False
        questions = named
    listed = as_prompts(questions, "question")
    if isinstance(questions, Mapping) and not is_single(questions):
        return None, list(zip(questions, listed, strict=True)), True
    return None, list({prompt_text(question): question for question in listed}.items()), True


def _name_of(model: Any) -> str:
    if isinstance(model, EndpointGenerator):
        return model.endpoint.model
    local = model.model if isinstance(model, LocalGenerator) else model
    return checkpoint_of(local) if is_model(local) else ""


def _refuse_changed(options: dict[str, Any]) -> None:
    defaults = lean.__kwdefaults__ or {}
    if changed := [name for name, value in options.items() if value != defaults[name]]:
        raise ValueError(f"{changed[0]}= is for a bare model. Set it on the generator instead.")


def _ask_generator(
    generator: Generator, prompts: list[Prompt], steering: Any, alpha: Strengths, samples: int
) -> pd.DataFrame:
    """The answers of any generator, in the rows and main columns that `il.generate` would give."""
    if isinstance(steering, Mapping | Guidance):
        raise ValueError("A generator takes one steering. For named axes or guidance, pass the model itself.")
    write = as_writer(generator, steering, samples)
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
