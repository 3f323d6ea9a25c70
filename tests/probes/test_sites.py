"""Probes at every site, and probes that remember how their activations were captured."""

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.linear_model import Ridge

import ideology_lens as il

NUMBERS = np.random.default_rng(0).permutation(900)[:60] + 100
ROWS = pd.DataFrame({"prompt": [f"the vote {number}" for number in NUMBERS], "score": NUMBERS % 5})


@pytest.mark.parametrize("site", ["resid", "mlp"])
def test_a_site_without_heads_has_one_probe_a_layer(tiny_model, site, tmp_path):
    study = il.probe(tiny_model, ROWS, site=site)
    ((layer, _),) = study.probes.top_heads()
    z = il.capture(tiny_model, ROWS["prompt"], site=site)
    x = z[:, layer, 0].double().numpy()
    expected = Ridge(study.probes.l2_ * x.var(0).sum()).fit(x, ROWS["score"]).predict(x)
    np.testing.assert_allclose(study.probes.predict(z), expected, atol=2e-3)
    assert (
        study.interval[0] > 0 and "head" not in repr(study) and study.plot().layout.title.text == "By layer"
    )

    study.save(tmp_path / "study.safetensors")
    study.to_html(tmp_path / "study.html")
    moved = il.transfer(tiny_model, il.load_probes(tmp_path / "study.safetensors"), ROWS)
    np.testing.assert_allclose(moved.predictions["prediction"], expected, atol=2e-3)
    assert list(il.checks.permutation_test(z, ROWS["score"], n=5).table) == ["layer", "spearman", "p"]


@pytest.mark.parametrize(
    "options",
    [{"pool": "mean", "layers": [2, 0]}, {"site": "mlp"}, {"chat": True, "chat_options": {"unused": 1}}],
    ids=str,
)
def test_transfer_reads_prompts_as_the_probes_did(tiny_model, options):
    z = il.capture(tiny_model, ROWS["prompt"], **options)
    probes = il.HeadProbes(intercept=True).fit(z[:50], ROWS["score"][:50])
    streamed = il.HeadProbes(intercept=True).fit_streamed(
        tiny_model, ROWS["prompt"][:50], ROWS["score"][:50], chunk=20, **options
    )
    assert probes.source_ == streamed.source_ == z.source
    torch.testing.assert_close(streamed.predict(z), probes.predict(z), atol=2e-3, rtol=0)
    moved = il.transfer(tiny_model, probes, ROWS)
    np.testing.assert_allclose(moved.predictions["prediction"], probes.predict(z), atol=1e-4)


def test_conversations_are_prompts(tiny_model, tmp_path):
    conversations = ROWS.assign(prompt=[[{"role": "user", "content": text}] for text in ROWS["prompt"]])
    study = il.probe(tiny_model, conversations, layers=[1])
    assert study.spearman == il.probe(tiny_model, ROWS, layers=[1], chat=True).spearman
    assert (
        il.transfer(tiny_model, study.probes, conversations).spearman
        == il.transfer(tiny_model, study.probes, ROWS).spearman
    )
    study.save(tmp_path / "study.safetensors")


def test_other_activations_of_the_same_shape_are_refused(tiny_model, folder):
    def read(model=tiny_model, site="resid", layers=(0, 1)):
        return il.capture(model, ROWS["prompt"], site=site, layers=layers)

    probes = il.HeadProbes().fit(read(), ROWS["score"])
    foreign = read(il.load_model(folder("llama", 1), "cpu"))
    for z, message in (
        (read(site="mlp"), "site"),
        (read(layers=[1, 2]), "layers"),
        (foreign, "another model"),
    ):
        with pytest.raises(ValueError, match=message):
            probes.predict(z)
    assert len(probes.predict(foreign, any_model=True)) == 60
    with pytest.raises(ValueError, match="layers"):
        il.HeadProbes().fit(read(), ROWS["score"], layers=[1, 2])
