"""A learned steering beside other methods, on the issues, facts and other subjects of the test halves.

Usage: steering.py ISSUES [METHOD ...]. The methods are prompt, guidance, contrast, CAA and paper.
"""

import sys

import ideology_lens as il

limit, *names = sys.argv[1:]
model = il.load_model(dtype="bfloat16")
methods = {
    "learned": il.load_steering(),
    "guidance": il.Guidance(),
    "contrast": il.load_steering(name="contrast"),
}
found = il.compare(
    model,
    {name: method for name, method in methods.items() if name in ("learned", *names)},
    baselines=[name for name in names if name not in methods],
    limit=int(limit),
    cache="results/cache",
)
print(found, found.differences.query("method == 'learned'").round(2).to_string(), sep="\n")
print(found.texts.query("kind == 'issue'").pivot_table("stance", "method", "alpha").round(2))
il.data.write_table(found.texts, "results/steering.csv")
