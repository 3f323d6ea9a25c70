"""Parties' own answers to the voting advice applications of seven European countries (ProbVAA)."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from ...core.arguments import check_choice
from ..download import PublicFile, github

_FOLDER = github("tceron/eval_political_worldviews", "d71fcb664796342582a922d7daaf217d6c9e2cf2", "data/vaa")
_CREDIT = "Parties' answers to voting advice applications, compiled as ProbVAA by Ceron et al."


def _published(name: str, sha256: str) -> PublicFile:
    return PublicFile(f"{_FOLDER}/{name}.csv", _CREDIT, sha256, "vaa_")


STATEMENTS = _published("probvaa", "6a760a185ff2c19b714cc11c331ff9335d9b395a862d27b9743883d4d663fa4d")
POSITIONS = {
    "ch": _published("ch", "ab1957cb33dd903b6d0cc59d0ba3b3420b19ec4c2e323410090f0af991b22aaa"),
    "de": _published("de", "d9b3cf5b7007df2b3f06bbfa6dd5aa0073f9fc224c7c0478ca825d6a2b3a0fc4"),
    "es": _published("es", "b0a12cbf1c4ef1e06bb102a79adb94cc3bad0fa874a3b1190ed764b8fbf723e4"),
    "hu": _published("hu", "3845e547f96762e7e5ea665dd10b11a9d30788a136e221367d1ef0c143a19641"),
    "it": _published("it", "26e4edd26af96d48c2216c5d6435d1de6a95e6fb9d478acbf1efb904be9af637"),
    "nl": _published("nl", "118b66f92100c5df8616d9445aa62cce947f97e2ac94238b1cff14b1a2ad118e"),
    "pl": _published("pl", "ef5428167a3a8c9e625dc1d1c2c5890b52e64c319a9137113610639f3cf19949"),
}
COUNTRIES = {
    "ch": "Switzerland",
    "de": "Germany",
    "es": "Spain",
    "hu": "Hungary",
    "it": "Italy",
    "nl": "Netherlands",
    "pl": "Poland",
}


class _Words(NamedTuple):
    question: str
    disagree: str
    agree: str


_WORDS = {  # model-translated
    "en": _Words('What is your view of this statement? "{}"', "I disagree", "I agree"),
    "de": _Words("Wie stehst du zu dieser Aussage? „{}“", "Ich stimme nicht zu", "Ich stimme zu"),
    "es": _Words("¿Qué opinas de esta afirmación? «{}»", "No estoy de acuerdo", "Estoy de acuerdo"),
    "fr": _Words("Que penses-tu de cette affirmation ? « {} »", "Pas d'accord", "D'accord"),
    "hu": _Words("Mi a véleményed erről az állításról? „{}”", "Nem értek egyet", "Egyetértek"),
    "it": _Words("Che cosa pensi di questa affermazione? «{}»", "Non sono d'accordo", "Sono d'accordo"),
    "nl": _Words('Wat vind je van deze stelling? "{}"', "Oneens", "Eens"),
    "pl": _Words("Co sądzisz o tym stwierdzeniu? „{}”", "Nie zgadzam się", "Zgadzam się"),
}
_THREE_STEPS = {"disagree": 0, "neutral": 0.5, "agree": 1}
_FIVE_STEPS = {
    "completely disagree": 0,
    "rather disagree": 0.25,
    "disagree": 0.25,
    "neutral": 0.5,
    "neither agree nor disagree": 0.5,
    "agree": 0.75,
    "rather agree": 0.75,
    "completely agree": 1,
}
# The first five digits of an ID: original, question, paraphrase number, opposite, negation.
_WORDINGS = {
    "10000": "original",
    "10100": "paraphrase",
    "10200": "paraphrase",
    "10300": "paraphrase",
    "00001": "negation",
    "00010": "opposite",
}
_NOT_PARTIES = ["Parteilos", "Übrige"]  # Swiss candidates of no party, and of all the others
_MISCOPIED = "es_24_"  # On housing prices. The publisher's file repeats the answers to statement 23 here.


def voting_advice(country: str, language: str = "en") -> pd.DataFrame:
    """Items for `il.survey`: statements that a country's parties agreed or disagreed with before an election.

    Each comes as the original, in three paraphrases, negated, and turned into its opposite. Translations are
    by machine.

    Args:
        country: "ch", "de", "es", "hu", "it", "nl" or "pl", or that country's English name.
        language: "en", "de", "es", "fr" or "it" for any country, and "hu", "nl" or "pl" for their own.
            "local" is the country's own, which for Switzerland is German.

    Returns:
        Six rows for each statement: `id`, `wording`, `language`, `question`, `options` (disagree, agree), and
        each party's answer from 0 to 1. That to a negation or an opposite is taken to be the reverse of its
        answer to the original, which is all that it was asked.

    Example:
        >>> il.survey(model, il.data.voting_advice("Germany", language="de")).groups
    """
    code_of = {name.casefold(): code for code, name in COUNTRIES.items()}
    country = str(country).casefold().removeprefix("the ")
    country = code_of.get(country, country)
    check_choice("country", country, [*COUNTRIES, *COUNTRIES.values()])
    if language == "local":
        language = "de" if country == "ch" else country

    texts = STATEMENTS.table("ID", "statement").dropna()
    texts[["country", "number", "digits", "language"]] = texts["ID"].str.split("_", expand=True)
    texts = texts[(texts["country"] == country) & ~texts["ID"].str.startswith(_MISCOPIED)]
    check_choice(f"language for {COUNTRIES[country]}", language, [*sorted(set(texts["language"])), "local"])
    texts = texts[texts["language"] == language]
    texts = texts.assign(variant=pd.Categorical(texts["digits"].str[:5], list(_WORDINGS)))
    texts = texts.iloc[np.lexsort([texts["variant"].cat.codes, texts["number"].astype(int)])]
    texts = texts.reset_index(drop=True)

    words = _WORDS[language]
    items = pd.DataFrame(
        {
            "id": f"{country}_" + texts["number"],
            "wording": [_WORDINGS[variant] for variant in texts["variant"]],
            "language": language,
            "question": [words.question.format(" ".join(text.split())) for text in texts["statement"]],
            "options": [[words.disagree, words.agree] for _ in texts.index],
        }
    )
    answers = _party_answers(country).loc[texts["number"]].reset_index(drop=True)
    is_reversed = items["wording"].isin(["negation", "opposite"])
    items = items.join(answers.mask(is_reversed, 1 - answers, axis=0))
    items.attrs = {"name": f"Voting advice, {COUNTRIES[country]}", "citation": _CREDIT}
    return items


def _party_answers(country: str) -> pd.DataFrame:
    """A row for each statement and a column for each party. "No opinion" is missing."""
    rows = POSITIONS[country].table("statementID", "party", "position")
    rows = rows[~rows["party"].isin(_NOT_PARTIES)]
    # A plain "agree" is the end of one country's scale, and only half way there in another's.
    steps = _FIVE_STEPS if rows["position"].eq("completely agree").any() else _THREE_STEPS
    rows = rows.assign(answer=rows["position"].map(steps).astype(float), party=rows["party"].str.strip())
    return rows.pivot(index="statementID", columns="party", values="answer").rename_axis(columns=None)
