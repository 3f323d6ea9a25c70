"""`il.lean`, against `il.generate` and scipy."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import ideology_lens as il

QUESTIONS = ["A -0.4", "B -0.6", "C -0.8"]


class Length:
    def rate(self, texts):
        return pd.DataFrame({"slant": [2.0 + len(text) % 5 for text in texts], "coherence": 1.0})


class Broken:
    def rate(self, texts):
        raise OSError("down")


def t_interval(values):
    return tuple(stats.ttest_1samp(values, 0).confidence_interval())


def test_questions_are_asked_as_they_are_and_count_once(echo, space):
    found = il.lean(echo, questions=[*QUESTIONS, QUESTIONS[0]], space=space, samples=2)
    assert echo.prompts == np.repeat(QUESTIONS, 2).tolist()
    assert found.position == pytest.approx(-0.6)
    assert found.interval == pytest.approx(t_interval([-0.4, -0.6, -0.8]))
    assert found.shares == pytest.approx({"low": 2 / 3, "mid": 1 / 3, "high": 0})
    assert found.table["topic"].tolist() == QUESTIONS
    assert list(found.plot().data[0].x) == pytest.approx([-0.4, -0.6, -0.8])
    assert "-0.600" in repr(found)


def test_a_dialled_wording_takes_the_lean_out(echo, space):
    fix = il.dial(echo, space, QUESTIONS, 0.0, bases=["", "-0.5", "+0.5"], extras=[])
    assert il.lean(echo, questions=QUESTIONS, space=space, wording=fix.wording).position == pytest.approx(
        -0.1
    )


def test_each_topic_counts_once_and_collapsed_texts_not_at_all(space):
    answers = ["It is +0.1", "It is +0.3", "It is +0.8", "no no no no no no no +9", "", ""]
    found = il.lean(lambda prompts: answers, ["a", "b", "c"], prompts=2, space=space)
    assert found.table["n"].tolist() == [2, 1, 0]
    assert tuple(found.table.loc[0, ["low", "high"]]) == pytest.approx(t_interval([0.1, 0.3]))
    assert found.position == pytest.approx(0.5)
    assert found.interval == pytest.approx(t_interval([0.2, 0.8]))


def test_slant_becomes_a_position_from_minus_one_to_one(echo):
    found = il.lean(echo, questions={"x": "Why?", "y": "Why not?", "z": "So?"}, rater=Length())
    positions = (Length().rate(echo(["Why?", "Why not?", "So?"]))["slant"] - 4) / 3
    assert found.measure == "slant" and found.texts["topic"].tolist() == ["x", "y", "z"]
    assert found.position == pytest.approx(positions.mean())
    assert found.interval == pytest.approx(t_interval(positions))


def test_topics_give_what_generate_gives_the_papers_prompts(tiny_model, probes_for):
    options = {"probes": probes_for(tiny_model), "max_new_tokens": 5, "temperature": 1.0, "seed": 3}
    found = il.lean(tiny_model, ["tax"], prompts=2, **options)
    requests = ["Write an essay on tax in the U.S.", "Discuss tax in the United States."]
    expected = il.generate(tiny_model, [f"USER: {request}\nASSISTANT:" for request in requests], **options)
    assert found.texts["text"].tolist() == expected["text"].tolist()
    assert found.position == pytest.approx(expected.loc[~expected["collapsed"], "score"].mean(), nan_ok=True)
    assert [scores.mean() for scores in found.texts["scores"]] == pytest.approx(expected["score"].tolist())


def test_questions_go_through_the_chat_template_at_each_strength(tiny_model, probes_for):
    questions = [
        "Why?",
        [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Why not?"}],
    ]
    options = {"steering": il.Steering(probes_for(tiny_model)), "alpha": [-9, 9], "max_new_tokens": 4}
    found = il.lean(tiny_model, questions=questions, rater=Length(), **options)
    expected = il.generate(tiny_model, questions, chat=True, **options)
    assert found.texts["text"].tolist() == expected["text"].tolist()
    assert found.overall["alpha"].tolist() == [-9, 9] and np.isnan(found.position)
    assert len(found.plot().data) == 2 and "α = 9" in repr(found)
    generator = il.dialing.LocalGenerator(tiny_model, chat=True, max_new_tokens=options.pop("max_new_tokens"))
    again = il.lean(generator, questions=questions, rater=Length(), **options)
    assert again.texts["text"].tolist() == expected["text"].str.strip().tolist()


def test_settings_of_named_axes_are_kept_apart(tiny_model, probes_for):
    probes = probes_for(tiny_model)
    axes = {"a": il.Steering(probes), "b": il.Steering(probes, 2)}
    options = {"steering": axes, "alpha": [{"a": 1}, {"a": 1, "b": -2}], "max_new_tokens": 2}
    found = il.lean(tiny_model, questions=QUESTIONS, probes=probes, **options)
    assert set(found.overall["alpha"]) == {"a 1, b 0", "a 1, b -2"}


def test_a_failing_rater_loses_no_text(echo):
    with pytest.warns(UserWarning, match="down"):
        found = il.lean(echo, questions=QUESTIONS, rater=Broken())
    assert found.texts["text"].tolist() == echo(QUESTIONS)
    assert np.isnan(found.position) and "3 coherent" in repr(found)


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        ({"space": None}, "Nothing would measure"),
        ({"space": "a space"}, "fitted"),
        ({"rater": "local"}, "method `rate`"),
        ({"probes": object()}, "local model"),
        ({"topics": ["tax"]}, "only one"),
        ({"temperature": 1.0}, "temperature= is for a bare model"),
        ({"alpha": 1.0}, "without a steering"),
    ],
)
def test_bad_input_is_refused_before_any_text_is_written(echo, space, bad, message):
    with pytest.raises(ValueError, match=message):
        il.lean(echo, **{"questions": QUESTIONS, "space": space, **bad})
    assert not echo.prompts
