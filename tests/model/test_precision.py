"""bfloat16 and int8 add no rounding where a result is a small difference, and lose no edit."""

import numpy as np
import pytest
import torch
from tiny import PROMPTS

import ideology_lens as il
from ideology_lens.models.fingerprints import ModelState

ANSWERS = [" Republican", " Democrat"]


def test_a_hook_that_changes_nothing_changes_no_number_in_bfloat16(folder):
    model = il.load_model(folder("llama"), "cpu", "bfloat16")
    types = set()
    expected = il.log_probs(model, PROMPTS[:3], ANSWERS)
    with model.hooks(fwd_hooks=[("blocks.1.hook_resid_post", lambda x, hook: types.add(x.dtype))]):
        torch.testing.assert_close(il.log_probs(model, PROMPTS[:3], ANSWERS), expected, atol=1e-4, rtol=0)
    assert types == {torch.bfloat16}
    with model.hooks(fwd_hooks=il.ablation_hooks([(1, 2)])):
        assert not il.capture(model, PROMPTS[:3])[:, 1, 2].any()


def test_logits_are_not_rounded_whatever_the_size_of_the_vocabulary(folder):
    model = il.load_model(folder("llama"), "cpu", "bfloat16")
    model.original_model.lm_head.weight.data.mul_(8)
    alone, together = (il.log_probs(model, prompts, "a")[0] for prompts in (PROMPTS[:1], PROMPTS[:2]))
    torch.testing.assert_close(alone, together, atol=1e-3, rtol=0)


def test_a_scan_of_an_int8_model_is_exact_under_any_hook(folder):
    model = il.load_model(folder("llama"), "cpu", "int8")

    def effects():
        found = il.ablation.scan(model, PROMPTS[:3], il.ablation.logit_difference(), heads=[(0, 1), (1, 2)])
        return found.table["effect"]

    expected = effects()
    with model.hooks(fwd_hooks=[("blocks.1.attn.hook_pattern", lambda x, hook: None)]):
        np.testing.assert_allclose(effects(), expected, atol=1e-4)


@pytest.mark.parametrize(
    "edit", [lambda w: w.data[0].zero_(), lambda w: w.data.zero_(), lambda w: w[0].data.zero_()]
)
def test_no_edit_of_int8_weights_is_dropped_in_silence(folder, edit):
    model = il.load_model(folder("llama"), "cpu", "int8")
    assert model.blocks[0].attn.W_O.numpy().shape == (8, 8, 64)
    with pytest.raises(ValueError, match="cannot be edited"):
        edit(model.blocks[0].attn.W_O)
        il.log_probs(model, "Taxes", ANSWERS)


def test_the_least_edit_of_a_bfloat16_weight_changes_the_checksum(folder):
    model = il.load_model(folder("llama"), "cpu", "bfloat16")
    weight = model.original_model.lm_head.weight.data.view(-1)
    before = ModelState(model).checksum()
    weight[weight.abs().argmin()] *= 2
    assert ModelState(model).checksum() != before
