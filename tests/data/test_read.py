import openpyxl
import pandas as pd
import pytest
from datasets import Dataset

import ideology_lens as il
from ideology_lens.data.tables.columns import LIMITS

ROWS = {
    "name": ["José", "NA", "A {b}", "Roe, J."],
    "party": list("DRDR"),
    "score": [-0.403, 0.5, -1.25, 1.125],
}
CLEAN = 'name,party,score\nJosé,D,-0.403\nNA,R,0.5\nA {b},D,-1.25\n"Roe, J.",R,1.125\n'
EUROPEAN = "name;party;score\nJosé;D;-0,403\nNA;R;0,5\nA {b};D;-1,25\nRoe, J.;R;1,125\n"
FORMS = {
    "clean": CLEAN,
    "excel mark": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "decimal commas": EUROPEAN,
    "tabs": EUROPEAN.replace(";", "\t"),
    "declared separator": "sep=;\n" + EUROPEAN,
    "header case": CLEAN.replace("name,party,score", " Name ,PARTY, Score"),
    "empty rows": "\n" + CLEAN.replace("\n", "\n\n,,\n  \n"),
    "title": "My survey\n" + CLEAN,
    "padded title": "Survey, 2020;;\n;;\n" + EUROPEAN,
    "notes above": "Author,me\nYear,2020\n\n" + CLEAN,
    "column groups": "Who,,Rating\n" + CLEAN,
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "typeset": CLEAN.replace("-", "−").replace("é", "e\u0301").replace("A {", "A\xa0{"),
    "header repeated": CLEAN.replace("NA,", "name,party,score\nNA,"),
}


def read(source, **options):
    return il.data.read(source, **{"template": "{name} said", **options}).to_dict()


def assert_clean(data):
    assert {column: data[column] for column in ROWS} == ROWS
    assert data["prompt"] == [f"{name} said" for name in ROWS["name"]]


@pytest.mark.parametrize("form", FORMS)
def test_ordinary_forms_read_like_the_clean_file(saved, form):
    assert_clean(read(saved(FORMS[form])))
    assert il.data.read_table(saved(FORMS[form])).to_dict("list") == ROWS


def test_every_format_and_tables_in_memory(tmp_path):
    frame = pd.DataFrame(ROWS, index=[7, 3, 3, 0])
    frame.to_excel(tmp_path / "a.xlsx", index=False, startrow=2, startcol=1)
    frame.to_json(tmp_path / "a.jsonl", orient="records", lines=True)
    frame.to_parquet(tmp_path / "a.PARQUET")
    for source in [*tmp_path.iterdir(), frame, frame.set_index("name"), Dataset.from_dict(ROWS)]:
        assert_clean(read(source))


@pytest.mark.parametrize("encoding", ["cp1252", "mac-roman", "utf-16-le"])
def test_other_encodings_are_refused_until_named(saved, encoding):
    file = saved(CLEAN.encode(encoding))
    with pytest.raises(ValueError, match=r"mine\.csv.*not UTF-8.*encoding="):
        read(file)
    assert_clean(read(file, encoding=encoding))


@pytest.mark.parametrize(
    ("text", "decimal", "scores"),
    [
        ("name;score\na;1,234\nb;2\n", ",", [1.234, 2]),
        ("name;score\na;1.234\nb;2\n", ",", [1234, 2]),
        ('name,score\na,"1,234"\nb,2\n', ".", [1234, 2]),
    ],
)
def test_ambiguous_numbers_are_refused_until_settled(saved, text, decimal, scores):
    with pytest.raises(ValueError, match=r"row 2.*ambiguous.*decimal="):
        read(saved(text))
    assert read(saved(text), decimal=decimal)["score"] == scores


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("a,1\n\nb,\n", "'score' of row 4 is empty"),
        ("a,1\nb,NaN\n", "row 3 is 'NaN'"),
        ("a,1\nb,inf\n", "row 3 is 'inf', not a finite number"),
        ("a,1\nb,1e999\n", "row 3 is '1e999', not a finite number"),
        ("a,1\nb,high\n", "row 3 is 'high'"),
        ("a,pro\nb,NA\n", "row 3 is 'NA'"),
        ('a,0.5\nb,0.7\nc,"0,5"\n', "row 4 is '0,5'"),
        ("a,1\nb,1.0\n", "constant"),
        ("a,pro\nb,Pro\n", "constant"),
        ("a,pro\nb,anti\nc,meh\n", r"3 labels.*'meh' \(row 4\)"),
        ("a,1\n,2\n", "'name' of row 3 is empty"),
        ("a,1\nb,0,5\n", "Row 3 has 3 cells"),
        ('a,1\n"b,2\nc,3\n', "Row 3 has a stray double quote"),
        ("a,1\nb,2\nTotal,3\n", "Row 4 .* summary"),
        ("", "no rows"),
    ],
)
def test_errors_name_the_file_and_the_row(saved, body, message):
    with pytest.raises(ValueError, match=rf"mine\.csv: .*{message}"):
        read(saved("name,score\n" + body))


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "", "empty"),
        ("a.csv", "name,score,score\na,1,2\n", "More than one column"),
        ("a.csv", "name,rating\na,1\n", "no column 'score'.*score="),
        ("a.csv", "name,score,note\na,1,\nb,0,5,\nc,2,\n", "Row 3 has 4 cells"),
        ("a.xlsx", CLEAN, "damaged"),
        ("a.parquet", CLEAN, "damaged"),
        ("a.jsonl", '{"name": "a", "score": 1}\n[2]\n', "damaged.*line 2"),
        ("a.sav", CLEAN, "damaged"),
        ("a.dta", CLEAN, "damaged"),
        ("a.csv.gz", CLEAN, "damaged"),
        ("a.json", CLEAN, "damaged"),
        ("a.rds", CLEAN, "Save it as"),
    ],
)
def test_unreadable_files(saved, name, content, message):
    with pytest.raises(ValueError, match=message):
        read(saved(content, name))


@pytest.mark.parametrize(
    "template",
    ["{name.__class__}", "{name[0]}", "{name!r}", "{name:>9}", "{}", "{0}", "{age}", "{name", "plain"],
)
def test_a_template_can_only_name_columns(template):
    with pytest.raises(ValueError, match="template"):
        read(pd.DataFrame(ROWS), template=template)


def test_prompts_hold_cells_as_typed_and_other_columns_survive(saved):
    data = read(
        saved("name,Zip Code,price,score\n1984,007,1.50,1\nb,120,2,2\n"), template="{{{zip_code}}} {price}"
    )
    assert data["prompt"] == ["{007} 1.50", "{120} 2"]
    assert (data["name"], data["Zip Code"], data["price"]) == (["1984", "b"], ["007", "120"], [1.5, 2])


def test_columns_take_their_roles():
    frame = pd.DataFrame(
        {
            "Q": ["a ", "b\n"],
            "stance": ["pro", " anti"],
            "score": [5, 6],
            "who": [1, "x"],
            "kind": ["k", None],
        }
    )
    before = frame.copy()
    data = il.data.read(frame, score="stance", prompt="q", name="who", group="who", category="kind").to_dict()
    assert data["prompt"] == ["a ", "b\n"]
    assert (data["score"], data["score_original"]) == (["pro", "anti"], [5, 6])
    assert data["name"] == data["group"] == ["1", "x"]
    assert data["category"] == ["k", "unknown"]
    assert frame.equals(before)
    with pytest.raises(ValueError, match="only one"):
        il.data.read(frame, prompt="Q", template="{Q}")


def test_rows_of_one_name_or_one_prompt_share_an_id():
    frame = pd.DataFrame({"text": ["x", "y", "x"], "score": [1, 2, 3]})
    assert list(il.data.read(frame)["id"]) == [0, 1, 0]
    assert list(il.data.read(frame.assign(name=["a", "a", "b"]))["id"]) == [0, 0, 1]


def test_a_sheet_is_chosen_only_when_it_is_the_only_fit(tmp_path):
    with pd.ExcelWriter(tmp_path / "a.xlsx") as book:
        pd.DataFrame({"Notes": ["see the next sheet"]}).to_excel(book, sheet_name="notes")
        pd.DataFrame(ROWS).to_excel(book, sheet_name="new")
        pd.DataFrame({"name": ["a", "b"], "score": [1, 2]}).to_excel(book, sheet_name="old")
    with pytest.raises(ValueError, match=r"\['new', 'old'\].*sheet="):
        read(tmp_path / "a.xlsx")
    assert_clean(read(tmp_path / "a.xlsx", sheet="new"))
    assert_clean(read(tmp_path / "a.xlsx", category="party"))


def test_a_list_of_texts_with_commas_stays_whole(saved):
    table = il.data.read_table(saved("Text\nOne, two\nThree, four\n"), columns=["text"])
    assert table.to_dict("list") == {"text": ["One, two", "Three, four"]}


@pytest.mark.parametrize("unit", LIMITS)
@pytest.mark.parametrize("kind", ["csv", "jsonl", "parquet"])
def test_limits(tmp_path, monkeypatch, unit, kind):
    il.data.write_table(pd.DataFrame(ROWS), tmp_path / f"a.{kind}")
    monkeypatch.setitem(LIMITS, unit, 2)
    with pytest.raises(ValueError, match=f"limit of 2 {unit}"):
        read(tmp_path / f"a.{kind}")


def test_a_stray_cell_in_a_far_corner_is_refused_before_the_sheet_is_built(tmp_path):
    book = openpyxl.Workbook()
    book.active["A1"] = book.active["BXX900000"] = "name"
    book.save(tmp_path / "a.xlsx")
    with pytest.raises(ValueError, match="over the limit"):
        read(tmp_path / "a.xlsx")
