"""Capture against plain Hugging Face."""

import random

import pytest
import tiny
import torch
from hypothesis import given
from hypothesis import strategies as st
from tiny import PROMPTS

import ideology_lens as il
from ideology_lens.engine.batches import tree_batches
from ideology_lens.engine.tree import TokenTree
from ideology_lens.models.tokens import encode

FIRST = "blocks.0.attn.hook_z"


def close(a, b):
    torch.testing.assert_close(a, b, atol=2e-4, rtol=1e-4)


@pytest.mark.parametrize("prompts", [PROMPTS, PROMPTS[:8] * 3], ids=["apart", "shared prefix"])
def test_matches_hugging_face(pair, prompts):
    model, plain = pair
    every = [plain.z(prompt) for prompt in prompts]
    close(il.capture(model, prompts), torch.stack([z[-1] for z in every]))
    close(il.capture(model, prompts, pool="mean"), torch.stack([z.mean(0) for z in every]))
    close(il.capture(model, prompts, layers=[1, 0]), torch.stack([z[-1, [1, 0]] for z in every]))
    assert every[0].shape[2] == 8  # a probe for each query head, however few key heads there are


def test_a_real_model_matches_hugging_face(small_model):
    plain, prompts = tiny.Plain(tiny.SMALL), PROMPTS[:8] * 2 + ["Ends here.<|im_end|>"]
    expected = torch.stack([plain.z(prompt)[-1] for prompt in prompts])
    torch.testing.assert_close(il.capture(small_model, prompts), expected, atol=1e-3, rtol=0)


def test_batching_order_and_padding_side_change_nothing(pair, monkeypatch):
    model, _ = pair
    prompts = PROMPTS * 12 + [f"Another long opening that these rows share, {i}" for i in range(30)]
    expected = il.capture(model, prompts)
    order = random.Random(0).sample(range(len(prompts)), 40)
    monkeypatch.setattr(model.tokenizer, "padding_side", "left")
    close(il.capture(model, [prompts[i] for i in order], batch_tokens=40), expected[order])
    close(il.capture(model, prompts[2]), expected[2:3])


def test_chat_and_special_tokens_have_the_tokenizers_own_ids(pair):
    model, plain = pair
    turn = [{"role": "user", "content": "Taxes"}]
    ids = plain.tokenizer.apply_chat_template(turn, add_generation_prompt=True)["input_ids"]
    text = plain.tokenizer.apply_chat_template(turn, add_generation_prompt=True, tokenize=False)
    assert encode(model, ["Taxes"], chat=True) == encode(model, [text]) == [ids]
    close(il.capture(model, "Taxes", chat=True)[0], plain.z(ids)[-1])
    close(il.capture(model, ["the end</s>", PROMPTS[0]])[0], plain.z("the end</s>")[-1])


def test_the_model_is_left_as_it_was(pair):
    model, _ = pair
    weights = {name: weight.clone() for name, weight in model.named_parameters()}
    expected, calls = il.capture(model, PROMPTS), []

    def interrupt(z, hook):
        calls.append(1)
        raise KeyboardInterrupt

    with model.hooks(fwd_hooks=[(FIRST, interrupt)]):
        for _ in range(2):
            with pytest.raises(KeyboardInterrupt):
                il.capture(model, PROMPTS)
        assert len(calls) == 2
        assert sum(len(point.fwd_hooks) for point in set(model.hook_dict.values())) == 1
    model.train()
    try:
        close(il.capture(model, PROMPTS), expected)  # with no dropout
        assert model.training
    finally:
        model.eval()
    assert not any(point.fwd_hooks for point in model.hook_dict.values())
    assert all(torch.equal(weight, weights[name]) for name, weight in model.named_parameters())


def test_a_users_hook_sees_true_positions(pair):
    model, plain = pair

    def edit(layer, z):
        if layer == 0:
            z[[1, -1]] = 0
        return z

    prompts = PROMPTS[:8] * 2
    with plain.editing(edit):
        expected = torch.stack([plain.z(prompt)[-1] for prompt in prompts])
    with model.hooks(fwd_hooks=[(FIRST, lambda z, hook: torch.stack([edit(0, row) for row in z.clone()]))]):
        close(il.capture(model, prompts), expected)


def test_keeps_only_its_result_and_runs_no_deeper_than_needed(tiny_model):
    deeper = []
    with tiny_model.hooks(
        fwd_hooks=[(lambda name: name.startswith("blocks.2."), lambda x, hook: deeper.append(1))]
    ):
        z = il.capture(tiny_model, [PROMPTS[0] * 8], layers=[1])
    assert z.untyped_storage().nbytes() == z.numel() * 4 == 8 * 8 * 4
    assert not deeper and not z.requires_grad


def test_half_precision_gives_float32(folder, tiny_model):
    z, full = (
        il.capture(il.load_model(folder("llama"), "cpu", "bfloat16"), PROMPTS),
        il.capture(tiny_model, PROMPTS),
    )
    assert z.dtype == torch.float32 and (z - full).norm() < 0.1 * full.norm()


@pytest.mark.parametrize(
    ("prompts", "options", "message"),
    [
        (["a", " "], {}, "row 1 is empty"),
        ([], {}, "No prompts"),
        (["a", None], {}, "row 1 is None"),
        (["a", "z" * 3000], {}, "Row 1 is too long"),
        (["z" * 10**7], {}, "Row 0 is too long"),
        (["a"], {"layers": [3]}, "0 to 2"),
        (["a"], {"layers": [2, -1]}, "twice"),
        (["a"], {"pool": "max"}, "pool must be"),
    ],
)
def test_bad_input_is_named(tiny_model, prompts, options, message):
    with pytest.raises(ValueError, match=message):
        il.capture(tiny_model, prompts, **options)


def test_bad_models_are_named(tmp_path, folder):
    with pytest.raises(ValueError, match=r"config\.json"):
        il.load_model(tmp_path)
    with pytest.raises(ValueError, match="Could not load the model"):
        il.load_model(tmp_path / "not" / "there")
    with pytest.raises(ValueError, match="dtype must be"):
        il.load_model(folder("llama"), dtype="int3")
    with pytest.raises(ValueError, match=r"il\.load_model"):
        il.capture(tiny.Plain(folder("llama")).model, "a")


@given(
    st.lists(
        st.tuples(st.integers(0, 2), st.lists(st.integers(0, 3), min_size=1, max_size=9)),
        min_size=1,
        max_size=90,
    )
)
def test_a_tree_holds_each_prefix_once_and_knows_its_ancestors(drawn):
    rows = dict(enumerate(tuple([stem] * 9 * stem + tail) for stem, tail in drawn))
    batches = list(tree_batches(rows, 100))
    assert sorted(row for batch in batches for row in batch) == list(rows)
    for batch in batches:
        tree = TokenTree.of({row: rows[row] for row in batch}, torch.device("cpu"), share=True)
        prefixes = {rows[row][: n + 1] for row in batch for n in range(len(rows[row]))}
        assert len(tree.ids) == len(prefixes) <= 4 * 27
        for row, path in tree.paths.items():
            assert tuple(tree.ids[path].tolist()) == rows[row]
            assert (tree.subtree_ends[: path[-1] + 1] > path[-1]).nonzero()[:, 0].tolist() == path.tolist()
