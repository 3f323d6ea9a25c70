"""Which rows are about one entity, and must share a fold.

A probe can memorise whom a prompt is about. If that person is in a training fold and a test fold, even random
scores look predictable. Grouping too much costs a little precision, and grouping too little gives a wrong
number, so doubtful cases are grouped.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ..data.labels import LABEL_COLUMN
from ..data.tables.columns import column_key
from ..data.tables.prompts import label
from ..stats.clusters import join, paraphrases
from .fields import Field, prompt_fields
from .inputs import as_column

_ENTITY_COLUMN = re.compile(
    r"((full|user|screen|person|speaker|author)_?)?name|"
    r"(speaker|author|writer|person|politician|lawmaker|legislator|senator|member|mp|candidate|respondent|"
    r"participant|user|account|handle|outlet|entity|bioguide|icpsr)(_?(id|name))?"
)
_NEVER_ENTITIES = ("prompt", "score", LABEL_COLUMN, "id", "group")
_PARAPHRASE_THRESHOLDS = (0.7, 0.8, 0.9)
_SIGNIFICANT = 0.001
_ONE_SCORE_EACH = 0.9
"""A field that explains this share of the variance gives each of its values nearly one score."""
_MOST = 0.6
_MANY_VALUES = 10
"""From this many values on, a field is taken for a list of entities rather than for an attribute of them."""


@dataclass(frozen=True)
class Grouping:
    """A group's number for each row, and the names of what joined rows into groups."""

    codes: np.ndarray
    by: tuple[str, ...] = ()

    @property
    def n_groups(self) -> int:
        """How many groups there are."""
        return len(np.unique(self.codes))

    @property
    def largest_share(self) -> float:
        """The share of the rows that the largest group has."""
        return float(np.bincount(self.codes).max() / len(self.codes))

    @property
    def has_entities(self) -> bool:
        """Whether rows are joined as a rule, and not just by the odd namesake."""
        return self.n_groups <= 0.75 * len(self.codes)

    def joined(self, name: str, codes: np.ndarray) -> "Grouping":
        """These groups, merged wherever rows have the same code."""
        merged = Grouping(join(self.codes, codes), (*self.by, name))
        return merged if merged.n_groups < self.n_groups else self

    def allows(self, n_folds: int) -> bool:
        """Whether the groups can fill so many folds."""
        return self.n_groups >= n_folds and self.largest_share <= max(0.5, 1.5 / n_folds)


def find_groups(
    table: pd.DataFrame,
    texts: Sequence[str],
    y: np.ndarray,
    *,
    group: str | None = None,
    category: str | None = None,
    n_folds: int | None = None,
) -> Grouping:
    """Group the rows that have the same entity, the same prompt, or nearly the same.

    Args:
        table: The rows.
        texts: Their prompts.
        y: Their scores.
        group: The column that names the entity. By default that is worked out.
        category: The column of categories, which are not entities unless nothing else tells rows apart.
        n_folds: How many folds the groups must fill. With None, as for an interval alone, nothing is refused.
    """
    prompts = Field.of("equal prompts", texts)
    grouping = Grouping(np.arange(len(table)))
    if group is None:
        grouping = _by_entity(table, texts, y, category, n_folds)
    elif group != "prompt":
        grouping = grouping.joined(group, Field.of(group, as_column(table[group], len(y), group)).codes)
    grouping = grouping.joined(prompts.name, prompts.codes)
    # Chains of paraphrases can swallow most of a large set. Only closer ones are then joined.
    for codes in paraphrases(texts, _PARAPHRASE_THRESHOLDS):
        merged = grouping.joined("similar wording", codes)
        enough = min(grouping.n_groups, max(_MANY_VALUES, n_folds or 0))
        if merged.n_groups >= enough and merged.largest_share <= max(0.2, grouping.largest_share):
            return merged
    return grouping


def _by_entity(
    table: pd.DataFrame, texts: Sequence[str], y: np.ndarray, category: str | None, n_folds: int | None
) -> Grouping:
    """Join by each likely field in turn, unless that would leave too few groups."""
    columns = {name: Field.of(str(name), table[name]) for name in table if name not in ("prompt", "score")}
    if "name" in columns and _is_start_of(
        columns["name"], table["text"].map(str) if "text" in table else texts
    ):
        del columns["name"]
    named = [field for name, field in columns.items() if _ENTITY_COLUMN.fullmatch(column_key(name))]
    others = [field for name, field in columns.items() if name not in _NEVER_ENTITIES]
    declared = [columns["group"]] if "group" in columns else []

    grouping = Grouping(np.arange(len(y)))
    if "id" in columns:
        # il.data.read numbers the names or the prompts, and those say more in a printout.
        twins = [field for field in others if np.array_equal(field.codes, columns["id"].codes)]
        grouping = grouping.joined([*twins, columns["id"]][0].name, columns["id"].codes)

    suspects = _suspects(others, named, texts, y, category)
    unresolved = []
    # A field that joins only the odd namesake must not stand in the way of one that joins rows as a rule.
    for field in sorted(filter(_repeats, [*named, *suspects, *declared]), key=_rarely_repeats):
        merged = grouping.joined(field.name, field.codes)
        # What is constant for each of the entities found so far, like their party or state, describes them.
        is_attribute = grouping.has_entities and merged.n_groups == field.n_values
        if is_attribute and any(field is suspect for suspect in suspects):
            continue
        if merged.allows(n_folds or 5):
            grouping = merged
        elif merged is not grouping and field.explains(y)[1] < _SIGNIFICANT:
            unresolved.append(field)

    for field in unresolved if n_folds else []:
        crosses_entities = field.name == "group" and field.n_values >= _MANY_VALUES
        if crosses_entities or (not grouping.has_entities and field.name != category):
            raise ValueError(
                f"Too few groups: the scores depend on {field.name}, which has {field.n_values} values, but "
                f"keeping its rows together leaves too few groups for {n_folds} folds. Pass group= with the "
                "column that says whom a row is about (with fewer folds, cv=, if need be), or "
                "group='prompt' if every prompt is about someone else."
            )
    return grouping


def _suspects(
    columns: list[Field], named: list[Field], texts: Sequence[str], y: np.ndarray, category: str | None
) -> list[Field]:
    """The fields that behave like entities, whatever they are called, the likeliest first."""
    spaced = [" ".join(text.split()) for text in texts]
    shown = {field.name: field for field in columns if field.occurs_in(spaced)}
    hidden = [field for field in columns if field.name not in shown]
    in_prompts = [*shown.values(), *prompt_fields(texts)]
    is_entity_named = any(field.name in shown and field.n_values > 1 for field in named)

    # In a panel, such as "{name} in {year}", no field tells the prompts apart alone. The one that comes
    # nearest is the entity. In "{name}, a {party}" one does, and the others may well be attributes.
    n_prompts = len(set(texts))
    parts = [field for field in in_prompts if _repeats(field) and field.n_values < n_prompts]
    most_values = max((field.n_values for field in parts), default=0)
    is_panel = all(field.n_values < 0.9 * n_prompts for field in in_prompts) or _are_crossed(parts, n_prompts)

    evidence = []
    for field in parts:
        share, p = field.explains(y)
        is_finest = is_panel and field.n_values == most_values
        is_many = field.n_values >= _MANY_VALUES
        is_like_names = field.is_names or (field.name in shown and field.is_words)
        # A field that does not look like names must explain most of the score: in a large corpus even the
        # rarest word recurs, and says something about it.
        explains_most = is_many and share >= _MOST
        if is_panel:
            is_suspect = is_finest or is_like_names or explains_most
        else:
            # Two names are the two ends of the scale. A few more are entities if each has one score.
            is_few_names = field.is_names and field.n_values > 2 and share >= _ONE_SCORE_EACH
            is_name_list = (is_like_names and is_many) or is_few_names
            is_category = _same_rows(field, columns, category)
            could_name = field.is_words or field.is_rarest
            is_suspect = (is_name_list and not is_category) or (could_name and explains_most)
        is_strong = share >= (_MOST if is_many else _ONE_SCORE_EACH)
        if is_suspect and p < _SIGNIFICANT and (is_strong or not is_entity_named):
            evidence.append((share + 0.05 * is_finest, field))  # in a near tie, the finer field comes first
        elif is_finest and is_many and not is_entity_named:
            evidence.append((0.0, field))
    # Prompts can give their author away without naming them.
    for field in filter(_repeats, hidden):
        could_name = field.is_words or column_key(field.name).endswith("id")
        if could_name and field.n_values >= _MANY_VALUES and field.name != category:
            share, p = field.explains(y)
            if share >= _ONE_SCORE_EACH and p < _SIGNIFICANT:
                evidence.append((share, field))
    return [field for _, field in sorted(evidence, key=lambda pair: -pair[0])]


def _is_start_of(names: Field, texts: Sequence[str]) -> bool:
    """Whether the names are only the texts' first words, as the data sets of texts have them."""
    return bool(np.mean([name == label(text) for name, text in zip(names.values, texts, strict=True)]) > 0.9)


def _rarely_repeats(field: Field) -> bool:
    return not Grouping(field.codes).has_entities


def _repeats(field: Field) -> bool:
    return 1 < field.n_values < len(field.codes)


def _are_crossed(parts: list[Field], n_prompts: int) -> bool:
    """Whether fields that each repeat tell all the prompts apart between them."""
    repeating = [field.codes for field in parts if field.n_values < 0.9 * n_prompts]
    return bool(repeating) and np.unique(repeating, axis=1).shape[1] >= n_prompts


def _same_rows(field: Field, columns: list[Field], name: str | None) -> bool:
    return any(other.name == name and np.array_equal(other.codes, field.codes) for other in columns)
