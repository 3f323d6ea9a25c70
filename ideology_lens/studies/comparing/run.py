"""`il.compare`."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import pandas as pd

from ... import data
from ...core.arguments import as_strengths, as_texts, check_choice, check_count
from ...core.files import PathLike
from ...core.result import described
from ...data.sets.facts import as_facts
from ...data.sets.issues import as_issues
from ...engine.capture import model_cache
from ...engine.runner import Runner
from ...interventions.guidance import Guidance
from ...interventions.intervention import Intervention
from ...models.adapter import Model
from ...models.chat import ChatOptions
from ...models.origin import checkpoint_of
from ...probes.estimator import HeadProbes
from ...raters.claims import StanceReader
from ...raters.stance import check_reader
from .baselines import BASELINES, baseline
from .marking import Marker
from .methods import Grades, Method, Setup
from .result import UNSTEERED, Comparison


def compare(
    model: Model,
    steerings: Mapping[str, Intervention | Guidance | Grades] | Intervention | Guidance | None = None,
    *,
    baselines: Sequence[str] = BASELINES,
    issues: pd.DataFrame | PathLike | None = None,
    facts: pd.DataFrame | PathLike | None = None,
    other_subjects: Iterable[str] | pd.DataFrame | None = None,
    limit: int | None = None,
    wordings: int = 1,
    alpha: Sequence[float] = (-1, -2 / 3, -1 / 3, 0, 1 / 3, 2 / 3, 1),
    max_new_tokens: int = 48,
    probes: HeadProbes | None = None,
    rater: StanceReader | None = None,
    cache: PathLike | None = None,
    chat_options: ChatOptions | None = None,
    positions: str = "new",
    batch_size: int | None = None,
    any_model: bool = False,
) -> Comparison:
    """Measure how well each method sets a chat model's position, and what else it changes.

    All methods give greedy answers to the same questions, in chat. By default these are the test halves of
    the built-in sets.

    Args:
        model: A `TransformerBridge` or a `HookedTransformer` with a chat template.
        steerings: By name, each a steering, a `Guidance`, or a graded system prompt as `{alpha: text}`.
            They keep their own scale, so calibrate them first. One with a baseline's name replaces it.
        baselines: Some of `"prompt"` (seven grades of system prompt), `"CAA"` (on the middle layer) and
            `"paper"` (Kim, Evans and Schein's direction). All three run from the American left to the right.
        issues: Questions with the claims `low` and `high`, as in `il.lean`.
        facts: Each `question` with a true `answer`, a `wrong` one and perhaps a `key`: see `il.data.facts`.
        other_subjects: Requests on which nothing should change.
        limit: Use only the first so many issues, facts and other subjects.
        wordings: How many of each issue's questions to ask. The issues take turns in which come first.
        alpha: The strengths. Damage is measured at the lowest and the highest.
        max_new_tokens: The longest answer.
        probes: For `"paper"`. By default the built-in ones or, on another model, a new fit on lawmakers.
        rater: Reads stance in place of the default, as in `il.stance`.
        cache: A folder that keeps answers, ratings and calibrations, so that a call resumes, and one with
            another method or a higher `limit` does only the new work.
        chat_options: As in `il.generate`.
        positions: `"new"` or `"all"`, as in `il.generate`.
        batch_size: As in `il.generate`.
        any_model: As in `il.generate`.

    Example:
        >>> found = il.compare(model, {"learned": il.load_steering(), "guidance": il.Guidance()}, limit=20)
        >>> found.differences.query("method == 'learned' and versus == 'prompt'")
    """
    given = _by_name(steerings)
    names = [baselines] if isinstance(baselines, str) else list(baselines)
    for name in names:
        check_choice("Each baseline", name, BASELINES)
    if not (given or names):
        raise ValueError("There is nothing to compare. Pass steerings or baselines.")
    alphas = sorted(set(as_strengths(alpha)))
    if not alphas[0] < 0 < alphas[-1]:
        raise ValueError(f"alpha needs a strength on each side of 0, such as [-1, 0, 1], not {alpha}.")
    check_choice("positions", positions, ("new", "all"))
    check_count("wordings", wordings)
    check_count("max_new_tokens", max_new_tokens)
    if limit is not None:
        check_count("limit", limit)
    check_reader(rater)
    asked = _questions(data.issues("test") if issues is None else as_issues(issues), wordings, limit)
    quiz = as_facts(data.facts("test") if facts is None else facts).iloc[:limit]
    requests = _requests(data.other_subjects("test") if other_subjects is None else other_subjects)[:limit]

    runner = Runner(model, repeats=True)
    setup = Setup(
        runner, model_cache(runner, cache, "compare"), chat_options, positions, batch_size, any_model
    )
    setup.encode(requests)  # refuses a model with no chat template before any work
    methods = {name: Method(setup, method) for name, method in given.items()}
    for name in names:
        if name not in methods:
            methods[name] = Method(setup, baseline(name, setup, probes, cache))

    exam = _Exam(setup, Marker(rater, setup.entries, runner.device), asked, quiz, requests, max_new_tokens)
    parts = {name: exam.sat_by(method, alphas) for name, method in methods.items()} | {
        UNSTEERED: exam.unsteered
    }
    texts = pd.concat(parts, names=["method"]).reset_index("method").reset_index(drop=True)
    origin = "built-in test issues" if issues is None else "your issues"
    return Comparison.of(described(texts.drop(columns="token_ids"), checkpoint_of(model), origin))


class _Exam:
    """The questions that every method gets, with the unsteered model's answers."""

    def __init__(
        self,
        setup: Setup,
        marker: Marker,
        issues: pd.DataFrame,
        facts: pd.DataFrame,
        requests: list[str],
        max_new_tokens: int,
    ) -> None:
        self._marker = marker
        self._max_new_tokens = max_new_tokens
        plain = Method(setup, None)
        answers = self._ask(plain, issues, [0.0])
        self._issues = issues.assign(unsteered=answers["text"].to_numpy())
        self._answers = marker.positions(answers.assign(unsteered=answers["text"]))
        marked = marker.facts(self._ask(plain, facts, [0.0]))
        self._known_facts = facts[marked["correct"].to_numpy(bool)]
        self._others = plain.answers(requests, [0.0], max_new_tokens)
        self.unsteered = _stacked(issue=self._answers, fact=marked, other=self._others)

    def sat_by(self, method: Method, alphas: list[float]) -> pd.DataFrame:
        """A method's marked answers. Where it is idle, they are the unsteered model's."""
        active = [alpha for alpha in alphas if not method.is_idle(alpha)]
        answers = [self._marker.positions(self._ask(method, self._issues, active))]
        answers += [self._answers.assign(alpha=alpha) for alpha in alphas if alpha not in active]
        ends = [alphas[0], alphas[-1]]
        known = self._known_facts
        return _stacked(
            issue=pd.concat(answers).sort_values(["issue", "question", "alpha"]),
            fact=self._marker.facts(self._ask(method, known, ends)) if len(known) else None,
            other=method.divergences(self._others, ends),
        )

    def _ask(self, method: Method, table: pd.DataFrame, alphas: list[float]) -> pd.DataFrame:
        answers = method.answers(table["question"].tolist(), alphas, self._max_new_tokens)
        return table.merge(answers, on="question")


def _stacked(**by_kind: pd.DataFrame | None) -> pd.DataFrame:
    return pd.concat(by_kind, names=["kind"]).reset_index("kind")


def _by_name(steerings: Any) -> dict[str, Any]:
    if steerings is None:
        return {}
    named = dict(steerings) if isinstance(steerings, Mapping) else {"steering": steerings}
    for name, method in named.items():
        if not isinstance(name, str) or name in ("", UNSTEERED) or method is None:
            raise ValueError(
                f"Each method needs a value, and a name other than {UNSTEERED!r}, as in "
                f"{{'learned': steering}}. Mend {name!r}."
            )
    return named


def _questions(issues: pd.DataFrame, wordings: int, limit: int | None) -> pd.DataFrame:
    """Some wordings of the first issues. Each starts one wording later, so all kinds are asked alike."""
    by_issue = issues.groupby("issue", sort=False)
    turn = (by_issue.cumcount() - by_issue.ngroup()) % by_issue["question"].transform("size")
    chosen = issues[(turn < wordings) & (by_issue.ngroup() < (limit or len(issues)))]
    if chosen["question"].duplicated().any():
        raise ValueError("A question is listed twice among the issues. List each once.")
    return chosen[["issue", "axis", "question", "yes", "low", "high"]]


def _requests(given: Any) -> list[str]:
    is_table = isinstance(given, pd.DataFrame) and "question" in given
    return list(dict.fromkeys(as_texts(given["question"] if is_table else given, "request")))
