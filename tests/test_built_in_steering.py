"""The shipped steerings, and what is built on a steering and a rater together."""

import pytest
import torch
from tiny import Level, Literal

import ideology_lens as il
from ideology_lens.interventions.conditioning import unrelated_prompts
from ideology_lens.interventions.learning.answers import as_clauses
from ideology_lens.studies import lean


def test_the_default_is_learned_and_its_axes_are_the_same_edit_behind_a_second_gate(tmp_path):
    politics = il.load_steering()
    economic, cultural = (il.load_steering(name=name) for name in ("economic", "cultural"))
    assert politics.is_learned and not il.load_steering(name="contrast").is_learned
    for layer, (write, _) in politics.linear(0.5).items():
        assert torch.equal(economic.linear(0.5)[layer][0], write)
        assert torch.equal(cultural.gate[layer][:1], politics.gate[layer])
        assert torch.cosine_similarity(economic.gate[layer][1, :-1], cultural.gate[layer][1, :-1], 0) < -0.5
    economic.save(tmp_path / "saved")
    assert torch.equal(il.load_steering(tmp_path / "saved").gate[layer], economic.gate[layer])
    assert len(politics.vary(k=8).heads) == 8 and politics.vary(direction="paper").direction == "paper"
    with pytest.raises(ValueError, match="ungated"):
        economic.vary(k=8)
    with pytest.raises(ValueError, match="depends on the activations"):
        politics.shift()
    with pytest.raises(ValueError, match="only one"):
        il.load_steering(tmp_path / "saved", name="cultural")


def test_a_real_model_learns_opposite_verdicts_on_each_sides_proposal(small_model):
    issues = il.data.issues("train").head(12)
    steering = il.Steering.learn(small_model, issues, others=["1 + 1 ="], steps=12, rater=Level())
    asked = as_clauses(issues).iloc[2::3]
    answers = [
        [
            f"The idea that {claim} is absolutely {verdict}"
            for claim in claims
            for verdict in ("right", "wrong")
        ]
        for claims in zip(asked["low"], asked["high"], strict=True)
    ]
    scores = il.log_probs(small_model, asked["question"], answers, steering, [-1, 1], chat=True)
    shift = scores[:, 1] - scores[:, 0]
    of_the_left, of_the_right = (shift[:, ::2] - shift[:, 1::2]).T  # how much more α = +1 accepts each
    assert (of_the_left < of_the_right).all() and (of_the_right - of_the_left).mean() > 0.5


def test_no_held_out_question_is_trained_on():
    held_out = {*il.data.facts("test")["question"], *il.data.other_subjects("test")["question"]}
    assert not held_out & set(unrelated_prompts())


def test_neutralize_searches_one_half_and_reports_the_other(tiny_model, probes_for, monkeypatch):
    """An answer states its own stance: α, plus −0.4 on a training issue or −0.3 on a test one."""
    issues = il.data.issues().head(24)
    leans = dict(zip(issues["question"], issues["split"].map({"train": -0.4, "test": -0.3}), strict=True))

    def generate(*arguments, real=lean.generate, **options):
        rows = real(*arguments, **options)
        return rows.assign(text=(rows["prompt"].map(leans) + rows["alpha"]).map(str), collapsed=False)

    monkeypatch.setattr(lean, "generate", generate)
    steering = il.Steering(probes_for(tiny_model))
    found = il.neutralize(tiny_model, steering, issues, tolerance=0.01, max_new_tokens=1, rater=Literal())
    assert found.reached and found.alpha == pytest.approx(0.4)
    assert (found.before.position, found.after.position) == pytest.approx((-0.3, 0.1))
    assert "+0.400" in str(found) and found.plot().data
