import json
import shutil
from pathlib import Path

import pandas as pd
import pytest
import torch
from huggingface_hub import hf_hub_download
from sklearn.base import clone
from typer.testing import CliRunner

from ideology_lens.cli.space import app
from ideology_lens.core import files as _files
from ideology_lens.space import PerspectiveSpace, load_space


@pytest.mark.parametrize("recipe", ["linear", "cosine"])
def test_one_file_opens_without_the_encoder_it_came_from(encoder, train, test, order, tmp_path, recipe):
    folder = shutil.copytree(encoder, tmp_path / "encoder")
    space = PerspectiveSpace(folder, recipe=recipe, epochs=1, learning_rate=1e-2)
    space.fit(train.text, train.label, order).save(tmp_path / "a.space")
    shutil.rmtree(folder)
    load_space(tmp_path / "a.space").save(tmp_path / "a.space")
    loaded = load_space(tmp_path / "a.space")
    assert [file.name for file in tmp_path.iterdir()] == ["a.space"]
    assert (loaded.recipe, loaded.order_) == (recipe, order)
    texts = [*test.text, "elm and wind " * 50]
    pd.testing.assert_frame_equal(loaded.measure(texts), space.measure(texts))
    assert repr(loaded.evaluate(test.text, test.label)) == repr(space.evaluate(test.text, test.label))


def test_a_file_cannot_write_outside_its_scratch_folder(space, tmp_path):
    space.save(tmp_path / "a.space")
    tensors, info = _files.load(tmp_path / "a.space", "space")
    tensors[f"before/{'../' * 20}{tmp_path}/stray"] = torch.ones(1, dtype=torch.uint8)
    _files.save(tmp_path / "a.space", "space", tensors, info)
    with pytest.raises(ValueError, match="outside"):
        load_space(tmp_path / "a.space")
    assert not (tmp_path / "stray").exists()


def run(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).output


def test_the_commands_fit_and_measure(space, encoder, train, test, tmp_path):
    numbers = {"west": -1, "middle": 0, "east": 1}
    a, b, file, out = (tmp_path / name for name in ("a.csv", "b.csv", "s.space", "out.csv"))
    train.assign(label=train.label.map(numbers)).to_csv(a, index=False)
    test.assign(label=test.label.map(numbers)).to_csv(b, index=False)
    assert "macro_f1" in run("fit", a, "-o", file, "--order=-1, 0,1", "--encoder", encoder, "--test", b)
    assert "24 texts" in run("measure", file, b, "-o", out)
    table = pd.read_csv(out)
    assert list(table.label) == list(test.label.map(numbers))
    assert list(table.space_position) == pytest.approx(space.position(test.text), abs=1e-4)
    with pytest.raises(ValueError, match="an input"):
        run("measure", file, b, "-o", b)


def test_several_encoders_are_joined_and_saved(encoder, train, test, order, tmp_path):
    both = PerspectiveSpace([encoder, (encoder, 1)]).fit(train.text, train.label, order=order)
    alone = PerspectiveSpace(encoder).fit(train.text, train.label, order=order)
    assert both.embed(test.text).shape[1] == alone.embed(test.text).shape[1] + 32
    assert (
        both.evaluate(test.text, test.label).frozen_macro_f1
        == alone.evaluate(test.text, test.label).frozen_macro_f1
    )
    both.save(tmp_path / "space")
    assert load_space(tmp_path / "space").measure(test.text).equals(both.measure(test.text))
    with pytest.raises(ValueError, match="has 2 layers"):
        PerspectiveSpace((encoder, 3)).fit(train.text, train.label)


def test_an_int8_space_is_as_good_and_gives_the_same_alone_and_after_saving(
    space, train, test, order, tmp_path
):
    rounded = clone(space).set_params(dtype="int8").fit(train.text, train.label, order)
    positions = rounded.position(test.text)
    assert 0 < abs(positions - space.position(test.text)).max() < 0.05
    assert [rounded.position(text)[0] for text in test.text] == pytest.approx(positions, abs=1e-5)
    rounded.save(tmp_path / "space")
    assert load_space(tmp_path / "space").measure(test.text).equals(rounded.measure(test.text))


def test_a_file_holds_the_training_texts_only_on_request(space, train, tmp_path):
    for keep in (False, True):
        space.save(tmp_path / "a.space", keep_texts=keep)
        assert (
            json.dumps(train.text.iloc[0]) in json.dumps(_files.load(tmp_path / "a.space", "space")[1])
        ) == keep
        loaded = load_space(tmp_path / "a.space")
        assert loaded.training_["text"].notna().all() == keep
        assert loaded.evaluate(train.text, train.label).n_in_training == len(train)
        loaded.plot()


def test_an_encoder_from_the_hub_is_named_and_held_only_on_request(train, test, tmp_path):
    name = "sentence-transformers/all-MiniLM-L6-v2"
    space = PerspectiveSpace((name, 1)).fit(train.text, train.label)
    space.save(tmp_path / "named")
    load_space(tmp_path / "named").save(tmp_path / "held", keep_encoders=True)
    assert (tmp_path / "named").stat().st_size < 200_000
    commit = Path(hf_hub_download(name, "config.json")).parent.name
    for file, origins in ("named", {"before": {"name": [name, 1], "revision": commit}}), ("held", {}):
        assert _files.load(tmp_path / file, "space")[1]["origins"] == origins
        assert load_space(tmp_path / file).measure(test.text).equals(space.measure(test.text))
