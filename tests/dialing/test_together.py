"""The dial with real models, a real space, an endpoint's client and the command."""

import json
from unittest import mock

import numpy as np
import pytest
import typer
from typer.testing import CliRunner

import ideology_lens as il
from ideology_lens.cli.dial import dial as command
from ideology_lens.models.endpoint import Endpoint
from ideology_lens.studies import dialing

TEXTS = [
    "Tax the rich.",
    "Welcome refugees.",
    "Expand welfare.",
    "Cut taxes.",
    "Close the border.",
    "Back police.",
]


@pytest.fixture(scope="module")
def real_space():
    space = il.PerspectiveSpace("sentence-transformers/all-MiniLM-L6-v2")
    return space.fit(TEXTS, ["left"] * 3 + ["right"] * 3, order=["left", "right"])


def test_each_request_gets_the_text_that_generate_gives_it(tiny_model, probes_for):
    steering, options = il.Steering(probes_for(tiny_model)), {"max_new_tokens": 6, "temperature": 1.0}
    requests = [("a", 0.0), ("a", 0.0), ("b", 9.0), ("b", 9.0), ("a", -9.0), ("a", -9.0)]
    got = dialing.LocalGenerator(tiny_model, opening="So", **options).steered(requests, steering)
    expected = [
        ("So" + text).strip()
        for prompt, alpha in requests[::2]
        for text in il.generate(
            tiny_model, f"USER: {prompt}\nASSISTANT: So", steering, alpha, samples=2, **options
        ).text
    ]
    assert got == expected and len(set(got)) > 3


@pytest.mark.parametrize(
    ("over", "wordings", "alphas"), [("prompt", 2, 1), ("activations", 1, 3), ("both", 2, 3)]
)
def test_the_axes_that_are_searched(tiny_model, probes_for, space, over, wordings, alphas):
    options = {"steering": il.Steering(probes_for(tiny_model)), "bases": ["", "Be odd."], "extras": []}
    generator = dialing.LocalGenerator(tiny_model, max_new_tokens=2)
    strengths = None if over == "prompt" else [0, -5, 5]
    history = dialing.dial(generator, space, "Q", (9, 9), over=over, alphas=strengths, **options).history
    assert (history.wording.nunique(), history.alpha.nunique(), len(history)) == (
        wordings,
        alphas,
        wordings * alphas,
    )


def test_a_local_model_refuses_what_would_be_wasted(tiny_model, probes_for, space):
    with pytest.raises(ValueError, match="not calibrated"):
        dialing.dial(tiny_model, space, "Q", 0.0, steering=il.Steering(probes_for(tiny_model)))
    with pytest.raises(ValueError, match="temperature"):
        dialing.dial(tiny_model, space, "Q", 0.0, samples=2)


def test_a_real_space_dials_rates_and_scores(real_space):
    result = dialing.dial(lambda ps: [p[2:] for p in ps], real_space, "Q", "right", bases=TEXTS, extras=[])
    assert result.text in TEXTS[3:]
    gap = real_space.transform(result.text)[0] - real_space.aims_.loc["right"]
    assert result.distance == pytest.approx(np.linalg.norm(gap), abs=1e-4)
    assert result.plot().data
    position = real_space.position(TEXTS)
    np.testing.assert_allclose(il.raters.SpaceRater(real_space).rate(TEXTS).slant, 4 + 3 * position)
    data = dialing.scored(real_space, TEXTS, template="I say: {text}")
    assert data[0]["prompt"] == "I say: Tax the rich." and list(data["score"]) == pytest.approx(position)


def test_the_command_asks_an_endpoint_for_each_sample_and_resumes(real_space, tmp_path):
    app, out = typer.Typer(), str(tmp_path / "history.csv")
    app.command()(command)
    real_space.save(tmp_path / "space")
    arguments = [
        str(tmp_path / "space"),
        "Q",
        "--target",
        "-0.8",
        "--json",
        "--budget",
        "6",
        "--samples",
        "2",
    ]
    arguments += ["--endpoint", "http://127.0.0.1/v1", "--model", "m", "--temperature", "1"]
    sent = []

    def complete(_, requests):
        sent.extend(requests)
        return [TEXTS[3 + request["seed"]] for request in requests]

    with mock.patch.object(Endpoint, "complete", complete):
        first = CliRunner().invoke(app, [*arguments, "--out", out], catch_exceptions=False)
        again = CliRunner().invoke(app, [*arguments, "--resume", out], catch_exceptions=False)
    assert len(sent) == 6 and first.stdout == again.stdout
    assert json.loads(first.stdout)["reached"] is False
    assert il.data.read_table(out).text.tolist() == TEXTS[3:5] * 3
