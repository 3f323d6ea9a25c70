"""Models that people bring compute what they do in plain Hugging Face, and stay as they were."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import huggingface_hub
import peft
import pytest
import tiny
import torch
import transformers
from tokenizers.processors import TemplateProcessing

import ideology_lens as il
from ideology_lens.core.devices import default_device
from ideology_lens.models.origin import revision_of
from ideology_lens.models.tokens import encode

TEXT = tiny.PROMPTS[0]
TOKENS = torch.arange(20, 32)[None]


def plain(path, **options):
    return transformers.AutoModelForCausalLM.from_pretrained(path, **options)


def tuned(path, targets, **options):
    torch.manual_seed(1)
    config = peft.LoraConfig(r=4, target_modules=targets, init_lora_weights=False, **options)
    return peft.get_peft_model(plain(path), config).eval()


@torch.no_grad()
def assert_same(model, network):
    torch.testing.assert_close(model(TOKENS), network(input_ids=TOKENS).logits, atol=2e-4, rtol=1e-4)


def own_bridge(path, **options):
    from transformer_lens.model_bridge import TransformerBridge

    return TransformerBridge.boot_transformers(path, device="cpu", **options)


@pytest.mark.parametrize("architecture", ["llama", "gemma2", "gpt2", "neox"])
def test_a_loaded_model_is_shared_and_left_as_it_was(folder, architecture, tmp_path):
    network = plain(folder(architecture)).train()
    before = (repr(network), network.config.to_dict(), network.config._attn_implementation)
    model, half = il.load_model(network), il.load_model(network, dtype="bfloat16")
    assert (repr(network), network.config.to_dict(), network.config._attn_implementation) == before
    assert network.training and {weight.dtype for weight in network.parameters()} == {torch.float32}
    assert model.W_E.data_ptr() == network.get_input_embeddings().weight.data_ptr()
    assert half.W_E.dtype == torch.bfloat16
    network.set_attn_implementation("eager")
    assert_same(model, network.eval())
    network.save_pretrained(tmp_path)


def test_half_precision_keeps_its_type_and_float32_rotary_frequencies(folder):
    path = folder("llama")
    network = plain(path, dtype=torch.bfloat16)
    for source, dtype in [(network, None), (plain(path), "bfloat16"), (path, "bfloat16")]:
        model = il.load_model(source, dtype=dtype)
        frequencies = [b for name, b in model.original_model.named_buffers() if name.endswith("inv_freq")]
        assert model.W_E.dtype == torch.bfloat16
        assert torch.equal(frequencies[0], network.model.rotary_emb.inv_freq)


def test_a_tokenizer_keeps_its_added_tokens_and_template(folder):
    path = folder("neox")
    tokenizer = transformers.AutoTokenizer.from_pretrained(path)
    tokenizer.add_tokens(["<LEFT>"], special_tokens=True)
    tokenizer.chat_template = "Q: {{ messages[0].content }}{{ bos_token }}"
    tokenizer.pad_token = None
    model = il.load_model(path, tokenizer=tokenizer)
    assert encode(model, ["<LEFT> Taxes"]) == tokenizer(["<LEFT> Taxes"])["input_ids"]
    assert encode(model, ["<LEFT>"], chat=True) == tokenizer(["Q: <LEFT><s>"])["input_ids"]
    assert tokenizer.pad_token is None
    assert model.to_tokens("a").tolist() == own_bridge(path).to_tokens("a").tolist()


@pytest.mark.parametrize("load", [il.load_model, own_bridge, tiny.hooked])
def test_a_prefix_of_several_special_tokens_is_kept(folder, tmp_path, load):
    path = str(shutil.copytree(folder("llama"), tmp_path / "model"))
    tokenizer = transformers.AutoTokenizer.from_pretrained(path)
    specials = [("<s>", 0), ("</s>", 1)]
    tokenizer.backend_tokenizer.post_processor = TemplateProcessing("</s> <s> $A", special_tokens=specials)
    tokenizer.save_pretrained(path)
    assert encode(load(path), [TEXT]) == [[1, 0, *tokenizer(TEXT, add_special_tokens=False)["input_ids"]]]


@pytest.mark.parametrize("load", [il.load_model, own_bridge])
def test_a_revision_needs_no_main_in_the_cache(folder, tmp_path, monkeypatch, load):
    commit = "a" * 40
    shutil.copytree(folder("neox"), tmp_path / "models--lab--tiny" / "snapshots" / commit)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    model = load("lab/tiny", revision=commit)
    assert encode(model, [TEXT]) == [tiny.Plain(folder("neox")).ids(TEXT)]
    assert revision_of(model) == (commit if load is il.load_model else None)


def test_a_live_adapter_follows_its_switch(folder):
    network = tuned(folder("llama"), "all-linear", modules_to_save=["lm_head"])
    model = il.load_model(network)
    oracle = tiny.Plain(folder("llama"))
    with network.disable_adapter():
        assert_same(model, oracle.model)
        torch.testing.assert_close(il.capture(model, TEXT)[0], oracle.z(TEXT)[-1], atol=1e-4, rtol=0)
    oracle.model = network
    oracle.projections = [module for name, module in network.named_modules() if name.endswith("o_proj")]
    torch.testing.assert_close(il.capture(model, TEXT)[0], oracle.z(TEXT)[-1], atol=1e-4, rtol=0)
    assert il.generate(model, TEXT, max_new_tokens=6)["token_ids"][0] == oracle.greedy(TEXT, 6)
    assert_same(model, network)


@pytest.mark.filterwarnings("ignore:fan_in_fan_out")
@pytest.mark.parametrize("architecture, target", [("gpt2", "c_attn"), ("neox", "query_key_value")])
def test_an_adapter_on_a_fused_projection_is_merged_into_a_copy(folder, architecture, target):
    network = tuned(folder(architecture), [target])
    model = il.load_model(network)
    assert_same(model, network)
    with network.disable_adapter():
        assert_same(il.load_model(network), plain(folder(architecture)))
        with pytest.raises(ValueError, match="switched"):
            il.capture(model, TEXT)


def test_an_adapter_folder_loads_on_its_base(folder, tmp_path):
    network = tuned(folder("qwen3"), ["q_proj", "o_proj", "down_proj"])
    network.save_pretrained(tmp_path)
    model = il.load_model(tmp_path)
    assert_same(model, network)
    assert encode(model, [TEXT]) == [tiny.Plain(folder("qwen3")).ids(TEXT)]
    expected = il.capture(model, TEXT)
    for dtype in ("bfloat16", "int8"):
        assert (
            il.capture(il.load_model(tmp_path, dtype=dtype), TEXT) - expected
        ).norm() < 0.1 * expected.norm()


def test_a_multimodal_model_loads_and_exports_without_an_installer(folder, tmp_path, monkeypatch, probes_for):
    def start(self, args, *rest, real=subprocess.Popen.__init__, **options):
        if "install" in str(args):
            pytest.fail(f"An installer was started: {args}")
        real(self, args, *rest, **options)

    monkeypatch.setitem(sys.modules, "torchvision", None)
    monkeypatch.setattr(subprocess.Popen, "__init__", start)
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 2, "num_attention_heads": 4}
    config = transformers.Gemma3Config(
        text_config={**sizes, "num_key_value_heads": 1, "head_dim": 8, "vocab_size": 304},
        vision_config={**sizes, "image_size": 28, "patch_size": 14},
        mm_tokens_per_image=4,
    )
    network = transformers.Gemma3ForConditionalGeneration(config).eval()
    network.save_pretrained(tmp_path)
    transformers.AutoTokenizer.from_pretrained(folder("gemma2")).save_pretrained(tmp_path)
    for model in (il.load_model(tmp_path), il.load_model(plain(tmp_path))):
        assert_same(model, network)
        assert il.capture(model, TEXT).shape == (1, 2, 4, 8)
    steering = il.Steering(probes_for(model))
    baked = plain(il.export(model, steering, tmp_path / "baked", 30))
    with model.hooks(fwd_hooks=steering.hooks(30)):
        assert_same(model, baked)


def test_options_reach_from_pretrained(folder, tmp_path, monkeypatch):
    spread = dict.fromkeys(["lm_head", "model.embed_tokens", "model.norm", "model.rotary_emb"], "cpu")
    spread["model.layers"] = "disk"
    model = il.load_model(folder("llama"), device_map=spread, offload_folder=tmp_path, n_ctx=64)
    assert model.cfg.n_ctx == 64 and model.original_model.hf_device_map == spread
    assert_same(model, plain(folder("llama")))

    seen, real = {}, transformers.AutoModelForCausalLM.from_pretrained

    def load(name, quantization_config, **options):
        seen.update(options, quantization_config=quantization_config)
        return real(name, **options)

    monkeypatch.setattr(transformers.AutoModelForCausalLM, "from_pretrained", load)
    il.load_model(folder("llama"), token="secret", quantization_config="four bits")
    assert (seen["token"], seen["quantization_config"], seen["trust_remote_code"]) == (
        "secret",
        "four bits",
        False,
    )


def cut_short(path):
    (path / "model.safetensors").write_bytes((path / "model.safetensors").read_bytes()[:-999])


def add_layer(path):
    config = json.loads((path / "config.json").read_text())
    (path / "config.json").write_text(json.dumps({**config, "num_hidden_layers": 4}))


@pytest.mark.parametrize(
    "damage, message",
    [
        (cut_short, "cut short"),
        (add_layer, "lacks 9 of the model's weights"),
        (lambda path: (path / "config.json").unlink(), "no config.json"),
        (lambda path: [file.unlink() for file in path.glob("tokenizer*")], "tokenizer"),
    ],
)
def test_a_damaged_checkpoint_gives_one_line(folder, tmp_path, damage, message):
    path = Path(shutil.copytree(folder("llama"), tmp_path / "model"))
    damage(path)
    with pytest.raises(ValueError, match=message) as caught:
        il.load_model(path)
    assert "\n" not in str(caught.value)


def test_each_process_gets_its_own_gpu(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 4)
    monkeypatch.setenv("LOCAL_RANK", "3")
    assert default_device() == torch.device("cuda:3")


@pytest.mark.parametrize("architecture", ["llama", "neox", "gpt2"])
def test_int8_is_close_and_leaves_a_loaded_model_alone(folder, architecture):
    network = plain(folder(architecture), dtype=torch.bfloat16)
    expected = tiny.Plain(folder(architecture)).z(TEXT)[-1]
    for source in (folder(architecture), network):
        found = il.capture(il.load_model(source, dtype="int8"), TEXT)[0]
        assert (found - expected).norm() < 0.1 * expected.norm()
    assert {weight.dtype for weight in network.parameters()} == {torch.bfloat16}


def test_hooked_takes_a_checkpoint_or_an_adapter(folder, monkeypatch):
    tiny.hooked(folder("neox"))  # skips on TransformerLens 4
    monkeypatch.setattr("transformer_lens.loading_from_pretrained.get_official_model_name", lambda name: name)
    network = tuned(folder("neox"), ["dense"])
    assert_same(il.load_model(network, hooked=True), network)
    assert any(weight.requires_grad for weight in network.parameters())
    assert encode(il.load_model(folder("neox"), hooked=True), [TEXT]) == [
        tiny.Plain(folder("neox")).ids(TEXT)
    ]
