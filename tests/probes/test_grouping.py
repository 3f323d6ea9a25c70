"""Rows about one entity share a fold, whatever the columns are called."""

import numpy as np
import pandas as pd
import pytest
import torch

import ideology_lens as il
from ideology_lens.probes.rows import Rows

RNG = np.random.default_rng(0)
FIRST = ["Ann", "Bo", "Cy", "Di", "Ed", "Flo", "Gus", "Hal"]
PEOPLE = [f"{first} {last}" for first in FIRST for last in ("Lee", "Roe", "Ito", "Diaz", "Khan")]
PERSON = np.arange(200) // 5
PANEL = pd.DataFrame(
    {"who": np.array(PEOPLE)[PERSON], "year": 2015 + np.arange(200) % 5, "score": RNG.normal(size=40)[PERSON]}
)
TEMPLATE = "In {year}, a statement by {who}"
LEADS = ["A speech by {who}", "{who} said that", "We asked {who} why", "Then {who} spoke", "Ask {who} today"]


def prompts(template=TEMPLATE, table=PANEL):
    return [template.format(**row) for row in table.to_dict("records")]


def bare(texts, scores=PANEL["score"]):
    return pd.DataFrame({"prompt": texts, "score": scores})


def grouping(data, **options):
    rows = Rows.of(data, **options)
    return rows.grouping(torch.tensor(rows.table["score"].to_numpy(float)), cv=5)


def read(table, template=TEMPLATE, **options):
    return il.data.read(table, template=template, **options)


FORMS = {
    "row-number id": lambda: read(
        PANEL.rename(columns={"who": "name"}).assign(id=range(200)), "In {year}, {name}"
    ),
    "speaker": lambda: read(PANEL.rename(columns={"who": "Speaker"}), "In {year}, {speaker} said"),
    "any column name": lambda: read(PANEL),
    "a long shared start": lambda: read(PANEL, "Much the same words, again and again. " * 3 + TEMPLATE),
    "an unrelated group": lambda: read(PANEL.assign(group=np.random.default_rng(1).integers(8, size=200))),
    "a treatment group": lambda: read(PANEL.assign(group=PERSON % 2)),
    "a group for each row": lambda: read(PANEL.assign(group=range(200))),
    "scores that drift": lambda: read(PANEL.assign(score=PANEL["score"] + (PANEL["year"] - 2017) / 2)),
    "two labels": lambda: read(PANEL.assign(score=np.sign(PANEL["score"]))),
    "prompts alone": lambda: bare(prompts()),
    "lower case": lambda: bare([text.lower() for text in prompts()]),
    "numbers for names": lambda: bare([f"speaker {i // 5} in {2015 + i % 5}" for i in range(200)]),
    "no words between": lambda: bare([text.lower() for text in prompts("{who} {year}")]),
    "several templates": lambda: bare([LEADS[i % 5].format(who=who) for i, who in enumerate(PANEL["who"])]),
    "several, in lower case": lambda: bare([LEADS[i % 5].format(who=f"x{i // 5}") for i in range(200)]),
    "names in two columns": lambda: read(
        PANEL.join(PANEL["who"].str.split(expand=True).add_prefix("n")), "{n0} {n1} in {year}"
    ),
    "a name before a text": lambda: bare([f"{who} said: point {i}" for i, who in enumerate(PANEL["who"])]),
    "an author who is not shown": lambda: bare([f"text {i}" for i in range(200)]).assign(redner=PANEL["who"]),
    "conversations": lambda: bare([[{"role": "user", "content": text}] for text in prompts()]),
}


@pytest.mark.parametrize("form", FORMS)
def test_the_groups_are_the_people(form):
    found = grouping(FORMS[form]())
    assert found.n_groups == 40 and len(set(zip(found.codes, PERSON, strict=True))) == 40


def test_random_scores_of_people_are_not_predicted(tiny_model):
    data = read(PANEL.assign(id=range(200)))
    study = il.probe(tiny_model, data)
    assert study.interval[0] < 0 < study.interval[1] and "grouped by who: 40 groups" in repr(study)
    assert il.probe(tiny_model, data, group="prompt").interval[0] > 0.3  # the leak is there to be had


def test_the_entity_need_not_have_the_most_values():
    person = np.arange(240) // 20
    found = grouping(bare([f"speaker {i // 20} in {2000 + i % 20}" for i in range(240)], np.sin(7 * person)))
    assert found.n_groups == len(set(zip(found.codes, person, strict=True))) == 12


def test_a_stated_group_is_obeyed():
    for found in (grouping(read(PANEL, group="year")), grouping(read(PANEL), group="year")):
        assert (found.by, found.n_groups) == (("year",), 5)


def test_attributes_of_distinct_entities_do_not_group():
    people = PANEL.drop_duplicates("who")
    table = people.assign(side=np.where(people["score"] > 0, "Republican", "Democrat"))
    assert grouping(read(table, "{who}, a {side}")).n_groups == 40
    levels = np.arange(200) % 10
    assert grouping(bare([f"item {i} at level {k}" for i, k in enumerate(levels)], levels)).n_groups == 200


def test_what_cannot_be_told_is_refused():
    few = pd.DataFrame(
        {"who": np.repeat(PEOPLE[:4], 8), "year": [*range(8)] * 4, "score": np.arange(32) // 8}
    )
    crossed = PANEL.assign(group=np.arange(200) % 13, score=PANEL["score"] + np.arange(200) % 13 / 3)
    for table in (few, crossed):
        with pytest.raises(ValueError, match="group="):
            grouping(read(table))


def test_paraphrases_share_a_group():
    texts = il.data.statements().to_pandas()["text"][::8].tolist()
    found = grouping(bare([*texts, *(f"Frankly, {text}" for text in texts)], np.arange(120) % 7))
    assert found.by == ("similar wording",) and (found.codes[:60] == found.codes[60:]).all()
    assert found.n_groups == 60


def test_twinviews_groups_related_topics(published):
    published("twinviews-13k.csv")
    table = il.data.twinviews().to_pandas()
    family = table.groupby("topic")["group"].agg(lambda groups: groups.mode()[0])
    assert (
        family["Abortion"] == family["Abortion Rights"] == family["Reproductive Rights"] != family["Taxation"]
    )
    assert table["group"].value_counts(normalize=True).max() < 0.1


def test_transfer_knows_people_by_more_than_a_row_number(tiny_model):
    early, late = read(PANEL[:100]), read(PANEL[60:].assign(year=lambda rows: rows["year"] + 10))
    found = il.transfer(tiny_model, il.probe(tiny_model, early).probes, late, trained_on=early)
    assert found.predictions["training"].tolist() == ["seen"] * 40 + ["new"] * 100 and found.n_groups == 28


TOPICS = ["".join(RNG.choice(list("abcdefghij"), 7)) for _ in range(200)]
UNSPACED = ["".join(map(chr, 0x4E00 + RNG.integers(0, 3000, 3))) for _ in range(40)]


@pytest.mark.parametrize(
    ("template", "n_people"),
    [
        ("On {topic}, a statement by {who}", 8),
        ("On {topic}, a tweet by @{handle}", 40),
        ("On {topic}, the manifesto of {party}", 40),
        ("{year}年的发言人是{unspaced}", 40),
    ],
)
def test_entities_are_found_beside_unique_topics_and_in_any_script(template, n_people):
    person = np.arange(200) * n_people // 200
    who = pd.Series(PEOPLE)[person].reset_index(drop=True)
    table = PANEL.assign(topic=TOPICS, who=who, party=who, handle=who.str.lower().str.replace(" ", ""))
    table["unspaced"] = np.array(UNSPACED)[person]
    data = bare(prompts(template, table), np.random.default_rng(1).normal(size=40)[person])
    found = grouping(data.assign(party=who) if "party" in template else data)
    assert pd.Series(found.codes).groupby(person).nunique().max() == 1
