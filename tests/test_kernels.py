"""Every product against float64, on each branch that this CPU can run."""

import copy
import gc
import weakref

import pytest
import safetensors.torch
import tiny
import torch
import transformers
from torch import nn

from ideology_lens.models.internals import operators
from ideology_lens.models.kernels import (
    Int8Linear,
    floats,
    int8,
    is_linear,
    joint_kernel,
    linear_kernel,
    pack_weights,
    quantize,
)

x86 = pytest.mark.skipif(not operators.is_x86(), reason="FBGEMM and oneDNN are used on x86 alone")
TYPES = [torch.float32, torch.bfloat16, torch.float16]


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.fixture(params=["native", "avx2", "avx512", "portable"])
def cpu(request, monkeypatch):
    """Take the branches of another CPU. Only bfloat16 packing cannot run without the instructions."""
    if request.param == "portable":
        for check in ("has_bfloat16", "has_vnni", "has_onednn", "has_fbgemm_half", "has_int8"):
            monkeypatch.setattr(operators, check, lambda *_: False)
    elif request.param == "avx2":
        monkeypatch.setattr(operators, "has_bfloat16", lambda: False)
        monkeypatch.setattr(operators, "has_vnni", lambda: False)
    elif request.param == "avx512":
        if not operators.has_bfloat16():
            monkeypatch.setattr(operators, "onednn_packed", torch.clone)
            monkeypatch.setattr(operators, "onednn", lambda w: lambda x: nn.functional.linear(x, w))
        monkeypatch.setattr(operators, "has_bfloat16", lambda: True)
        monkeypatch.setattr(operators, "has_vnni", lambda: True)
        monkeypatch.setattr(operators, "has_avx512", lambda: True)
        monkeypatch.setattr(floats, "LARGE_LAYER", 0)
        monkeypatch.setattr(int8, "LARGE_LAYER", 0)


@x86
def test_the_operators_work_in_this_torch():
    assert operators.has_onednn()
    assert operators.has_fbgemm_half()
    assert operators.has_int8(operators.fbgemm_int8)
    assert operators.has_int8(operators.onednn_int8)
    weight = torch.randn(200, 576)
    for x in inputs():
        found = operators.onednn(operators.onednn_packed(weight))(x[None])
        torch.testing.assert_close(found, x[None] @ weight.T, atol=1e-3, rtol=0)


def published(dtype=torch.float32, d_in=576, d_out=200, folder=None):
    """A layer whose weights came in bfloat16. With a folder they are mapped from a file in it."""
    layer = nn.Linear(d_in, d_out).bfloat16().to(dtype)
    if folder:
        safetensors.torch.save_file(layer.state_dict(), folder / "layer.safetensors")
        layer.load_state_dict(safetensors.torch.load_file(folder / "layer.safetensors"), assign=True)
    return layer


def error(output, layer, x):
    """The worst row's relative distance from the product in float64."""
    expected = x.double() @ layer.weight.double().T + layer.bias.double()
    assert (output.shape, output.dtype, output.is_contiguous()) == (expected.shape, torch.float32, True)
    return float(((output - expected).norm(dim=-1) / expected.norm(dim=-1)).max().detach())


def inputs(d_in=576):
    """One row, a few, many, and rows that are not contiguous."""
    return [
        *(torch.randn(*shape, d_in) for shape in [(), (1, 1), (9, 1), (3, 100)]),
        torch.randn(4, 30, d_in).transpose(0, 1),
        torch.randn(d_in, 70).T,
        torch.randn(d_in).expand(70, 1, d_in),
    ]


@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize(("pack", "d_in"), [(False, 576), (True, 576), (True, 768)])
def test_float_products_are_right_and_leave_their_arguments(cpu, dtype, pack, d_in, tmp_path):
    layer = published(dtype, d_in, folder=tmp_path)
    weight = layer.weight.clone()
    cache = {}
    for exact in (False, True):
        kernel = linear_kernel(layer, exact=exact, cache=cache, pack=pack)
        for x in inputs(d_in):
            before = x.clone()
            assert error(kernel(x), layer, x) < (1e-6 if exact or dtype == torch.float32 else 1e-2)
            assert torch.equal(x, before)
        assert kernel(torch.empty(0, d_in)).shape == (0, 200)
    assert torch.equal(layer.weight, weight)


def test_logits_are_not_rounded_to_bfloat16(cpu, tmp_path):
    head = published(torch.bfloat16, d_in=512, d_out=5000, folder=tmp_path)
    x = torch.randn(5, 512)
    for pack in (False, True):
        assert error(linear_kernel(head, exact=True, cache={}, pack=pack)(x), head, x) < 1e-6


@x86
@pytest.mark.parametrize("size", [2.0**-40, 1.0, 2.0**30])
def test_a_float16_copy_holds_weights_of_any_size(size):
    layer = published().requires_grad_(False)
    layer.weight *= size
    layer.weight[0] *= 2.0**-20
    layer.bias.zero_()
    x = torch.randn(50, 576)
    cache = {}
    output = linear_kernel(layer, exact=True, cache=cache, pack=True)(x)
    assert cache["exact"] is not None
    expected = x.double() @ layer.weight.double().T
    assert ((output - expected).norm(dim=0) < 1e-6 * expected.norm(dim=0)).all()


@x86
def test_no_copy_loses_bits_or_doubles_memory(tmp_path):
    edited = published().requires_grad_(False)
    edited.weight[-1, 0] = 0.1
    layers = [published(), published(torch.bfloat16, folder=tmp_path), edited, published(torch.bfloat16)]
    caches = [{} for _ in layers]
    pack_weights(([layer], cache) for layer, cache in zip(layers, caches, strict=True))
    assert [cache["packed"] is not None for cache in caches] == [True, True, False, False]


@pytest.mark.parametrize("kind", ["published", "edited", "int8"])
def test_a_joint_kernel_gives_its_layers_side_by_side(cpu, kind):
    layers = [published().requires_grad_(False) for _ in range(3)]
    layers[1].bias = None
    if kind == "edited":
        layers[2].weight[0, 0] = 0.1
    x = torch.randn(3, 576)
    expected = torch.cat([layer(x) for layer in layers], dim=-1)
    output = joint_kernel([Int8Linear(layer) for layer in layers] if kind == "int8" else layers, cache={})(x)
    assert (output - expected).norm() < (0.03 if kind == "int8" else 1e-6) * expected.norm()


def test_only_plain_and_int8_layers_have_a_kernel():
    class Adapted(nn.Linear): ...

    assert all(map(is_linear, [published(), published(torch.float16), Int8Linear(published())]))
    others = [Adapted(2, 2), nn.Linear(2, 2, device="meta"), nn.Linear(2, 2).double(), nn.Embedding(2, 2)]
    assert not any(map(is_linear, others))


def test_nothing_is_packed_unasked():
    cache = {}
    linear_kernel(published(), exact=False, cache=cache)(torch.randn(1, 576))
    assert not cache


@pytest.mark.parametrize("d_in", [576, 48, 7])
@pytest.mark.parametrize("balance", [False, True])
def test_int8_products_are_close_to_float(cpu, d_in, balance):
    layer = published(d_in=d_in)
    quantized = Int8Linear(layer, balance=balance)
    for x in inputs(d_in):
        before = x.clone()
        assert error(quantized(x), layer, x) < 0.02
        assert error(linear_kernel(quantized, exact=True, cache={})(x), quantized, x) < 1e-6
        assert torch.equal(x, before)
    assert quantized(torch.empty(0, d_in)).shape == (0, 200)


def test_an_outlier_does_not_round_the_other_channels_away():
    layer = published().requires_grad_(False)
    layer.weight[:, 5] = 0
    x = torch.randn(20, 576)
    x[:, 5] = 100
    # One scale for each row, without a rotation, leaves an error of 100 / 127 / sqrt(12) = 0.23.
    assert error(Int8Linear(layer)(x), layer, x) < 0.1
    assert error(Int8Linear(layer, balance=True)(x), layer, x) < 0.02


def test_int8_sums_never_clip(cpu):
    """Rotated weights and activations that are all at their peak would overflow AVX2's 16-bit sums."""
    layer = nn.Linear(64, 32).requires_grad_(False)
    peak = torch.ones(64) @ Int8Linear(layer).weight.source.hadamard.T
    layer.weight[:] = peak
    x = torch.stack([peak, -peak])
    assert error(Int8Linear(layer)(x), layer, x) < 0.01


def test_an_int8_row_does_not_depend_on_the_others(cpu):
    layer = Int8Linear(published())
    x = torch.randn(6, 576) * torch.tensor([1, 1e6, 1e-6, 0, 1, 1])[:, None]
    x[4, 0] = torch.nan
    together = layer(x)
    torch.testing.assert_close(together, torch.stack([layer(row) for row in x]), equal_nan=True)
    assert torch.equal(together[3], layer.bias)
    assert together.isnan().all(1).tolist() == [False, False, False, False, True, False]


@pytest.mark.parametrize("dtype", [*TYPES, "int8"])
def test_gradients_reach_the_input_and_not_the_weights(dtype):
    layer = Int8Linear(published()) if dtype == "int8" else published(dtype)
    x = torch.randn(2, 40, 576, requires_grad=True)
    gradient = torch.randn(2, 40, 200)
    linear_kernel(layer, exact=False, cache={}, pack=True)(x).mul_(2).backward(gradient)
    expected = 2 * gradient @ layer.weight.float()
    if dtype == torch.bfloat16:  # rounded as the forward pass is, where the CPU multiplies that type
        assert (x.grad - expected).norm() < 0.01 * expected.norm()
    else:
        torch.testing.assert_close(x.grad, expected)
    assert layer.weight.grad is None
    assert layer.bias.grad is None


def test_int8_weights_can_be_read_but_not_edited():
    layer = published()
    quantized = copy.deepcopy(Int8Linear(layer)).to("cpu").float()
    with torch.inference_mode():
        torch.testing.assert_close(quantized.weight.T[:7], layer.weight.T[:7], atol=2e-3, rtol=0)
        assert quantized.state_dict()["weight"].shape == (200, 576)
    for edit in (quantized.weight.zero_, quantized.weight.data.zero_):
        with pytest.raises(ValueError, match="cannot be edited"):
            edit()
    with pytest.raises(ValueError, match="cannot be edited"):
        quantized.weight[0] = 0
    assert quantized.digest == Int8Linear(layer).digest != Int8Linear(published()).digest
    with pytest.raises(ValueError, match="cannot be edited"):
        quantized.weight.data = torch.zeros(200, 576)
    with pytest.raises(ValueError, match="cannot be edited"):
        quantized.bfloat16()
    quantized(torch.ones(576))
    quantized.weight.data[:, :4].zero_()
    with pytest.raises(ValueError, match="cannot be edited"):
        quantized(torch.ones(576))


def test_quantize_frees_the_old_weights_and_refuses_what_it_cannot_do():
    network = nn.Sequential(published(torch.bfloat16), nn.LayerNorm(200).bfloat16())
    old = weakref.ref(network[0].weight)
    quantize(network)
    gc.collect()
    assert old() is None
    assert {weight.dtype for weight in network.parameters()} == {torch.float32}
    with pytest.raises(ValueError, match="CPU alone"):
        quantize(nn.Sequential(nn.Linear(4, 4, device="meta")))
    broken = nn.Sequential(published()).requires_grad_(False)
    broken[0].weight[0, 0] = torch.nan
    with pytest.raises(ValueError, match="NaN"):
        quantize(broken)


@pytest.mark.parametrize("architecture", tiny.CONFIGS)
@torch.no_grad()
def test_a_bridge_runs_a_quantized_network(folder, architecture):
    from transformer_lens.model_bridge import TransformerBridge

    path = folder(architecture)
    plain = tiny.Plain(path)
    network = transformers.AutoModelForCausalLM.from_pretrained(path, attn_implementation="eager")
    quantize(network)
    bridge = TransformerBridge.boot_transformers(path, hf_model=network, device="cpu")
    ids = plain.ids(tiny.PROMPTS[0])
    expected = plain.logits(ids)
    assert 1e-4 < (bridge(torch.tensor([ids]))[0] - expected).norm() / expected.norm() < 0.1
    assert bridge.W_O.shape == (3, 8, bridge.cfg.d_head, 64)


@torch.no_grad()
def test_int8_stays_close_to_float32_on_a_real_model():
    tokenizer = transformers.AutoTokenizer.from_pretrained(tiny.SMALL)
    network = transformers.AutoModelForCausalLM.from_pretrained(tiny.SMALL, dtype=torch.float32)
    prompts = tokenizer(["The tax on", "My dog likes", "Voters in Ohio"], return_tensors="pt", padding=True)
    ids = network.generate(prompts.input_ids[:, :3], max_new_tokens=24, min_new_tokens=24, do_sample=True)
    expected = network(ids).logits.log_softmax(-1)
    quantize(network)
    found = network(ids).logits.log_softmax(-1)
    assert (expected.exp() * (expected - found)).sum(-1).mean() < 0.02
