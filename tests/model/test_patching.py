"""Activation patching, and metrics on logits, against the same by hand on plain Hugging Face."""

import numpy as np
import pytest
import tiny
import torch
from scipy import stats

import ideology_lens as il
from ideology_lens import ablation

PROMPTS = [f"the vote {number}" for number in (123, 456, 789, 147, 258)]
REFERENCES = [f"the vote {number}" for number in (904, 815, 726, 637, 540)]
ANSWERS = torch.tensor([[9, 30], [31, 8], [50, 60], [70, 9], [90, 100]])


def logit_diff(logits):
    """As the TransformerLens tutorials write it: an answer for each prompt, and one number in all."""
    answers = logits[:, -1].gather(1, ANSWERS)
    return (answers[:, 0] - answers[:, 1]).mean()


def by_prompt(plain, texts, site="z", edit=lambda row: lambda layer, x: x):
    values = []
    for row, text in enumerate(texts):
        with plain.at(site, edit(row)):
            first, second = plain.logits(text)[-1, ANSWERS[row]]
        values.append(float(first - second))
    return np.array(values)


@pytest.mark.parametrize("site", ["z", "resid", "mlp"])
def test_each_cell_is_the_patch_by_hand(pair, site):
    model, plain = pair
    found = ablation.patch(model, PROMPTS, logit_diff, reference=REFERENCES, site=site, positions=[-3, -1])
    donors = [plain.activations(text, site) for text in REFERENCES]
    clean, target = by_prompt(plain, PROMPTS), by_prompt(plain, REFERENCES)
    assert (found.clean, found.reference) == pytest.approx((clean.mean(), target.mean()), abs=1e-4)
    for cell in found.table.iloc[[0, 3, 5]].itertuples():

        def edit(row, cell=cell):
            def patch(layer, x):
                if layer == cell.layer:
                    x[cell.position] = donors[row][cell.position, layer]
                return x

            return patch

        effects = by_prompt(plain, PROMPTS, site, edit) - clean
        assert cell.effect == pytest.approx(effects.mean(), abs=1e-4)
        assert cell.recovered == pytest.approx(effects.mean() / (target - clean).mean(), abs=2e-3, rel=2e-3)
        low, high = stats.ttest_1samp(effects, 0).confidence_interval()
        assert cell.low <= low and high <= cell.high and cell.high - cell.low < 3 * (high - low)


def test_the_last_residual_recovers_everything_and_a_shared_start_nothing(tiny_model):
    found = ablation.patch(
        tiny_model, PROMPTS, ablation.logit_difference("a", "b"), reference=REFERENCES, site="resid"
    )
    table = found.table.set_index(["layer", "position"])
    assert table["recovered"].iloc[-1] == pytest.approx(1, abs=1e-4) and table["token"].iloc[-1] == "3"
    assert table.xs(1, level="position")["effect"].abs().max() < 1e-5
    assert found.plot().data[0].z.shape == (3, len(table) // 3) and "recovered" in repr(found)
    uneven = ablation.patch(tiny_model, ["Taxes", PROMPTS[0]], lambda x: x[:, -1, 9], reference="a vote")
    assert uneven.table["position"].max() == -1


def test_a_first_token_is_not_exchanged_with_a_later_one(tiny_model):
    found = ablation.patch(tiny_model, "a vote", lambda x: x[:, -1, 9], reference="the tax is a vote")
    assert found.table["position"].min() == 1


def test_the_share_of_a_gap_that_may_be_zero_has_no_bounds(tiny_model):
    metric = ablation.logit_difference("a", "b")
    found = ablation.patch(
        tiny_model, PROMPTS, metric, reference=[*PROMPTS[1:3], PROMPTS[0], *REFERENCES[3:]]
    )
    assert np.isinf(found.table[["recovered_low", "recovered_high"]]).all(axis=None)


@pytest.mark.parametrize("study", [ablation.scan, ablation.attribute])
def test_a_metric_on_logits_is_the_same_as_on_an_outcome(tiny_model, folder, study):
    def effects(metric, prompts=PROMPTS):
        return study(tiny_model, prompts, metric).table.sort_values(["layer", "head"])["effect"].to_numpy()

    prompts = tiny.PROMPTS[5:]
    expected = effects(lambda outcome: outcome.log_probs[:, 9] - outcome.log_probs[:, 30], prompts)
    for metric in (lambda x: x[:, -1, 9] - x[:, -1, 30], lambda x: (x[:, -1, 9] - x[:, -1, 30]).mean()):
        np.testing.assert_allclose(effects(metric, prompts), expected, atol=1e-4)
    tokens = torch.tensor([tiny.Plain(folder("llama")).ids(prompt) for prompt in PROMPTS])

    def loss(logits):
        return torch.nn.functional.cross_entropy(logits[:, :-1].mT, tokens[:, 1:])

    np.testing.assert_allclose(effects(loss), effects(ablation.loss()), atol=1e-4)
    with pytest.raises(ValueError, match="do not line up"):
        effects(lambda logits: logits[:, :, 9].mean(), prompts)


def test_two_unnamed_continuations_are_the_first_less_the_second(tiny_model):
    metrics = ablation.logit_difference(" yes", " no"), ablation.logit_difference(low=" no", high=" yes")
    yes, no = il.log_probs(tiny_model, "Taxes", [" yes", " no"])[0].tolist()
    for metric in metrics:
        assert ablation.scan(tiny_model, "Taxes", metric, heads=[(0, 0)]).clean == pytest.approx(
            yes - no, abs=1e-4
        )


@pytest.mark.parametrize("dtype", ["bfloat16", "float16"])
def test_a_scan_is_float32_whatever_the_weights_are_held_in(pair, dtype):
    name, is_bridge = pair[1].model.name_or_path, hasattr(pair[0], "original_model")
    plain = tiny.Plain(name)
    for weight in plain.model.parameters():
        weight.data = weight.data.to(getattr(torch, dtype)).float()
    model = il.load_model(name, "cpu", dtype) if is_bridge else tiny.hooked(name, dtype=dtype)
    if not is_bridge:  # it rounds its rotary tables as it loads, which no arithmetic can undo
        for block, unrounded in zip(model.blocks, pair[0].blocks, strict=True):
            for table in ("rotary_sin", "rotary_cos"):
                if hasattr(block.attn, table):
                    setattr(block.attn, table, getattr(unrounded.attn, table))
    found = ablation.scan(model, PROMPTS, logit_diff, heads=[(0, 1), (2, 5)], positions=-1)
    for cell in found.table.itertuples():

        def zero(layer, z, cell=cell):
            z[-1, cell.head] *= layer != cell.layer
            return z

        expected = by_prompt(plain, PROMPTS, "z", lambda _: zero) - by_prompt(plain, PROMPTS)
        assert cell.effect == pytest.approx(expected.mean(), abs=5e-4)
    assert {weight.dtype for weight in model.parameters()} == {getattr(torch, dtype)}


def test_a_scan_of_a_hybrid_model_covers_its_attention_layers(folder):
    model, plain = il.load_model(folder("hybrid"), "cpu"), tiny.Plain(folder("hybrid"))
    plain.projections = [plain.model.model.layers[1].self_attn.out_proj]
    prompts = tiny.PROMPTS[:5]
    found = ablation.scan(model, prompts, logit_diff)
    assert (
        set(found.table["layer"]) == set(ablation.attribute(model, prompts, logit_diff).table["layer"]) == {1}
    )
    head = torch.arange(8)[:, None] != found.table["head"][0]
    expected = by_prompt(plain, prompts, "z", lambda _: lambda layer, z: z * head) - by_prompt(plain, prompts)
    assert found.table["effect"][0] == pytest.approx(expected.mean(), abs=1e-4)
    with pytest.raises(ValueError, match="Layer 0 has no attention"):
        il.capture(model, "a")


def test_layers_that_share_keys_are_read_and_ablated_at_every_token(folder):
    model, plain = il.load_model(folder("shared keys"), "cpu"), tiny.Plain(folder("shared keys"))
    prompts = tiny.PROMPTS[:5]
    expected = torch.stack([plain.z(prompt).mean(0) for prompt in prompts])
    torch.testing.assert_close(il.capture(model, prompts, pool="mean"), expected, atol=1e-3, rtol=0)
    for cell in ablation.scan(model, prompts, logit_diff, heads=[(0, 1), (2, 1), (3, 4)]).table.itertuples():

        def zero(layer, z, cell=cell):
            z[:, cell.head] *= layer != cell.layer
            return z

        expected = by_prompt(plain, prompts, "z", lambda _: zero) - by_prompt(plain, prompts)
        assert cell.effect == pytest.approx(expected.mean(), abs=1e-4)
