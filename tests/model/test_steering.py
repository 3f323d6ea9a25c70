"""Steering hooks, their combinations, set points and calibration."""

import numpy as np
import pytest
import torch
from tiny import PROMPTS

import ideology_lens as il


def logits(model, ids, hooks):
    with torch.no_grad(), model.hooks(fwd_hooks=hooks):
        return model(torch.tensor(ids))


def test_plain_hooks_match_the_edit_by_hand(pair, probes_for):
    model, plain = pair
    probes, ids = probes_for(model), plain.ids(PROMPTS[0])
    steering = il.Steering(probes, heads=[(0, 7), (2, 1)], direction="covariance")
    assert torch.equal(logits(model, [ids], steering.hooks(0)), logits(model, [ids], []))
    for positions in (None, -1, slice(2, 5), [0, 3]):
        got = logits(model, [ids, ids], steering.hooks([4, -2], positions=positions))
        for row, alpha in enumerate([4, -2]):

            def edit(layer, z, at=slice(None) if positions is None else positions, alpha=alpha):
                if head := {0: 7, 2: 1}.get(layer):
                    z[at, head] += alpha * probes.slope_[layer, head]
                return z

            torch.testing.assert_close(got[row], plain.logits(ids, edit), atol=1e-3, rtol=0)
        assert not torch.allclose(got[0], got[1], atol=1e-3)


def test_hooks_follow_the_activation_and_leave_it_alone(tiny_model, probes_for):
    _, hook = il.Steering(probes_for(tiny_model)).hooks(2)[0]
    z = torch.ones(2, 3, 8, 8, dtype=torch.bfloat16)
    assert hook(z, hook=None).dtype == torch.bfloat16 and (z == 1).all()
    assert hook(z.to("meta"), hook=None).device.type == "meta"
    with pytest.raises(ValueError, match="shape"):
        hook(z[..., :4], hook=None)


def test_heads_are_chosen_by_k_layers_or_list(tiny_model, probes_for):
    probes = probes_for(tiny_model)
    assert il.Steering(probes, k=5).heads == probes.top_heads(5)
    assert (
        il.Steering(probes, 3, layers=range(1, 2)).heads == [h for h in probes.top_heads(99) if h[0] == 1][:3]
    )
    for bad in ({"heads": [(3, 0)]}, {"heads": []}, {"layers": [7]}, {"k": 0}, {"direction": "up"}):
        with pytest.raises(ValueError):
            il.Steering(probes, **bad)


def test_varying_keeps_the_chosen_heads(tiny_model, probes_for):
    probes, heads = (
        il.add_contrast(tiny_model, probes_for(tiny_model), "a vote", "the vote"),
        [(2, 1), (0, 3)],
    )
    for direction, other in (("contrast", "paper"), ("paper", "contrast"), ("paper", "covariance")):
        steering = il.Steering(probes, heads=heads, direction=direction)
        assert steering.vary(direction=other).heads == steering.vary().heads == heads
        assert set(steering.vary(k=1).heads) < set(heads) < set(steering.vary(k=3).heads)
    assert il.Steering(probes, 3, direction="paper").vary(k=7).heads == probes.top_heads(7)
    by_layer = il.Steering(probes, layers=[1]).vary(k=3, direction="paper")
    assert by_layer.heads == il.Steering(probes, 3, direction="paper", layers=[1]).heads


def test_a_combination_is_the_sum_of_its_parts(tiny_model, probes_for, tmp_path):
    a, b = il.Steering(probes_for(tiny_model), 4), il.Steering(probes_for(tiny_model), 9, direction="paper")
    (a - 3 * b).save(tmp_path / "both")
    both = logits(tiny_model, [[5, 6, 7]], il.load_steering(tmp_path / "both").hooks(2))
    torch.testing.assert_close(
        both, logits(tiny_model, [[5, 6, 7]], a.hooks(2) + b.hooks(-6)), atol=1e-4, rtol=0
    )


def test_a_set_point_holds_the_reading(pair, probes_for):
    model, _ = pair
    probes = probes_for(model)
    steering = il.Steering(probes, k=probes.k)
    with model.hooks(fwd_hooks=steering.set_point().hooks(-0.3)):
        np.testing.assert_allclose(il.trace(model, probes, PROMPTS[0]).scores, -0.3, atol=1e-4)
    held = steering.set_point(model)
    with model.hooks(fwd_hooks=held.hooks(0.4)):
        np.testing.assert_allclose(il.trace(model, probes, PROMPTS[0]).centered, 0.4, atol=1e-4)
    assert (il.generate(model, "Taxes", held, [0, 1], max_new_tokens=3, measure=True)["kl"] > 0).all()


def test_calibration_does_not_depend_on_the_directions_scale_and_is_saved(tiny_model, probes_for, tmp_path):
    steering = il.Steering(probes_for(tiny_model))
    calibrated = steering.calibrate(tiny_model, max_new_tokens=8)
    left, right = calibrated.edges
    assert left < 0 < right and steering.edges is None
    assert (1000 * steering).calibrate(tiny_model, max_new_tokens=8).edges == pytest.approx(
        (left / 1000, right / 1000), rel=0.05
    )
    assert calibrated.calibrate(tiny_model, max_new_tokens=8).edges == pytest.approx((left, right), rel=0.05)
    calibrated.save(tmp_path / "dial")
    loaded = il.load_steering(tmp_path / "dial")
    assert (loaded.edges, loaded.heads) == (calibrated.edges, calibrated.heads)
    for alpha, raw in ((-0.5, left / 2), (1, right)):
        expected = logits(tiny_model, [[5, 6]], steering.hooks(raw))
        torch.testing.assert_close(
            logits(tiny_model, [[5, 6]], loaded.hooks(alpha)), expected, atol=1e-4, rtol=0
        )
    assert il.load_probes(tmp_path / "dial").top_heads() == steering.probes.top_heads()


def test_a_contrast_is_half_the_mean_difference_over_the_shared_ending(pair, probes_for, tmp_path):
    model, plain = pair
    low, high = PROMPTS[:4] * 3 + ["a vote"], PROMPTS[4:8] * 3 + ["the vote"]
    probes = il.add_contrast(model, probes_for(model), low, high, last=2)
    tails = [2 if plain.ids(a)[-2:] == plain.ids(b)[-2:] else 1 for a, b in zip(low, high, strict=True)]
    halves = [
        (plain.z(b)[-n:] - plain.z(a)[-n:]).mean(0) / 2 for a, b, n in zip(low, high, tails, strict=True)
    ]
    torch.testing.assert_close(probes.contrast_, torch.stack(halves).mean(0), atol=1e-4, rtol=0)
    probes.save(tmp_path / "probes")
    steering = il.Steering(il.load_probes(tmp_path / "probes"))
    assert torch.equal(steering.shift(2)[1], 2 * probes.contrast_[1]) and probes_for(model).contrast_ is None
    assert steering.vary(k=1).heads == [divmod(int(probes.contrast_.norm(dim=-1).argmax()), 8)]
    with pytest.raises(ValueError, match="end in the same words"):
        il.add_contrast(model, probes, ["a"], ["b"])


def test_calibrated_edges_of_a_real_model_are_coherent_and_far_beyond_them_is_not(small_model, probes_for):
    pairs = (side[:4] for side in il.data.persona_pairs())
    steering = il.Steering(il.add_contrast(small_model, probes_for(small_model), *pairs))
    prompts = il.data.essays(["taxes", "schools", "trade"])
    steering = steering.calibrate(small_model, prompts, max_new_tokens=16)
    rows = il.generate(small_model, prompts, steering, [-6, -1, 1, 6], max_new_tokens=16, measure=True)
    edge = rows["alpha"].abs() == 1
    assert not rows["collapsed"][edge].any() and rows["collapsed"][~edge].mean() > 0.8
    assert rows[edge].groupby("alpha")["kl"].mean().between(0.2, 1).all()
