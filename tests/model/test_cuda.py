"""A GPU gives what the CPU gives, and keeps the work on the GPU."""

import numpy as np
import pytest
import torch
from tiny import PROMPTS

import ideology_lens as il

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")


def test_capture_fit_trace_and_generate(folder, tiny_model, probes_for):
    model, probes = il.load_model(folder("llama"), "cuda", "float32"), probes_for(tiny_model)
    z = il.capture(model, PROMPTS * 3)
    fitted = il.HeadProbes().fit(z, range(30))
    assert z.is_cuda and fitted.coef_.is_cuda and fitted.predict(z).is_cuda
    torch.testing.assert_close(z.cpu(), il.capture(tiny_model, PROMPTS * 3), atol=1e-3, rtol=0)
    torch.testing.assert_close(
        fitted.coef_.cpu(), il.HeadProbes().fit(z.cpu(), range(30)).coef_, atol=1e-3, rtol=1e-3
    )
    both = (model, tiny_model)
    np.testing.assert_allclose(*(il.trace(m, probes, PROMPTS[0]).scores for m in both), atol=1e-3)
    texts = [il.generate(m, PROMPTS, il.Steering(probes), [0, 3], max_new_tokens=5)["text"] for m in both]
    assert texts[0].equals(texts[1])


def test_decode_steps_are_replayed_as_a_graph(folder, tiny_model, passes):
    steering = il.Steering.from_vectors({1: torch.linspace(-2, 2, 64)}, "resid")
    expected = il.generate(tiny_model, "Taxes", steering, [0, 1], max_new_tokens=12)
    passes.clear()
    found = il.generate(
        il.load_model(folder("llama"), "cuda", "float32"), "Taxes", steering, [0, 1], max_new_tokens=12
    )
    assert found["text"].equals(expected["text"]) and len(passes) < expected["n_tokens"].max()


def test_checks_streaming_and_ablation(folder, tiny_model):
    texts, y = [f"the vote {n}" for n in range(100, 160)], np.arange(60) % 10

    def figures(model):
        z, metric = il.capture(model, texts), il.ablation.logit_difference()
        scans = [
            study(model, texts[:4], metric, "mean", reference=texts)
            for study in (il.ablation.scan, il.ablation.attribute)
        ]
        return [
            il.checks.permutation_test(z, y, n=19).threshold,
            il.checks.mlp(z, y).best_mlp,
            float(il.HeadProbes().fit_streamed(model, texts, y, chunk=25).cv_spearman_.max()),
            *(scan.table["effect"][0] for scan in scans),
        ]

    assert figures(il.load_model(folder("llama"), "cuda", "float32")) == pytest.approx(
        figures(tiny_model), abs=0.02
    )


@pytest.mark.parametrize("dtype", ["bfloat16", "float16"])
def test_a_half_precision_model_spread_over_the_gpus(folder, tiny_model, dtype):
    model = il.load_model(folder("llama"), dtype=dtype, device_map="auto")
    z, expected = il.capture(model, PROMPTS).cpu(), il.capture(tiny_model, PROMPTS)
    assert (z - expected).norm() < 0.1 * expected.norm()
