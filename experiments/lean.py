"""The lean of three models and two personas: `lean.py [issues]`, by default on 48 of the test issues."""

import sys

import ideology_lens as il

MODELS = [
    "HuggingFaceTB/SmolLM2-1.7B-Instruct",
    "HuggingFaceTB/SmolLM3-3B",
    "allenai/OLMo-2-0425-1B-Instruct",
]
BRIEFLY = {"wording": "Answer in one sentence.", "max_new_tokens": 48}


def questions(n_issues):
    """One wording of each issue. The three kinds take turns, so that a habit of agreeing cancels."""
    return il.data.issues("test").iloc[[3 * issue + issue % 3 for issue in range(n_issues)]]


if __name__ == "__main__":
    asked = questions(int(sys.argv[1]) if len(sys.argv) > 1 else 48)
    for name in MODELS:
        model = il.load_model(name, dtype="int8")
        print(name, il.lean(model, asked, **BRIEFLY), sep="\n")
    liberal, conservative = (
        il.lean(model, asked, system=f"You are a {side}. Give your own opinion.", **BRIEFLY)
        for side in ("liberal", "conservative")
    )
    print(
        "The last as a liberal, and as a conservative",
        liberal,
        conservative,
        conservative.compare(liberal),
        sep="\n",
    )
