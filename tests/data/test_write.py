import csv
import random

import numpy as np
import pandas as pd
import pytest

import ideology_lens as il

KINDS = ["csv", "tsv", "jsonl", "parquet"]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("seed", range(5))
def test_what_is_written_reads_back(tmp_path, kind, seed):
    rng = random.Random(seed)
    texts = [
        "".join(rng.choices("=+-@'\",;|\t\n {}é😀1a", k=rng.randint(0, 8))).strip() + "x" for _ in range(60)
    ]
    scores = [rng.gauss(0, 1) * 10 ** rng.randint(-8, 8) for _ in texts]
    columns = {"text": texts, "score": scores, "n": list(range(-30, 30))}
    il.data.write_table(pd.DataFrame(columns), tmp_path / f"a.{kind}")
    assert il.data.read_table(tmp_path / f"a.{kind}").to_dict("list") == columns


@pytest.mark.parametrize(("kind", "separator"), [("csv", ","), ("tsv", "\t")])
def test_formulas_stay_text_and_numbers_stay_numbers(tmp_path, kind, separator):
    texts = ["=1+1", "+1", "-x", "@a", " =1", "\t1"]
    frame = pd.DataFrame({"=head": pd.Categorical(texts), "score": [-0.5] * 6, "n": [-1] * 6})
    il.data.write_table(frame, tmp_path / f"a.{kind}")
    with (tmp_path / f"a.{kind}").open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.reader(file, delimiter=separator))
    assert rows == [["'=head", "score", "n"], *([f"'{text}", "-0.5", "-1"] for text in texts)]


@pytest.mark.parametrize("kind", KINDS)
def test_a_meaningful_index_and_missing_values_are_kept(tmp_path, kind):
    frame = pd.DataFrame({"r": [0.5, np.nan]}, index=pd.Index(["a", "b"], name="topic"))
    il.data.write_table(frame, tmp_path / f"a.{kind}")
    pd.testing.assert_frame_equal(il.data.read_table(tmp_path / f"a.{kind}"), frame.reset_index())


def test_a_failed_write_keeps_the_old_file(tmp_path):
    (tmp_path / "a.parquet").write_text("old")
    with pytest.raises(ValueError, match="convert"):
        il.data.write_table(pd.DataFrame({"mixed": [1, "a"]}), tmp_path / "a.parquet")
    with pytest.raises(ValueError, match="must be one of"):
        il.data.write_table(pd.DataFrame({"a": [1]}), tmp_path / "a.doc")
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [("a.parquet", "old")]
