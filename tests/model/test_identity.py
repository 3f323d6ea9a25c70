"""Probes know their model."""

import re
import shutil

import pandas as pd
import pytest
import tiny
import torch

import ideology_lens as il

ROWS = pd.DataFrame({"prompt": [f"the vote {i}" for i in range(30)], "score": range(30)})


@pytest.fixture(scope="module")
def probes(folder):
    return il.probe(il.load_model(folder("gpt2"), "cpu"), ROWS, protocol="paper").probes


def test_another_model_of_the_same_shape_is_refused_unless_asked_for(folder, probes):
    other = il.load_model(folder("gpt2", 1), "cpu")
    for use in (
        lambda **options: il.trace(other, probes, "a", **options).scores,
        lambda **options: il.generate(other, "a", il.Steering(probes), 1, max_new_tokens=1, **options),
    ):
        with pytest.raises(ValueError, match="another model"):
            use()
        assert len(use(any_model=True)) == 1


def test_another_shape_is_always_refused(folder, probes):
    with pytest.raises(ValueError, match="shape"):
        il.trace(il.load_model(folder("mistral"), "cpu"), probes, "a", any_model=True)


def test_a_copy_is_the_same_model_in_any_precision_and_under_hooks(folder, probes, tmp_path):
    copy = shutil.copytree(folder("gpt2"), tmp_path / "copy")
    for dtype in ("float32", "bfloat16"):
        model = il.load_model(copy, "cpu", dtype)
        with model.hooks(fwd_hooks=il.Steering(probes).hooks(500)):
            steered = il.trace(model, probes, "a")
        assert steered.mean != il.trace(model, probes, "a").mean


def test_a_model_that_was_trained_on_is_another(folder, probes):
    model = il.load_model(folder("gpt2"), "cpu")
    il.trace(model, probes, "a")
    for weight in model.parameters():
        weight.detach().mul_(1.1)
    with pytest.raises(ValueError, match="another model"):
        il.trace(model, probes, "a")


def test_folded_value_biases_make_another_model(folder, probes):
    assert il.trace(tiny.hooked(folder("gpt2")), probes, "a").tokens == ["a"]
    with pytest.raises(ValueError, match="folded value biases"):
        il.trace(tiny.hooked(folder("gpt2"), fold_value_biases=True), probes, "a")


def test_a_hub_model_knows_its_commit_and_saved_files_follow_the_umask(small_model, tmp_path):
    probes = il.HeadProbes().fit(torch.rand(9, 1, 9, 64), range(9), layers=[0], model=small_model)
    assert re.fullmatch("[0-9a-f]{40}", probes.source_.identity.revision)
    probes.save(tmp_path / "probes")
    (tmp_path / "plain").touch()
    assert (tmp_path / "probes").stat().st_mode == (tmp_path / "plain").stat().st_mode
