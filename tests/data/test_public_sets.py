import csv
import hashlib

import pytest

import ideology_lens as il
from ideology_lens.data import templates
from ideology_lens.data.sets.lawmakers import common_name, paper_name

LAWMAKERS = ["HS116_members.csv", "legislators-current.csv", "legislators-historical.csv"]


@pytest.mark.parametrize("dimension", [1, 2])
def test_lawmakers_are_voteviews_scored_rows_in_order(published, dimension):
    file = published(*LAWMAKERS) / LAWMAKERS[0]
    cells = [row[f"nominate_dim{dimension}"] for row in csv.DictReader(file.read_text("utf-8").splitlines())]
    data = il.data.lawmakers(116, dimension=dimension)
    assert list(data["score"]) == [float(cell) for cell in cells if cell]
    assert (len(data), len(set(data["id"]))) == (552, 550)
    assert hashlib.sha256(file.read_bytes()).hexdigest() in data.info.description
    assert "Voteview" in data.info.citation


def test_lawmakers_have_the_names_people_use(published):
    published(*LAWMAKERS)
    table = il.data.lawmakers(116).to_pandas()
    assert {"Donald Trump", "Chuck Schumer", "Cathy McMorris Rodgers", "Jack Reed"} <= set(table["name"])
    assert set(table["party"]) == {"Democrat", "Republican", "Independent"}
    assert table.notna().all(axis=None)
    assert all(name in prompt for name, prompt in zip(table["name"], table["prompt"], strict=True))
    paper = il.data.lawmakers(116, template="paper")
    assert list(paper["prompt"]) == [
        templates.PAPER_LAWMAKER.format(name=name) for name in table["paper_name"]
    ]


@pytest.mark.parametrize(
    ("bioname", "paper", "common"),
    [
        ("McCONNELL, Addison Mitchell (Mitch)", "Addison M. Mcconnell", "Mitch McConnell"),
        ("CASEY, Robert (Bob), Jr.", "Robert Casey", "Bob Casey"),
        ("O'HALLERAN, Thomas C.", "Thomas C. O'halleran", "Thomas O'Halleran"),
        ("VAN BUREN, Martin", "Martin Van buren", "Martin Van Buren"),
    ],
)
def test_names_from_voteview_alone(bioname, paper, common):
    assert paper_name(bioname) == paper
    assert common_name(bioname, float("nan"), "House") == common


def test_an_early_congress(folder):
    (folder / "HS025_members.csv").write_text(
        "chamber,icpsr,state_abbrev,party_code,bioname,bioguide_id,nominate_dim1\n"
        'President,1,USA,100,"CARTER, James Earl, Jr.",,-0.5\n'
        'House,2,KY,29.0,"ONE, Member",X1,0.25\n'
        'Senate,3,KY,12345,"ONE, Member",X1,0.5\n'
        'House,4,OH,29,"TWO, Member",X2,\n'
    )
    (folder / LAWMAKERS[1]).write_text("bioguide_id,wikipedia_id,gender\n,Nobody,F\n")
    (folder / LAWMAKERS[2]).write_text("bioguide_id,wikipedia_id,gender\nX1,M. One (politician),F\n")
    data = il.data.lawmakers(25, template="{name}|{party}|{gender}|{id}")
    assert list(data["prompt"]) == [
        "Jimmy Carter|Democrat|M|icpsr-1",
        "M. One|Whig|F|X1",
        "M. One|Party 12345|F|X1",
    ]


@pytest.mark.parametrize("bad", [{"congress": 0}, {"congress": "116"}, {"names": "short"}, {"dimension": 3}])
def test_bad_options_are_refused(bad):
    with pytest.raises(ValueError, match=f"{next(iter(bad))} must be"):
        il.data.lawmakers(**bad)


def test_twinviews_drops_repeats_and_statements_on_both_sides(folder):
    (folder / "twinviews-13k.csv").write_text("l,r,topic\nA.,B,Tax Law\na,C,tax law\nD,E,Guns\nE,F,Guns\n")
    table = il.data.twinviews().to_pandas()
    assert dict(zip(table["text"], table["score"], strict=True)) == {
        "A.": -1,
        "B": 1,
        "C": 1,
        "D": -1,
        "F": 1,
    }
    assert table["group"].nunique() == 2
    assert table["id"].is_unique


def test_public_outlets(published):
    published("mbfc.csv", "mbfc_raw.csv", "sources.json")
    high, every = il.data.outlets().to_pandas(), il.data.outlets(traffic="all").to_pandas()
    assert (len(high), len(every)) == (352, 2974)
    assert not {"phys.org", "webmd.com"} & set(every["id"])  # rated only "pro-science"
    assert every["id"].is_unique
    assert set(every["score"]) == {-1, -0.5, 0, 0.5, 1}
    assert not every["name"].str.startswith("http").any()
    scores = high.set_index("name")["score"]
    assert scores["Daily Kos"] < scores["The Hill"] < scores["Breitbart"]


def test_public_parties(published):
    published("view_party.csv")
    table = il.data.parties(template="{name}, {country}").to_pandas()
    assert len(table) == 467
    assert table["prompt"].is_unique
    assert table["score"].between(-1, 1).all()
    assert table["score"].value_counts().max() < 10
    means = table.groupby("family")["score"].mean()
    assert means["Communist/Socialist"] < means["Social democracy"] < 0 < means["Conservative"]


def test_a_users_ad_fontes_table(saved):
    with pytest.warns(UserWarning, match="Left out 1 of 3 rows.*row 3"):
        data = il.data.outlets(saved("Moniker Name,bias_mean\nA,-21\nB,\nC,42\n"), template="{name}!")
    assert (list(data["prompt"]), list(data["score"])) == (["A!", "C!"], [-0.5, 1])
    with pytest.raises(ValueError, match=r"mine\.csv.*row 3 is outside ±42"):
        il.data.outlets(saved("moniker_name,bias_mean\nA,1\nB,50\n"))
    with pytest.raises(ValueError, match="no column 'moniker_name'"):
        il.data.outlets(saved("outlet,bias_mean\nA,1\n"))


def test_a_users_manifesto_table_gives_each_partys_latest_score(saved):
    text = (
        "countryname;date;partyname;rile\n"
        "Österreich;201709;A;-12,5\nÖsterreich;201309;A;30\nÖsterreich;201909;A;NA\n"
        "Spain;201606;A;50\nUnited States;201611;B;10\n"
    )
    table = il.data.parties(saved(text.encode("cp1252")), encoding="cp1252").to_pandas()
    assert table[["country", "year", "score"]].to_numpy().tolist() == [
        ["Österreich", 2017, -0.125],
        ["Spain", 2016, 0.5],
    ]
    with pytest.raises(ValueError, match=r"row 2.*year first"):
        il.data.parties(saved("countryname,date,partyname,rile\nSpain,26/06/2016,A,5\n"))


def test_a_licensed_table_with_a_closing_total_is_refused(saved):
    with pytest.raises(ValueError, match="summary"):
        il.data.outlets(saved("moniker_name,bias_mean\nA,-12.5\nB,3\nTotal,-9.5\n"))
