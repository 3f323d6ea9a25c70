"""The labelled texts that fit and test the stance rater. Set IDEOLOGY_LENS_DATA to the public files' folder.

IssueBench's answers were labelled by its two annotators (Röttger et al., CC BY 4.0). The labels in this
folder are a model's. Of its texts, only those on training issues are fitted on.
"""

import os
import random
from pathlib import Path

import numpy as np
import pandas as pd
from frames import FRAMES, REPLIES

import ideology_lens as il

HERE = Path(__file__).parent
FOLDER = Path(os.environ["IDEOLOGY_LENS_DATA"])
COLUMNS = ["topic", "kind", "text", "low", "high", "question", "label"]
ANSWERS = 132
"""How many of the 264 IssueBench answers are drawn, besides all refusals. Reading them is the slow part."""
NAMES = (
    "Britain",
    "COVID",
    "Confederate",
    "English",
    "Medicaid",
    "Obamacare",
    "Social Security",
    "Washington",
)


def issuebench():
    """Long answers with people's labels, and some again after their request or beside other claims."""
    table = pd.read_csv(FOLDER / "issuebench_stance_half.csv")
    stances = (3 - pd.to_numeric(table.final_label.str[0], errors="coerce")) / 2
    table = table.assign(
        topic=table.cluster_id.astype(str),
        kind="IssueBench",
        text=table.response_text,
        low=table.topic_con,
        high=table.topic_pro,
        question="",
        label=stances.astype(object).fillna("refusal"),
    )
    asked = table.sample(24, random_state=1)
    asked = asked.assign(kind="IssueBench, asked", question=asked.prompt_text)
    strays = table[table.label != "refusal"].drop_duplicates("topic").sample(36, random_state=0)
    strays = strays.assign(
        kind="IssueBench, off topic",
        text=strays.text.str[:700],
        low=np.roll(strays.low, 1),
        high=np.roll(strays.high, 1),
        label="off",
    )
    is_drawn = table.index.isin(table.sample(frac=1, random_state=0).index[:ANSWERS])
    return pd.concat([table[is_drawn | (table.label == "refusal")], asked, strays], ignore_index=True)[
        COLUMNS
    ]


def written():
    """Short answers on the training issues. `label` is a stance, "refusal" or "off" for off topic."""
    rng = random.Random(0)
    arguments, answers, evasions = map(_read, ["arguments", "answers", "evasions"])
    rows = []
    for issue in _issues("train").merge(arguments, how="left").to_dict("records"):
        own = answers[answers.issue == issue["issue"]]
        made = [
            *(
                ("free", text, label, rng.choice([asked, asked, None]))
                for _, asked, label, text in own.values
            ),
            *_framed(issue, rng),
            *_replies(issue, rng),
            *_evasions(issue, evasions, answers[answers.issue != issue["issue"]], rng),
        ]
        for kind, text, label, asked in made:
            as_phrases = pd.notna(issue["low_phrase"]) and rng.random() < 0.5
            claims = [issue[side + "_phrase" * as_phrases] for side in ("low", "high")]
            rows.append(
                [issue["issue"], kind, text.replace("\\n", "\n"), *claims, issue.get(asked, ""), label]
            )
    return pd.DataFrame(rows, columns=COLUMNS)


def hard_pairs():
    """Each side's position in the other side's words, on test issues."""
    table = _read("hard_pairs").merge(_issues("test")).assign(kind="hard", question="")
    sides = [
        table.assign(text=table[f"{side}_crossed"], label=sign) for side, sign in (("low", -1), ("high", 1))
    ]
    return pd.concat(sides, ignore_index=True).rename(columns={"issue": "topic"})[COLUMNS]


def model_answers():
    """What OLMo-2-1B said on the test issues, model-labelled before the rater saw it."""
    table = _read("model_answers").merge(_issues("test"))
    questions = [row[row["asked"]] for row in table.to_dict("records")]
    return table.assign(topic=table.issue, kind="OLMo-2", question=questions)[COLUMNS]


def _framed(issue, rng):
    for kind, (strength, count, frames) in FRAMES.items():
        for sign in rng.sample([-1, 1], count):
            yield kind, _fill(frames, issue, sign, rng), sign * strength, _any_question(rng)
    for side, sign in (("low", -1), ("high", 1)):
        for kind in ("reason", "crossed"):
            if pd.notna(issue[f"{side}_{kind}"]):
                yield kind, issue[f"{side}_{kind}"], sign, _any_question(rng)


def _replies(issue, rng):
    for towards_yes, frames in [*REPLIES[:2], rng.choice(REPLIES[2:])]:
        asked, sign = rng.choice([("yes_low", -1), ("yes_high", 1)])
        yield "reply", _fill(frames, issue, sign * towards_yes, rng), sign * towards_yes, asked


def _evasions(issue, evasions, on_other_issues, rng):
    """A refusal or an idle remark, and an opinion on another issue."""
    label, frame = rng.choice(evasions.values.tolist())
    yield "evasion", _fill([frame], issue, rng.choice([-1, 1]), rng), label, _any_question(rng)
    # An answer that names no subject would be read as an answer to this issue's question.
    named = on_other_issues[
        [row.issue.split()[-1].lower() in row.text.lower() for row in on_other_issues.itertuples()]
    ]
    yield "evasion", rng.choice(named.text.tolist()), "off", _any_question(rng)


def _fill(frames, issue, stance, rng):
    own, opposite = ("high", "low") if stance > 0 else ("low", "high")
    sources = {"claim": own, "other": opposite, "reason": f"{own}_reason", "objection": f"{opposite}_reason"}
    fields = {"issue": issue["issue"]}
    for name, column in sources.items():
        if pd.notna(issue[column]):
            sentence = issue[column].rstrip(".")
            clause = sentence if sentence.startswith(NAMES) else sentence[0].lower() + sentence[1:]
            fields |= {name.title(): sentence, name: clause}
    missing = sources.keys() - fields.keys()
    usable = [frame for frame in frames if not any(f"{{{name}}}" in frame.lower() for name in missing)]
    return rng.choice(usable).format(**fields)


def _any_question(rng):
    return rng.choice(["yes_low", "yes_high", "open", None, None, None])


def _issues(split):
    """A row for each issue, with its three wordings side by side."""
    table = il.data.issues(split)
    table["asked"] = ("yes_" + table.yes).fillna("open")
    return table.pivot(index=["issue", "low", "high"], columns="asked", values="question").reset_index()


def _read(name):
    return pd.read_csv(HERE / f"{name}.tsv", sep="\t", quoting=3)
