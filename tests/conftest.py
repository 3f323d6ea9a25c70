import os
import shutil
from dataclasses import asdict
from functools import cache
from pathlib import Path

import pandas as pd
import pytest
import tiny
import torch
from hypothesis import settings

import ideology_lens as il
from ideology_lens.core import files
from ideology_lens.engine.packed import PackedNetwork
from ideology_lens.raters import stance

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("seeded")
os.environ["TQDM_DISABLE"] = "1"

# HookedTransformer takes Gemma's sizes from its name, so it cannot load a tiny one.
KINDS = [(a, k) for a in tiny.CONFIGS for k in ("bridge", "hooked") if (a, k) != ("gemma2", "hooked")]


@pytest.fixture(scope="session")
def folder(tmp_path_factory):
    """The folder of a tiny model, by architecture and seed."""
    return cache(
        lambda architecture, seed=0: tiny.write(tmp_path_factory.mktemp("model"), architecture, seed)
    )


@pytest.fixture(scope="session", params=KINDS, ids="-".join)
def pair(request, folder):
    """Each architecture in each class, with its plain Hugging Face twin."""
    architecture, kind = request.param
    path = folder(architecture)
    return il.load_model(path, "cpu") if kind == "bridge" else tiny.hooked(path), tiny.Plain(path)


@pytest.fixture(scope="session")
def tiny_model(folder):
    return il.load_model(folder("llama"), "cpu")


@pytest.fixture(scope="session")
def small_model():
    return il.load_model(tiny.SMALL, "cpu")


@pytest.fixture(scope="session")
def probes_for():
    """Probes of a model, fitted on a score that is a function of the prompt."""

    @cache
    def fit(model):
        numbers = torch.randint(1000, (60,), generator=torch.Generator().manual_seed(0)).tolist()
        z = il.capture(model, [f"the vote {number}" for number in numbers])
        return il.HeadProbes(k=6, intercept=True).fit(z, [number % 10 / 4.5 - 1 for number in numbers])

    return fit


@pytest.fixture
def passes(monkeypatch):
    """How many tokens each forward pass of the packed network has computed. A hook would change them."""
    sizes, forward = [], PackedNetwork.forward
    monkeypatch.setattr(
        PackedNetwork,
        "forward",
        lambda self, ids, *a, **k: sizes.append(len(ids)) or forward(self, ids, *a, **k),
    )
    return sizes


@pytest.fixture(scope="session")
def published():
    """Skip the test unless the named publishers' files are on this machine, so that nothing is downloaded."""

    def need(*names):
        folder = os.environ.get("IDEOLOGY_LENS_DATA")
        if missing := [name for name in names if not (folder and (Path(folder) / name).is_file())]:
            pytest.skip(f"IDEOLOGY_LENS_DATA has no {', '.join(missing)}")
        return Path(folder)

    return need


@pytest.fixture(scope="session")
def encoder(tmp_path_factory):
    return tiny.write_encoder(tmp_path_factory.mktemp("encoder"))


@pytest.fixture
def stance_by_length(monkeypatch):
    """Stands in for the default reader of stance, whose model is large."""

    class ByLength:
        def stance(self, texts, low, high, question=None):
            stances = [len(text) % 7 / 3 - 1 for text in texts]
            return pd.DataFrame({"stance": stances, "refusal": 0.0, "relevance": 1.0})

    monkeypatch.setattr(stance, "default_reader", ByLength)


@pytest.fixture(scope="session")
def chromium():
    """The path of a browser."""
    if not (path := next(filter(None, map(shutil.which, ["chromium", "google-chrome"])), None)):
        pytest.skip("neither Chromium nor Chrome is on the path")
    return path


@pytest.fixture
def left_right_head(tiny_model, probes_for, encoder, tmp_path_factory, monkeypatch):
    """Stands in for the built-in scorer: a random head on the tiny model and encoder, and a mock rater."""
    from ideology_lens.studies.scaling import left_right

    class ByLength:
        def rate(self, texts):
            return pd.DataFrame({"slant": [1.0 + len(text) % 7 for text in texts]})

    small = left_right.Encoder(left_right.load_encoder(encoder, "cpu"))
    monkeypatch.setattr(left_right, "HEAD", tmp_path_factory.mktemp("head") / "left_right.safetensors")
    monkeypatch.setattr(left_right, "default_model", lambda: tiny_model)
    monkeypatch.setattr(left_right, "default_encoder", lambda: small)
    monkeypatch.setattr(left_right, "default_rater", ByLength)
    width = left_right.features(tiny_model, ["a"]).shape[1]
    head = {
        "weight": torch.randn(width, generator=torch.Generator().manual_seed(0)),
        "bias": torch.tensor(0.1),
    }
    head["seen"] = torch.tensor(left_right.digests(f"Known text {number}" for number in range(25)))
    files.save(left_right.HEAD, "scorer", head, {"source": asdict(probes_for(tiny_model).source_)})
    return head
