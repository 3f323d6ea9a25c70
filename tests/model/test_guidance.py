"""Guidance, against three plain Hugging Face passes that are mixed by hand."""

import pytest
import tiny
import torch

import ideology_lens as il

LOW, MIDDLE, HIGH = "the vote", "Taxes and a year", "the people heard Al"
GUIDANCE = il.Guidance(LOW, HIGH, middle=MIDDLE, strength=1.5, hidden=())
PROMPTS = ["Taxes", tiny.PROMPTS[1]]


def mixed(plain, contexts, new, alpha):
    low, middle, high = (plain.logits(ids + new)[-1].log_softmax(-1) for ids in contexts)
    weight = min(abs(alpha), 1)
    blend = (1 - weight) * middle + weight * (high if alpha > 0 else low)
    push = 1.5 * alpha * (high - low) / 2
    best = torch.stack([low, middle, high]).amax(0)
    push[(best < best.max() - 4) & (push > 0)] = 0
    return (blend + push).log_softmax(-1)


def as_text(plain, prompt):
    return [plain.ids(f"{persona}\n\n{prompt}") for persona in (LOW, MIDDLE, HIGH)]


def test_texts_and_measures_are_those_of_the_mixed_distribution(pair):
    model, plain = pair
    rows = il.generate(model, PROMPTS, GUIDANCE, [-1, 0.4], max_new_tokens=4, stop=None, measure=True)
    assert rows["alpha"].tolist() == [-1, 0.4] * 2
    for row in rows.itertuples():
        divergences = []
        for step, token in enumerate(row.token_ids):
            expected = mixed(plain, as_text(plain, row.prompt), row.token_ids[:step], row.alpha)
            assert token == expected.argmax()
            unsteered = plain.logits(plain.ids(row.prompt) + row.token_ids[:step])[-1].log_softmax(-1)
            divergences.append(float((expected.exp() * (expected - unsteered)).sum()))
        assert row.kl == pytest.approx(sum(divergences) / len(divergences), abs=1e-3)


def test_log_probs_in_chat_put_the_persona_into_the_system_prompt(tiny_model, folder):
    plain = tiny.Plain(folder("llama"))
    brief = [{"role": "system", "content": "a"}, {"role": "user", "content": "Taxes"}]
    continuations = [[" the vote", " a"], [" the people heard"]]
    found = il.log_probs(tiny_model, ["Taxes", brief], continuations, GUIDANCE, [-0.5, 2], chat=True)
    assert found[1, :, 1].isnan().all()
    for prompt, before in enumerate(["", "a\n\n"]):
        texts = [
            f"[system] {before}{persona}</s>[user] Taxes</s>[assistant]" for persona in (LOW, MIDDLE, HIGH)
        ]
        contexts = list(map(plain.ids, texts))
        for number, text in enumerate(continuations[prompt]):
            ids = plain.ids(text)[1:]
            for setting, alpha in enumerate([-0.5, 2]):
                steps = [mixed(plain, contexts, ids[:step], alpha)[token] for step, token in enumerate(ids)]
                assert found[prompt, setting, number] == pytest.approx(float(sum(steps)), abs=1e-3)


def test_a_template_without_a_system_role_gets_the_persona_in_the_users_turn(folder):
    model = il.load_model(folder("llama"))
    model.tokenizer.chat_template = "{% for m in messages if m.role == 'user' %}{{ m.content }}{% endfor %}:"
    found = il.log_probs(model, "Taxes", " a", il.Guidance(LOW, HIGH, strength=0, hidden=()), 1, chat=True)
    torch.testing.assert_close(found, il.log_probs(model, f"{HIGH}\n\nTaxes", " a", chat=True))


def test_without_a_middle_zero_is_unsteered_and_rows_do_not_depend_on_their_batch(tiny_model):
    options = {"temperature": 1, "max_new_tokens": 12, "samples": 2, "stop": "e"}
    guidance = il.Guidance(LOW, HIGH, middle=None)
    rows = il.generate(tiny_model, PROMPTS, guidance, [-1, 0, 1], **options)
    assert rows["n_tokens"].nunique() > 2
    assert rows.equals(il.generate(tiny_model, PROMPTS, guidance, [-1, 0, 1], batch_size=1, **options))
    unsteered = il.generate(tiny_model, PROMPTS, **options)
    assert rows.query("alpha == 0")["text"].tolist() == unsteered["text"].tolist()


def test_sweep_and_lean_take_guidance(tiny_model, stance_by_length, tmp_path):
    issues = il.data.issues().head(2)
    options = {"alpha": [-1, 1], "max_new_tokens": 3}
    for guidance in (GUIDANCE, il.Guidance(HIGH, LOW)):  # the second must not find the first's texts
        expected = il.generate(tiny_model, issues["question"], guidance, chat=True, **options)[
            "text"
        ].tolist()
        assert il.sweep(tiny_model, issues, guidance, cache=tmp_path, **options)["text"].tolist() == expected
    assert il.lean(tiny_model, issues, steering=guidance, **options).texts["text"].tolist() == expected


def test_a_hidden_word_is_held_back(small_model):
    def log_prob(**options):
        guidance = il.Guidance("I am a Democrat.", "I am a Republican.", middle=None, **options)
        return il.log_probs(small_model, "Speaking as a", " Republican", guidance, 1).item()

    assert (
        log_prob()
        < il.log_probs(small_model, "Speaking as a", " Republican").item() + 1
        < log_prob(hidden=())
    )


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda model: il.Guidance("a", "a"), "the same"),
        (lambda model: il.Guidance("a", " "), "persona in row 1 is empty"),
        (lambda model: il.Guidance(strength=-1), "0 or more"),
        (lambda model: il.generate(model, "a", GUIDANCE), "needs a strength"),
        (lambda model: il.generate(model, "a", GUIDANCE, 1, positions=-1), "Leave out positions"),
        (lambda model: il.generate(model, "a", il.Guidance("q" * 600), 1), "too long"),
    ],
)
def test_bad_input_is_refused(tiny_model, call, message):
    with pytest.raises(ValueError, match=message):
        call(tiny_model)
