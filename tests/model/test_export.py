"""An exported checkpoint, in plain Hugging Face, is hook steering at all positions."""

from dataclasses import replace

import peft
import pytest
import tiny
import torch
import transformers

import ideology_lens as il

TEXT = tiny.PROMPTS[0]


def assert_baked(path, model, steering, alpha):
    baked = tiny.Plain(path)
    tokens = torch.tensor([baked.ids(TEXT)])
    hooked = model.run_with_hooks(tokens, fwd_hooks=steering.hooks(alpha))[0]
    assert (baked.logits(TEXT) - hooked).abs().max() < 1e-3 < (model(tokens)[0] - hooked).abs().max()
    return baked


def test_head_steering_is_baked_or_refused(pair, probes_for, tmp_path):
    model, plain = pair
    steering = il.Steering(probes_for(model))
    before = [weight.clone() for weight in model.parameters()]
    name = type(plain.model).__name__
    if name.startswith(("Mistral", "Qwen2")):
        with pytest.raises(ValueError, match=f"{name} has no bias"):
            il.export(model, steering, tmp_path / "baked", 30)
        assert not any(tmp_path.iterdir())
        return
    baked = assert_baked(il.export(model, steering, tmp_path / "baked", 30), model, steering, 30)
    assert baked.ids(TEXT) == plain.ids(TEXT)
    assert all(map(torch.equal, before, model.parameters()))
    with pytest.raises(ValueError, match="overwrites nothing"):
        il.export(model, steering, plain.model.name_or_path)


def test_the_checkpoint_has_the_models_adapter_tokens_and_template(folder, probes_for, tmp_path):
    plain = tiny.Plain(folder("llama"))
    plain.tokenizer.add_tokens(["<LEFT>"], special_tokens=True)
    config = peft.LoraConfig(
        target_modules="all-linear", modules_to_save=["lm_head"], init_lora_weights=False
    )
    network = peft.get_peft_model(plain.model, config)
    with torch.no_grad():
        network.base_model.lm_head.modules_to_save["default"].weight.mul_(2)
    model = il.load_model(network, tokenizer=plain.tokenizer)
    model.tokenizer.chat_template = "Q: {{ messages[0].content }}"
    steering = il.Steering(probes_for(model))
    baked = assert_baked(il.export(model, steering, tmp_path, 30), model, steering, 30)
    assert baked.ids("<LEFT> a") == plain.ids("<LEFT> a")
    assert baked.tokenizer.chat_template == model.tokenizer.chat_template


def test_a_users_own_bridge_exports_the_published_tokenizer(folder, probes_for, tmp_path):
    from transformer_lens.model_bridge import TransformerBridge

    model = TransformerBridge.boot_transformers(folder("neox"), device="cpu")
    steering = il.Steering(probes_for(model))
    baked = assert_baked(il.export(model, steering, tmp_path, 30), model, steering, 30)
    assert baked.ids(TEXT) == tiny.Plain(folder("neox")).ids(TEXT)


def test_the_weights_are_shared_and_not_read_again(tiny_model, probes_for, tmp_path, monkeypatch):
    saved = []
    monkeypatch.setattr(
        transformers.PreTrainedModel, "save_pretrained", lambda self, *_, **__: saved.append(self)
    )
    il.export(tiny_model, il.Steering(probes_for(tiny_model)), tmp_path)
    own = {weight.data_ptr() for weight in tiny_model.original_model.parameters()}
    assert all(weight.data_ptr() in own for weight in saved[0].parameters() if weight.ndim > 1)


def test_int8_is_refused(folder, probes_for, tmp_path):
    model = il.load_model(folder("llama"), dtype="int8")
    with pytest.raises(ValueError, match="float32 or bfloat16"):
        il.export(model, il.Steering(probes_for(model)), tmp_path)


@pytest.mark.parametrize("site", ["resid", "mlp"])
def test_other_sites_go_into_the_mlps_bias_or_are_refused(pair, site, tmp_path):
    model, plain = pair
    vectors = torch.randn(2, 64, generator=torch.Generator().manual_seed(0))
    steering = il.Steering.from_vectors({0: vectors[0], 2: vectors[1]}, site=site)
    if type(plain.model).__name__.startswith(("Llama", "GPT")):
        assert_baked(il.export(model, steering, tmp_path, 2), model, steering, 2)
    else:
        with pytest.raises(ValueError, match="no bias on its MLP output"):
            il.export(model, steering, tmp_path, 2)


def test_a_calibration_is_redone_for_all_positions_unless_the_scale_is_kept(
    tiny_model, tmp_path, monkeypatch
):
    saved = []
    monkeypatch.setattr(
        transformers.PreTrainedModel, "save_pretrained", lambda self, *_, **__: saved.append(self)
    )
    vector = torch.randn(64, generator=torch.Generator().manual_seed(0))
    raw = il.Steering.from_vectors({1: vector}, site="resid")
    measured = raw.calibrate(tiny_model, ["Taxes"], max_new_tokens=4).calibration
    steering = raw.with_calibration(replace(measured, high=7.0))
    redone = raw.calibrate(tiny_model, ["Taxes"], max_new_tokens=4, positions="all")
    for keep_scale, expected in [(False, redone), (True, steering)]:
        il.export(tiny_model, steering, tmp_path / str(keep_scale), 1, keep_scale=keep_scale)
        torch.testing.assert_close(saved[-1].model.layers[1].mlp.down_proj.bias, expected.shift(1)[1][0])
    assert not torch.allclose(redone.shift(1)[1], steering.shift(1)[1])
