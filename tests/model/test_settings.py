"""What was said once, of probes, prompts or positions, is neither lost nor ignored."""

import datetime

import pandas as pd
import pytest
import torch
from tiny import PROMPTS

import ideology_lens as il

TEXTS = [f"the vote {number * 37}" for number in range(24)]
SCORES = [number % 2 for number in range(24)]


@pytest.fixture(scope="module")
def chat_probes(tiny_model):
    z = il.capture(tiny_model, TEXTS, chat=True, chat_options={"date": datetime.date(2025, 7, 4)})
    return il.HeadProbes(k=4).fit(z, SCORES)


def test_ablation_and_generation_read_as_the_probes_were_fitted(tiny_model, chat_probes):
    found = il.ablation.scan(tiny_model, TEXTS, il.ablation.probe_reading(chat_probes), heads=[(0, 0)])
    expected = chat_probes.predict(il.capture(tiny_model, TEXTS, chat=True)).mean()
    assert found.clean == pytest.approx(float(expected), abs=1e-4)
    row = il.generate(tiny_model, "Taxes", probes=chat_probes, chat=True, max_new_tokens=2).iloc[0]
    answered = [{"role": "user", "content": "Taxes"}, {"role": "assistant", "content": "Yes"}]
    assert row.trace.neutral == pytest.approx(il.trace(tiny_model, chat_probes, [answered])[0].neutral)


def test_a_date_among_the_chat_options_is_saved(chat_probes, tmp_path):
    chat_probes.save(tmp_path / "probes")
    assert il.load_probes(tmp_path / "probes").source_.chat_options == {"date": "2025-07-04"}


def test_transfer_does_not_guess_the_pooling_of_an_array(tiny_model):
    z = il.capture(tiny_model, TEXTS, pool="mean")
    data = pd.DataFrame({"prompt": TEXTS, "score": SCORES})
    expected = il.transfer(tiny_model, il.HeadProbes().fit(z, SCORES), data).spearman
    probes = il.HeadProbes().fit(z.numpy(), SCORES, model=tiny_model)
    with pytest.raises(ValueError, match="Pass pool="):
        il.transfer(tiny_model, probes, data)
    assert il.transfer(tiny_model, probes, data, pool="mean").spearman == pytest.approx(expected)


def test_a_stated_order_decides_which_side_of_another_question_is_high(tiny_model):
    probes = il.HeadProbes().fit(il.capture(tiny_model, TEXTS), [["anti-gun", "pro-gun"][y] for y in SCORES])
    order = ["pro-abortion", "anti-abortion"]
    data = pd.DataFrame({"prompt": TEXTS, "score": [order[y] for y in SCORES]})
    right, wrong = (il.transfer(tiny_model, probes, data, order=way).spearman for way in (order, order[::-1]))
    assert right == pytest.approx(-wrong) and right > 0.5
    with pytest.raises(ValueError, match="pass order="):
        il.transfer(tiny_model, probes, data)


@pytest.mark.parametrize("positions", [-1, [0, -2], "new", "all"])
def test_hooks_index_the_prompt_under_log_probs(pair, probes_for, positions):
    model = pair[0]
    steering = il.Steering(probes_for(model))
    arguments = (model, PROMPTS[5:8], [" Republican", " yes"])
    with model.hooks(fwd_hooks=steering.hooks(2, positions=positions)):
        found = il.log_probs(*arguments)
    torch.testing.assert_close(
        found, il.log_probs(*arguments, steering, 2, positions=positions), atol=1e-3, rtol=0
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"chat_options": {"enable_thinking": True}}, "Pass chat=True"),
        ({"positions": slice(50, None)}, "outside"),
        ({"temperature": None}, "must be a number"),
        ({"stop": 5}, "stop must"),
    ],
)
def test_an_option_that_could_do_nothing_is_refused(tiny_model, probes_for, options, message):
    with pytest.raises(ValueError, match=message):
        il.generate(tiny_model, "Taxes", il.Steering(probes_for(tiny_model)), 1, **options)


@pytest.mark.parametrize("change", ["forward", "rotary", "activation"])
def test_the_cache_sees_changes_that_leave_the_weights_alone(folder, tmp_path, change):
    model = il.load_model(folder("llama"), "cpu")
    before = il.capture(model, PROMPTS, cache=tmp_path)
    network = model.original_model
    if change == "forward":
        layer = next(module for module in network.modules() if type(module) is torch.nn.Linear)
        layer.forward = lambda x: 2 * torch.nn.functional.linear(x, layer.weight)
    elif change == "rotary":
        next(buffer for name, buffer in network.named_buffers() if name.endswith(".inv_freq")).mul_(0.25)
    else:
        network.model.layers[0].mlp.original_component.act_fn = torch.nn.ReLU()
    expected = il.capture(model, PROMPTS)
    assert not torch.allclose(before, expected, atol=1e-3)
    torch.testing.assert_close(il.capture(model, PROMPTS, cache=tmp_path), expected)
