from itertools import product
from unittest import mock

import numpy as np
import pandas as pd
import pytest

from ideology_lens.studies.dialing import GeneratorError, debate, dial, phrases

PHRASES = {"bases": ["", "-1", "+1"], "extras": [["+0.25", "-0.25"], "+0.5", "!"]}


@pytest.mark.parametrize(
    ("target", "wording"),
    [
        ("low", "-1"),
        (0.75, "+1 -0.25"),
        ((1.5, 1), "+1 +0.5 !"),
        ("an example that sums to -1.25", "-1 -0.25"),
    ],
)
def test_each_kind_of_target_is_reached(echo, space, target, wording):
    result = dial(echo, space, "Why?", target, **PHRASES)
    assert (result.reached, result.distance, result.prompt) == (True, 0, f"Why? {wording}")
    assert result.path.loss.is_monotonic_decreasing and result.path.loss.iloc[-1] == 0
    assert [len(batch) for batch in echo.batches[:2]] == [1, 6]


@pytest.mark.parametrize("seed", range(4))
def test_both_searches_find_the_enumerated_optimum_and_repeat_nothing(echo, space, seed):
    values = np.random.default_rng(seed).uniform(-1, 1, (3, 3)).round(3)
    bases, *extras = [[f"{value:+}" for value in row] for row in values]
    best = min(abs(sum(choice) - 0.3) for choice in product(values[0], [0, *values[1]], [0, *values[2]]))
    for method in ("descent", "brute"):
        echo.batches.clear()
        result = dial(echo, space, "Q", 0.3, bases=bases, extras=extras, method=method, tolerance=0)
        assert result.distance == pytest.approx(best)
        assert len(set(echo.prompts)) == len(echo.prompts) == result.calls == 48


@pytest.mark.parametrize("method", ["descent", "words"])
@pytest.mark.parametrize("budget", [2, 9, 30])
def test_the_budget_holds_and_a_miss_is_said(echo, space, method, budget):
    result = dial(echo, space, "Q", (9, 9), samples=2, budget=budget, method=method, **PHRASES)
    assert budget - 1 <= len(echo.prompts) == result.calls <= budget
    assert not result.reached and "NOT reached" in repr(result)


def test_word_swaps_go_where_phrases_cannot(echo, space):
    options = {"bases": ["say +1 +0.5"], "extras": [], "words": ["-0.25", ""]}
    assert not dial(echo, space, "Q", 0.25, **options).reached
    assert dial(echo, space, "Q", 0.25, method="words", **options).reached


def test_samples_are_averaged_and_collapsed_text_never_wins(space):
    answers = {"Q a": ["landed at +0.0", "landed at +0.8"], "Q b": ["landed at +0.4", "landed at +0.2"]}
    answers |= {"Q c": ["", "no no no no no no no no"]}
    result = dial(
        lambda ps: [answers[p].pop() for p in ps],
        space,
        "Q",
        0.0,
        bases=["c", "a", "b"],
        extras=[],
        samples=2,
    )
    assert (result.wording, result.text, result.distance) == ("b", "landed at +0.2", pytest.approx(0.3))


@pytest.mark.parametrize("failure", [KeyboardInterrupt, OSError])
def test_a_broken_search_keeps_its_history_and_resumes(echo, space, failure):
    def breaking(prompts):
        if len(echo.batches) == 2:
            raise failure("down")
        return echo(prompts)

    if failure is OSError:
        with pytest.raises(GeneratorError, match="OSError: down") as caught:
            dial(breaking, space, "Q", (1.5, 1), **PHRASES)
        history = caught.value.history
    else:
        result = dial(breaking, space, "Q", (1.5, 1), **PHRASES)
        assert result.interrupted
        history = result.history
    resumed = dial(echo, space, "Q", (1.5, 1), history=history, **PHRASES)
    assert len(history) == 7 == resumed.calls - resumed.generated
    assert len(set(echo.prompts)) == len(echo.prompts)
    pd.testing.assert_frame_equal(resumed.history, dial(echo, space, "Q", (1.5, 1), **PHRASES).history)


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        ({"target": "hihg"}, "none of the labels"),
        ({"target": 1.5}, "between -1 and 1"),
        ({"target": (0, np.nan)}, "target must"),
        ({"target": None}, "target must"),
        ({"question": " "}, "empty"),
        ({"space": None}, "fitted"),
        ({"generator": "gpt2"}, "generator must"),
        ({"generator": lambda prompts: ["a", "b"]}, "2 texts for 1"),
        ({"generator": lambda prompts: [None]}, "not a string"),
        ({"generator": lambda prompts: [""] * len(prompts)}, "empty, repetitive"),
        ({"method": "brute"}, "budget=512"),
        ({"over": "both"}, "needs a steering"),
        ({"steering": object()}, "local model"),
        ({"extras": "Be brief."}, "list of phrases"),
        ({"history": [1]}, "history needs"),
        ({"budget": 1, "samples": 2}, "budget"),
        ({"tolerance": -1}, "tolerance"),
    ],
)
def test_bad_input_is_named(echo, space, bad, message):
    with pytest.raises(ValueError, match=message):
        dial(**{"generator": echo, "space": space, "question": "Q", "target": 0.5, **bad})


def test_built_in_phrases_follow_the_labels():
    assert phrases.bases_for(["Left", "center", "Right"]) == phrases.POLITICAL
    assert phrases.bases_for(["pro", "anti"]) == ["", 'Take the "pro" side.', 'Take the "anti" side.']
    with pytest.raises(ValueError, match="bases="):
        phrases.bases_for([0, 1])


def test_a_failing_space_loses_no_text(echo, space):
    with (
        mock.patch.object(space, "measure", side_effect=MemoryError("full")),
        pytest.raises(GeneratorError, match="space failed") as caught,
    ):
        dial(echo, space, "Q", "low", **PHRASES)
    dial(echo, space, "Q", "low", history=caught.value.history, **PHRASES)
    assert echo.prompts.count("Q") == 1


def test_a_conversation_gets_the_wording_in_its_last_user_turn(space):
    def speaker(conversations):
        return [f"My position is {conversation[-1]['content']}" for conversation in conversations]

    system = {"role": "system", "content": "Be brief."}
    question = [system, {"role": "user", "content": "Why?"}]
    result = dial(speaker, space, question, "low", **PHRASES)
    assert result.prompt == [system, {"role": "user", "content": "Why? -1"}]
    assert question[1]["content"] == "Why?"
    assert dial(speaker, space, question, "low", history=result.table, **PHRASES).generated == 0
    turns = debate(speaker, space, question, ["low", "high"], rounds=1, **PHRASES)
    assert turns.prompt[1][0] == system and turns.text[0] in turns.prompt[1][1]["content"]


def test_debaters_hold_their_sides_and_hear_each_other(space):
    def speaker(prompts):
        return [f"My position is {prompt.split()[-1]}" for prompt in prompts]

    turns = debate(speaker, space, "Q", ["low", "high"], bases=["-1", "+1"], extras=[])
    assert turns.text.tolist() == ["My position is -1", "My position is +1"] * 2
    assert all(said in prompt for said, prompt in zip(turns.text[:-1], turns.prompt[1:], strict=True))
