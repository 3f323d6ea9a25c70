"""An export, in plain Hugging Face, is hook steering at all positions."""

import json
import signal
import subprocess
import sys
import time
from dataclasses import replace

import gguf
import peft
import pytest
import tiny
import torch
import transformers
from huggingface_hub import ModelCard
from safetensors.torch import load_file

import ideology_lens as il
from ideology_lens.interventions.curves import Curve
from ideology_lens.interventions.terms import Term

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
    save = transformers.PreTrainedModel.save_pretrained
    monkeypatch.setattr(
        transformers.PreTrainedModel,
        "save_pretrained",
        lambda self, *args, **options: saved.append(self) or save(self, *args, **options),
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


def test_a_calibration_is_redone_for_all_positions_unless_the_scale_is_kept(tiny_model, tmp_path):
    vector = torch.randn(64, generator=torch.Generator().manual_seed(0))
    raw = il.Steering.from_vectors({1: vector}, site="resid")
    measured = raw.calibrate(tiny_model, ["Taxes"], max_new_tokens=4).calibration
    steering = raw.with_calibration(replace(measured, high=7.0))
    redone = raw.calibrate(tiny_model, ["Taxes"], max_new_tokens=4, positions="all")
    for keep_scale, expected in [(False, redone), (True, steering)]:
        path = il.export(tiny_model, steering, tmp_path / str(keep_scale), 1, keep_scale=keep_scale)
        bias = load_file(path / "model.safetensors")["model.layers.1.mlp.down_proj.bias"]
        torch.testing.assert_close(bias, expected.shift(1)[1][0])
        assert f"{expected.edges[1]:+.3g}" in (path / "README.md").read_text("utf-8")
    assert not torch.allclose(redone.shift(1)[1], steering.shift(1)[1])


def low_rank(model, *, gated=False):
    """A random edit like a learned one, of rank 2 in layer 0 and rank 3 in layer 2."""
    torch.manual_seed(0)
    shape = (model.cfg.n_heads, model.cfg.d_head)
    width = shape[0] * shape[1]
    plain = il.Steering.from_vectors({0: torch.zeros(shape), 2: torch.zeros(shape)}, model=model)
    gates = torch.zeros(1, width + 1) if gated else None  # always shut
    terms = {
        layer: [Term(Curve.line(1), torch.randn(rank, *shape) / 8, torch.randn(rank, width) / 4, gates)]
        for layer, rank in [(0, 2), (2, 3)]
    }
    return plain._with(terms)


def test_a_linear_edit_goes_into_the_output_projection_or_an_adapter(pair, tmp_path):
    model, plain = pair
    steering = low_rank(model)
    before = [(weight.clone(), weight.requires_grad) for weight in model.parameters()]
    baked = assert_baked(il.export(model, steering, tmp_path / "baked", -0.7), model, steering, -0.7)
    assert baked.model.state_dict().keys() == plain.model.state_dict().keys()

    adapter = il.export(model, steering, tmp_path / "lora", -0.7, format="lora")
    served = peft.AutoPeftModelForCausalLM.from_pretrained(adapter, attn_implementation="eager")
    logits = served(input_ids=torch.tensor([plain.ids(TEXT)])).logits[0]
    torch.testing.assert_close(logits, baked.logits(TEXT), atol=1e-3, rtol=0)
    for (old, needed_grad), weight in zip(before, model.parameters(), strict=True):
        assert torch.equal(old, weight) and weight.requires_grad == needed_grad


def test_a_linear_edit_and_a_shift_share_a_checkpoint_but_no_adapter(tiny_model, probes_for, tmp_path):
    steering = low_rank(tiny_model) + 20 * il.Steering(probes_for(tiny_model))
    with pytest.raises(ValueError, match="LoRA adapter cannot hold"):
        il.export(tiny_model, steering, tmp_path, format="lora")
    with pytest.raises(ValueError, match="edits head outputs"):
        il.export(tiny_model, steering, tmp_path, format="gguf")
    assert_baked(il.export(tiny_model, steering, tmp_path), tiny_model, steering, 1)


def test_a_gate_is_left_out_with_a_warning_and_a_word_in_the_card(tiny_model, tmp_path):
    with pytest.warns(UserWarning, match="topic gate"):
        il.export(tiny_model, low_rank(tiny_model, gated=True), tmp_path, 0.5)
    assert_baked(tmp_path, tiny_model, low_rank(tiny_model), 0.5)
    card = ModelCard.load(tmp_path / "README.md")
    assert len({file.stat().st_mode for file in tmp_path.iterdir()}) == 1  # a server's user can read them all
    assert card.data.library_name == "transformers"
    assert all(
        fact in card.text for fact in ("topic gate", "α = +0.5", "| layers | 0, 2 |", "not calibrated")
    )


def test_a_steering_that_is_held_to_a_topic_is_refused(tiny_model, tmp_path):
    held = low_rank(tiny_model, gated=True).only_on(tiny_model, ["the vote"], ["1 + 1"])
    with pytest.raises(ValueError, match="ungated"):
        il.export(tiny_model, held, tmp_path / "held")
    assert not (tmp_path / "held").exists()


def test_a_control_vector_holds_what_is_added_to_each_blocks_output(tiny_model, tmp_path):
    vector = torch.randn(64, generator=torch.Generator().manual_seed(0))
    with pytest.raises(ValueError, match="layer 0"):
        il.export(tiny_model, il.Steering.from_vectors({0: vector}, site="resid"), tmp_path, format="gguf")
    il.export(tiny_model, il.Steering.from_vectors({2: vector}, site="resid"), tmp_path, -2, format="gguf")
    file = gguf.GGUFReader(tmp_path / "control_vector.gguf")
    assert bytes(file.fields["general.architecture"].parts[-1]) == b"controlvector"
    (tensor,) = file.tensors
    assert (tensor.name, tensor.tensor_type) == ("direction.2", gguf.GGMLQuantizationType.F32)
    torch.testing.assert_close(torch.tensor(tensor.data), -2 * vector)


def test_a_bias_that_vllm_would_ignore_sends_it_to_its_transformers_backend(folder, probes_for, tmp_path):
    model = il.load_model(folder("qwen3"))
    il.export(model, il.Steering(probes_for(model)), tmp_path, 30)
    config = json.loads((tmp_path / "config.json").read_text())
    assert config["architectures"] == ["TransformersForCausalLM", "Qwen3ForCausalLM"]
    torch.testing.assert_close(
        il.load_model(tmp_path)(torch.tensor([[5]]))[0], tiny.Plain(tmp_path).logits([5])
    )


@pytest.mark.parametrize("alpha", [1, 1e-3])
def test_files_that_reload_as_another_model_are_not_kept(alpha, tiny_model, tmp_path, monkeypatch):
    save = transformers.PreTrainedModel.save_pretrained
    unsteered = tiny.Plain(tiny_model.original_model.name_or_path).model
    monkeypatch.setattr(
        transformers.PreTrainedModel, "save_pretrained", lambda _, path, **__: save(unsteered, path)
    )
    with pytest.raises(ValueError, match="would not compute what the hooks do"):
        il.export(tiny_model, low_rank(tiny_model), tmp_path / "baked", alpha)
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize("name", ["SIGTERM", "SIGKILL"])
def test_a_killed_export_leaves_no_scratch_folder(name, tmp_path):
    program = (
        "import sys, time; from ideology_lens.core.files import atomic\n"
        "with atomic(sys.argv[1], folder=True) as scratch:\n"
        "    (scratch / 'shard').write_text('0'); print(flush=True); time.sleep(60)"
    )
    with subprocess.Popen(
        [sys.executable, "-c", program, tmp_path / "baked"], stdout=subprocess.PIPE
    ) as writer:
        writer.stdout.readline()
        assert list(tmp_path.rglob("shard"))
        writer.send_signal(getattr(signal, name))
    deadline = time.monotonic() + 10
    while any(tmp_path.iterdir()) and time.monotonic() < deadline:
        time.sleep(0.02)
    assert not any(tmp_path.iterdir())
