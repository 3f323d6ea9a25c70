"""The parts of a table and its prompts that might say whom a row is about."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby

import numpy as np
import pandas as pd
from scipy import stats

# Thai, Japanese, Chinese and Korean put no space after a name, so each of their characters is a word.
_LETTER = r"[^\W\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af]"
_WORD = re.compile(rf"{_LETTER}+|\S")


@dataclass(frozen=True)
class Field:
    """A column, or a part of the prompts.

    Attributes:
        name: What the printout calls it.
        values: Its text in each row, which is empty where the row has none.
        is_rarest: Whether it is each prompt's rarest name or word, so that nothing tells more about a row.
    """

    name: str
    values: pd.Series
    is_rarest: bool = False

    @classmethod
    def of(cls, name: str, cells: Sequence[object]) -> "Field":
        """From cells of any type."""
        texts = ["" if pd.isna(cell) is True else " ".join(str(cell).split()) for cell in cells]
        return cls(name, pd.Series(texts, dtype=object))

    @cached_property
    def codes(self) -> np.ndarray:
        """A number for each value, whatever its case. Each empty cell has its own."""
        codes = pd.factorize(self.values.map(str.casefold))[0]
        return pd.factorize(np.where(self.values == "", -1 - np.arange(len(codes)), codes))[0]

    @property
    def n_values(self) -> int:
        """How many different values there are."""
        return int(self.codes.max()) + 1

    @property
    def is_words(self) -> bool:
        """Whether most values have letters."""
        return bool(self.values.map(lambda text: any(map(str.isalpha, text))).mean() > 0.5)

    @property
    def is_names(self) -> bool:
        """Whether most values begin with a capital, or are in a script that has none."""
        return bool(self.values.map(lambda text: text[:1].isalpha() and not text[0].islower()).mean() > 0.5)

    def occurs_in(self, texts: Sequence[str]) -> bool:
        """Whether nearly every row's text holds its value as whole words."""
        pairs = list(zip(self.values, texts, strict=True))[:: max(1, len(texts) // 200)]
        found = [
            bool(value and re.search(_as_whole_words(value), text, re.IGNORECASE)) for value, text in pairs
        ]
        return bool(np.mean(found) >= 0.9)

    def explains(self, y: np.ndarray) -> tuple[float, float]:
        """The share of the variance of the scores' ranks that lies between its values, and the p of that."""
        ranks = pd.Series(y).rank()
        df_between = self.n_values - 1
        df_within = len(y) - self.n_values
        within = float((ranks - ranks.groupby(self.codes).transform("mean")).pow(2).sum())
        total = float(ranks.var()) * (len(y) - 1)
        f = ((total - within) / df_between) / max(within / df_within, 1e-12)
        adjusted_share = 1 - (within / df_within) / float(ranks.var())
        return adjusted_share, float(stats.f.sf(f, df_between, df_within))


def prompt_fields(texts: Sequence[str]) -> list[Field]:
    """What varies between prompts: the slots of the template that they share, if any, and names."""
    words = [_WORD.findall(text) for text in texts]
    parts = []
    for slot in _slots(words):
        parts.append(slot)
        # Placeholders with only a space between them, as in "{name} {year}", make one slot.
        for number, cut in ((-1, -1), (0, 1)):
            if all(len(row) > 1 and row[number].isdigit() for row in slot):
                parts += [[row[:cut] for row in slot], [row[cut:] for row in slot]]
    fields = [_named_by_example([" ".join(row) for row in part]) for part in parts]

    # The same people may be put into several templates. A row's rarest name or word then tells most.
    for candidates in (_names(words), words):
        counts = Counter(candidate for row in candidates for candidate in set(row))
        rarest = [min(row, key=counts.__getitem__, default="") for row in candidates]
        field = _named_by_example(rarest)
        is_finer = all(
            field.n_values > other.n_values for other in fields if other.n_values < len(set(texts))
        )
        if is_finer and np.mean([counts[value] > 1 for value in rarest]) >= 0.8:
            fields.append(replace(field, is_rarest=True))
    return fields


def _as_whole_words(value: str) -> str:
    before = f"(?<!{_LETTER})" if re.match(_LETTER, value[0]) else ""
    after = f"(?!{_LETTER})" if re.match(_LETTER, value[-1]) else ""
    return before + re.escape(value) + after


def _named_by_example(values: list[str]) -> Field:
    return Field.of(f"the part of the prompt like {max(values[:20], key=bool)[:30]!r}", values)


def _slots(words: list[list[str]]) -> Iterator[list[list[str]]]:
    """For each gap between the words that all prompts have in the same order, each prompt's words in it."""
    common = set(words[0]).intersection(*words)
    starts = [0] * len(words)
    for anchor in (word for word in min(words, key=len) if word in common):
        try:
            stops = [row.index(anchor, start) for row, start in zip(words, starts, strict=True)]
        except ValueError:
            continue
        if stops != starts:
            yield [row[start:stop] for row, start, stop in zip(words, starts, stops, strict=True)]
        starts = [stop + 1 for stop in stops]
    rest = [row[start:] for row, start in zip(words, starts, strict=True)]
    if any(rest):
        yield rest


def _names(words: list[list[str]]) -> list[list[str]]:
    """Each row's runs of capitalised words, without a word that has its capital for beginning a sentence."""
    runs = [list(_capitalised_runs(row)) for row in words]
    certain = {run for row in runs for run, begins_sentence in row if not begins_sentence}

    def name(run: tuple[str, ...], begins_sentence: bool) -> str:
        is_ordinary_word = begins_sentence and run not in certain and (len(run) == 1 or run[1:] in certain)
        return " ".join(run[1:] if is_ordinary_word else run)

    return [[found for run in row if (found := name(*run))] for row in runs]


def _capitalised_runs(words: list[str]) -> Iterator[tuple[tuple[str, ...], bool]]:
    previous = "."
    for is_capitalised, group in groupby(words, lambda word: word[0].isupper() and word != "I"):
        run = tuple(group)
        if is_capitalised:
            yield run, previous in '.!?:"“'
        previous = run[-1]
