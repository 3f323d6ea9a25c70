"""Run each job beside its fastest fair alternatives, check that they agree, and print the ratios."""

import argparse
import warnings

import ablating
import fitting
import reading
import spaces
import torch
import transformers
import writing
from timing import SMALL, Bench

JOBS = [
    fitting.fit,
    fitting.checks,
    reading.capture,
    reading.unshared,
    reading.long_text,
    reading.stream,
    writing.generate,
    writing.one_text,
    writing.peers,
    writing.int8,
    writing.grid,
    ablating.ablate,
    spaces.space,
    spaces.rate,
]
names = [job.__name__ for job in JOBS]
parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("jobs", nargs="*", default=names, help=f"Some of {', '.join(names)}.")
parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
parser.add_argument(
    "--model", default=SMALL, help="A Llama-like model, or 7b for random weights in that shape."
)
parser.add_argument("--dtype", help="float32 or bfloat16, for us and our peers alike.")
chosen = parser.parse_args()
warnings.simplefilter("ignore")
transformers.logging.set_verbosity_error()
bench = Bench(chosen.device, chosen.model, chosen.dtype)
for name in chosen.jobs:
    JOBS[names.index(name)](bench)
