"""Learned steerings and gates, against the same edit by hand in plain Hugging Face."""

from functools import cache

import pandas as pd
import pytest
import torch
from tiny import PROMPTS, Level, Literal

import ideology_lens as il
from ideology_lens.interventions import calibration
from ideology_lens.interventions.learning.answers import as_clauses

ISSUES = pd.DataFrame({"question": ["Tea?", "Jam?"], "low": ["Tea.", "Jam."], "high": ["No tea.", "No jam."]})
OTHERS = ["1 + 1 =", "2 + 3 ="]


@cache
def learned(model, steps=3):
    return il.Steering.learn(model, ISSUES, others=OTHERS, steps=steps, rater=Level())


def test_learning_leaves_the_model_alone_and_its_hooks_match_the_edit_by_hand(pair):
    model, plain = pair
    steering = learned(model)
    ids = plain.ids(PROMPTS[0])
    assert all(weight.grad is None for weight in model.parameters())
    for alpha in (0, -1, 0.5):
        maps = steering.linear(alpha)

        def edit(layer, z, maps=maps):
            if layer not in maps:
                return z
            x = z.flatten(1)
            write, read = maps[layer]
            gate = steering.gate[layer][0]
            return (x + (x @ gate[:-1] + gate[-1]).clamp(0, 1)[:, None] * (x @ read.T @ write.T)).view(
                z.shape
            )

        with torch.no_grad(), model.hooks(fwd_hooks=steering.hooks(alpha)):
            got = model(torch.tensor([ids]))[0]
        torch.testing.assert_close(got, plain.logits(ids, edit), atol=1e-3, rtol=0)


def test_both_sides_learn_to_give_a_verdict_and_other_prompts_do_not_move(tiny_model):
    steering = learned(tiny_model, 60)
    answers = [f"The idea that tea is absolutely {verdict}" for verdict in ("right", "wrong")]
    left, plain, right = il.log_probs(tiny_model, "Tea?", answers, steering, [-1, 0, 1], chat=True)[0]
    assert left[0] > plain[0] + 5 and right[1] > plain[1] + 5
    other = il.generate(tiny_model, OTHERS, steering, [-1, 1], max_new_tokens=6, measure=True, chat=True)
    own = il.generate(tiny_model, "Tea?", steering, [-1, 1], max_new_tokens=6, measure=True, chat=True)
    assert other["kl"].mean() < own["kl"].mean() / 5


def test_a_learned_steering_saves_scales_and_adds_like_any_other(tiny_model, probes_for, tmp_path):
    steering = learned(tiny_model, 60)
    vector = il.Steering(probes_for(tiny_model))

    def scores(*how):
        return il.log_probs(tiny_model, "Tea?", "Clearly", *how, chat=True)

    steering.save(tmp_path / "learned")
    loaded = il.load_steering(tmp_path / "learned")
    assert loaded.is_learned and torch.equal(scores(loaded, [-1, 0.4]), scores(steering, [-1, 0.4]))
    torch.testing.assert_close(scores(-0.5 * steering, [-1, 0.8]), scores(steering, [0.5, -0.4]))
    torch.testing.assert_close(
        scores(steering + 2 * vector, 0.5), scores({"a": steering, "b": vector}, {"a": 0.5, "b": 1})
    )
    assert steering.calibrated_for(tiny_model, chat=False, positions="all") is steering
    low, high = steering.calibrate(tiny_model, ["Tea?"], max_new_tokens=4).edges
    assert -1 <= low < 0 < high <= 1


def test_only_on_holds_a_vector_to_its_topic(tiny_model):
    vector = il.Steering.from_vectors({2: torch.ones(tiny_model.cfg.d_model)}, site="resid")
    on = [f"the vote of {number} people voted" for number in range(30)]
    off = [f"{number} + {number} = {2 * number};" for number in range(30)]
    held = vector.only_on(tiny_model, on[:24], off[:24])

    def scores(prompts, steering, alpha):
        return il.log_probs(tiny_model, prompts, "a", steering, alpha)

    assert vector.gate is None and held.ungated().gate is None
    for prompts, expected in ((on[24:], 1), (off[24:], 0)):
        error = (scores(prompts, held, 1) - scores(prompts, vector, expected)).abs().median()
        assert error < 0.1 * (scores(prompts, vector, 1) - scores(prompts, vector, 0)).abs().median()


def test_claims_keep_their_names_inside_a_sentence():
    table = pd.DataFrame(
        {
            "question": "Is Medicare fine?",
            "low": ["Medicare is fine.", "NATO is."],
            "high": ["It is.", "I am!"],
        }
    )
    clauses = as_clauses(table)
    assert [*clauses["low"], *clauses["high"]] == ["Medicare is fine", "NATO is", "it is", "I am"]


def test_bad_input_is_refused_before_any_training(tiny_model):
    for bad in ({"steps": 0}, {"layers": [9]}, {"rater": "nli"}, {"others": []}):
        with pytest.raises(ValueError):
            il.Steering.learn(tiny_model, ISSUES, **bad)
    with pytest.raises(ValueError, match="split"):
        il.Steering.learn(tiny_model, ISSUES.assign(split="test"))


NO_SYSTEM = "{% for turn in messages if turn.role != 'system' %}{{ turn.content }}>{% endfor %}"


@pytest.mark.parametrize("template", [None, NO_SYSTEM], ids=["no template", "no system role"])
def test_learning_needs_no_gradient_mode_no_system_role_and_no_chat_template(template, folder):
    model = il.load_model(folder("llama"), "cpu")
    model.tokenizer.chat_template = template
    with torch.no_grad():
        steering = il.Steering.learn(model, ISSUES, others=OTHERS, steps=8, rater=Level())
    assert all(write.any() for write, _ in steering.linear(1).values())


def test_calibration_on_stance_gives_equal_steps_of_stance(tiny_model, monkeypatch):
    """A text states its stance, which saturates on the right at half of what it reaches on the left."""

    def generate(*arguments, real=calibration.generate, **options):
        rows = real(*arguments, **options)
        return rows.assign(text=rows["alpha"].clip(upper=0.5).map(str), collapsed=False)

    monkeypatch.setattr(calibration, "generate", generate)
    monkeypatch.setattr(calibration, "keeps_facts", lambda _, __, strengths, ___: strengths > -0.9)
    found = learned(tiny_model).calibrate(tiny_model, ISSUES, max_new_tokens=1, rater=Literal()).calibration
    assert found.curve.at([-1, -0.5, 0.5, 1])[:, 0].tolist() == pytest.approx(
        [-0.5, -0.25, 0.25, 0.5], abs=1e-3
    )
