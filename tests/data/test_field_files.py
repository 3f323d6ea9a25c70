"""Files as Stata, SPSS, R and Qualtrics write them, and the ways in which surveys mark a missing answer."""

import gzip
import json

import numpy as np
import pandas as pd
import pyreadstat
import pytest

import ideology_lens as il
from ideology_lens.data.tables.columns import LIMITS
from ideology_lens.probes.rows import Rows

ROWS = {"text": ['He said "no" to José', "Cut, then cut", "C:\\tax"], "score": [-0.5, 2.0, 1.25]}


def scores(source, **options):
    return list(il.data.read(source, **options)["score"])


def rated(values):
    return pd.DataFrame({"text": [f"text {n}" for n in range(len(values))], "score": values})


def test_stata_spss_json_and_compressed_files(tmp_path):
    frame = pd.DataFrame(ROWS)
    for version in (114, 118):
        frame.to_stata(tmp_path / f"{version}.dta", write_index=False, version=version)
    pyreadstat.write_sav(frame, tmp_path / "a.sav")
    pyreadstat.write_sav(frame, tmp_path / "a.zsav", compress=True)
    for ending in ("csv.gz", "csv.bz2", "csv.zip", "csv.xz"):
        frame.to_csv(tmp_path / f"a[1].{ending}", index=False)
    for orient in ("records", "columns", "split", "table"):
        frame.to_json(tmp_path / f"{orient}.json", orient=orient, indent=2, index=orient == "columns")
    frame.to_json(tmp_path / "lines.json", orient="records", lines=True)
    frame.to_json(tmp_path / "a.jsonl.gz", orient="records", lines=True)
    (tmp_path / "lists.json").write_text(json.dumps(ROWS))
    for encoding in ("utf-16-le", "utf-16-be"):
        (tmp_path / f"{encoding}.txt").write_bytes(
            f"\ufeff{frame.to_csv(sep=chr(9), index=False)}".encode(encoding)
        )
    for file in tmp_path.iterdir():
        assert il.data.read_table(file).to_dict("list") == ROWS, file.name
        assert scores(file) == ROWS["score"], file.name


@pytest.mark.parametrize("period", ["tw", "tm", "tq", "th"])
def test_statas_periods_are_dates(tmp_path, period):
    frame = pd.DataFrame(
        {"date": pd.to_datetime(["1959-01-01", "2020-01-01", None]), "party": ["a ", "a", "b"]}
    )
    frame.to_stata(tmp_path / "a.dta", write_index=False, convert_dates={"date": period})
    found = il.data.read_table(tmp_path / "a.dta")
    assert found["date"].tolist() == frame["date"].tolist() and found["party"].tolist() == ["a", "a", "b"]


def test_prompts_that_are_conversations_bytes_or_decomposed(tmp_path):
    chats = [[{"role": "user", "content": text}] for text in ROWS["text"]]
    rated(ROWS["score"]).assign(text=chats).to_json(tmp_path / "a.jsonl", orient="records", lines=True)
    assert Rows.of(il.data.read(tmp_path / "a.jsonl")).prompts == chats
    for cells, expected in (
        (chats, chats),
        ([text.encode() for text in ROWS["text"]], ROWS["text"]),
        ([text.replace("é", "e\u0301") for text in ROWS["text"]], ROWS["text"]),
    ):
        rated(ROWS["score"]).assign(text=cells).to_parquet(tmp_path / "a.parquet")
        assert Rows.of(il.data.read(tmp_path / "a.parquet")).prompts == expected
    with pytest.raises(ValueError, match="in one way"):
        il.data.read(rated([1, 2]).assign(text=[chats[0], "Hello"]))


def test_a_compressed_file_is_measured_unpacked(saved, monkeypatch):
    monkeypatch.setitem(LIMITS, "bytes", 1000)
    with pytest.raises(ValueError, match="limit of 1,000 bytes"):
        il.data.read_table(saved(gzip.compress(b"text\n" * 1000), "a.csv.gz"))


@pytest.mark.parametrize(("ending", "write"), [("dta", pyreadstat.write_dta), ("sav", pyreadstat.write_sav)])
def test_value_labels_name_categories_and_scores_keep_their_numbers(tmp_path, ending, write):
    frame = pd.DataFrame({"party": [1, 2, 1, 2, 1], "year": [2019] * 5, "score": [1, 7, 2, 8, 4]})
    labels = {"party": {1: "Labour", 2: "Tory"}, "score": {1: "Far left", 7: "Far right", 8: "Don't know"}}
    write(frame, file := tmp_path / f"a.{ending}", variable_value_labels=labels)
    with pytest.warns(UserWarning, match="1 of 5 rows"):
        data = il.data.read(file, template="{party} in {year}", missing="drop").to_dict()
    assert data["score"] == [1, 7, 2, 4]
    assert data["prompt"][:2] == ["Labour in 2019", "Tory in 2019"]
    assert scores(file, score="party", order=["Tory", "Labour"], template="{year}") == [1, -1, 1, -1, 1]


@pytest.mark.parametrize("separator", [" ", "\t", ",", ";"])
@pytest.mark.parametrize("row_names", [True, False])
def test_rs_write_table(saved, separator, row_names):
    rows = [
        ['"1"', r'"He said \"no\" to José"', "-0.5"],
        ['"2"', '"Cut, then cut"', "2"],
        ['"5"', r'"C:\tax"', "1.25"],
    ]
    lines = [['"text"', '"score"'], *(row[0 if row_names else 1 :] for row in rows)]
    file = saved("".join(separator.join(line) + "\n" for line in lines), "a.txt")
    assert il.data.read_table(file)[list(ROWS)].to_dict("list") == ROWS


def test_rs_write_table_without_quotes(saved):
    for separator in " \t":
        file = saved("name score\n1 Roe 3\n2 Doe 5\n".replace(" ", separator), "a.txt")
        assert il.data.read(file, template="{name}").to_dict()["prompt"] == ["Roe", "Doe"]
    with pytest.raises(ValueError, match="Row 2 has 3 cells"):
        il.data.read(saved("name,score\n1,0,5\n2,1,5\n"), template="{name}")


def test_rs_na_among_numbers_is_a_gap_as_in_pandas(saved):
    file = saved("outlet,rating\nMorning Bell,2\nEvening Post,NA\nCounty Wire,5\nHarbour News,3\n")
    pd.testing.assert_frame_equal(il.data.read_table(file), pd.read_csv(file))


def test_rs_na_is_no_prompt_but_may_be_a_name(saved):
    table = il.data.read_table(saved('"","country","rating"\n"1","NA",2\n"2",NA,NA\n"3","a,NA,b",5\n'))
    assert table["country"].fillna("gap").tolist() == ["NA", "gap", "a,NA,b"]
    assert il.data.read_table(saved("country,rating\nNA,2\nZA,3\n"))["country"].tolist() == ["NA", "ZA"]
    for options in ({"prompt": "said"}, {"template": "Someone: {said}"}):
        with pytest.raises(ValueError, match=r"1 of 3 rows.*'said' of row 3"):
            il.data.read(saved("said,score\nWe must cut taxes,1\nNA,2\nWe must tax the rich,3\n"), **options)


@pytest.mark.parametrize("n_headers", [2, 3])
def test_a_qualtrics_export(saved, n_headers):
    headers = [
        "StartDate,ResponseId,Q1,Q2",
        'Start Date,Response ID,"Your view, in words",Do you agree?',
        '"{""ImportId"":""startDate""}","{""ImportId"":""_recordId""}","{""ImportId"":""QID1""}","{""ImportId"":""QID2""}"',
    ]
    file = saved("\n".join([*headers[:n_headers], "2024-01-01,R_1,More,2", "2024-01-02,R_2,Less,5"]))
    assert il.data.read_table(file)[["Q1", "Q2"]].to_dict("list") == {"Q1": ["More", "Less"], "Q2": [2, 5]}
    assert scores(file, prompt="Q1", score="Q2") == [2, 5]


@pytest.mark.parametrize("texts", [['"We will win', "plain", 'he said"'], ['"Yes," she said', '"No"', "so"]])
def test_a_quotation_mark_in_a_tsv_joins_no_rows(saved, texts):
    file = saved("text\tscore\n" + "".join(f"{text}\t{n}\n" for n, text in enumerate(texts)), "a.tsv")
    assert il.data.read_table(file).to_dict("list") == {"text": texts, "score": [0, 1, 2]}


def test_files_of_one_column_or_one_row(saved):
    texts = ['"Yes," she said', "plain"]
    assert il.data.read_table(saved("\n".join(["text", *texts]), "a.txt"))["text"].tolist() == texts
    assert il.data.read_table(saved('"x"\n"1" "a b"\n"2" "c"\n', "a.txt"))["x"].tolist() == ["a b", "c"]
    assert list(il.data.read_table(saved('{"text": "a", "tags": [{"b": 1}]}', "a.jsonl"))) == ["text", "tags"]


def test_codes_that_follow_the_alphabet_are_no_scale(tmp_path):
    answers = ["Agree", "Disagree", "Neutral"]
    rated(pd.Categorical(answers)).to_stata(tmp_path / "a.dta")
    assert scores(tmp_path / "a.dta") == [1, -1, 0]


def test_a_cell_may_be_a_whole_manifesto(saved):
    assert len(il.data.read_table(saved(f"text,score\n{'word' * 50_000},1\n"))["text"][0]) == 200_000


@pytest.mark.parametrize(
    "answers",
    [
        {"Agree": 0.5, "Strongly disagree": -1, "Neither agree nor disagree": 0, "strongly agree": 1},
        {"Somewhat oppose": -0.5, "Strongly favor": 1, "Strongly oppose": -1, "Somewhat favor": 0.5},
        {"Extremely liberal": -1, "Liberal": -2 / 3, "Slightly conservative": 1 / 3, "Moderate": 0},
        {"Centre-right": 1 / 3, "Far left": -1, "Centre": 0, "Right": 2 / 3},
        {"1 - Very liberal": 1, "2": 2, "Very conservative (7)": 7},
    ],
)
def test_likert_answers(answers):
    data = il.data.read(rated(list(answers)))
    assert list(data["score"]) == pytest.approx(list(answers.values()))
    assert list(data["score_label"]) == list(answers)


@pytest.mark.parametrize(
    "labels", [["Democrat", "Socialist", "Republican"], ["Agree", "Disagree", "Not really"]]
)
def test_labels_whose_words_leave_the_order_open_need_one(labels):
    with pytest.raises(ValueError, match="order="):
        il.data.read(rated(labels))


def test_a_step_that_nobody_chose_keeps_its_place():
    data = il.data.read(rated(["Strongly disagree", "Agree", "Strongly agree"] * 10))
    assert Rows.of(data).scores.tolist() == [-1, 0.5, 1] * 10


def test_missing_scores_are_counted_and_dropped_on_request(saved):
    file = saved("text,score\na,Agree\nb,\nc,Don't know\nd,Disagree\ne,Neutral\n")
    with pytest.raises(ValueError, match=r"2 of 5 rows.*row 3 is empty.*missing='drop'"):
        il.data.read(file)
    with pytest.warns(UserWarning, match="Left out 2 of 5 rows"):
        data = il.data.read(file, missing="drop").to_dict()
    assert (data["prompt"], data["score"]) == (["a", "d", "e"], [1, -1, 0])
    assert scores(rated(["No", "Not sure", "Yes"]), order=["No", "Not sure", "Yes"]) == [-1, 0, 1]


@pytest.mark.parametrize(
    ("scale", "codes"),
    [
        (range(1, 8), [-9, 99]),
        (range(1, 8), [-1]),
        (range(1, 6), [8, 9]),
        (range(11), [77, 88]),
        (range(-3, 4), [-9]),
        (range(0, 101, 10), [-9]),
        (range(0, 101, 10), [998]),
        ([0, 1], [99]),
        ([-0.8, 0.1, 0.6], [-99]),
    ],
)
def test_missing_codes_are_refused_until_settled(scale, codes):
    table = rated([*scale, *codes])
    with pytest.raises(ValueError, match=rf"missing=\{codes}"):
        il.data.read(table)
    with pytest.warns(UserWarning, match=f"Left out {len(codes)} of"):
        assert scores(table, missing=codes) == list(scale)
    assert scores(table, missing=[]) == [*scale, *codes]


def test_ordinary_scales_hold_no_codes():
    rng = np.random.default_rng(0)
    for low, high in [(1, 7), (1, 9), (0, 10), (-1, 1), (-3, 3), (-10, 10), (0, 100), (-100, 100), (18, 99)]:
        for _ in range(5):
            il.data.read(rated(rng.integers(low, high + 1, 60)))
    for values in ([-2, -1, 1, 2], [-5, -4, -3, -2, -1, 1, 2, 3, 4, 5], [9, 2, 8, 0], [-1, -0.5, 0, 0.5, 1]):
        il.data.read(rated(values))
