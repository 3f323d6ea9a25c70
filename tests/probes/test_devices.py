"""Apple's MPS has no float64. A tensor that claims to be there stands in for it."""

import numpy as np
import pandas as pd
import pytest
import torch
from torch.utils._pytree import tree_leaves, tree_map

import ideology_lens as il
from ideology_lens.probes import inputs, protocol
from ideology_lens.probes.checks import confounding


class OnMPS(torch.Tensor):
    device = torch.device("mps")
    is_cpu = False

    def as_subclass(self, cls):
        return self

    @classmethod
    def __torch_function__(cls, func, types, args=(), kwargs=None):
        name = getattr(func, "__name__", "")
        with torch._C.DisableTorchFunctionSubclass():
            if name == "cpu" or (name == "to" and type(args[1]) is torch.Tensor):
                return torch.Tensor.as_subclass(func(*args, **kwargs or {}), torch.Tensor)
            result = func(*args, **kwargs or {})
            if any(getattr(x, "dtype", None) is torch.float64 for x in tree_leaves((args, result))):
                raise TypeError(f"{name}: the MPS framework doesn't support float64")
            return tree_map(lambda x: torch.Tensor.as_subclass(x, cls) if torch.is_tensor(x) else x, result)


def test_the_stand_in_refuses_float64():
    with pytest.raises(TypeError, match="float64"):
        (torch.ones(2).as_subclass(OnMPS) + 1).double()


def test_probes_and_checks_keep_float64_off_the_device(tiny_model, monkeypatch):
    rows = pd.DataFrame(
        {"prompt": [f"vote {i}" for i in range(40)], "score": np.arange(40) % 7, "party": [0, 1] * 20}
    )
    expected = il.probe(tiny_model, rows, layers=[0])

    def capture(*args, **options):
        z = il.capture(*args, **options)
        moved = z.as_subclass(OnMPS)
        moved.source = z.source
        return moved

    monkeypatch.setattr(inputs, "source_of", lambda z: getattr(z, "source", None))
    for module in (protocol, confounding):
        monkeypatch.setattr(module, "capture", capture)
    assert il.probe(tiny_model, rows, layers=[0]).spearman == expected.spearman
    il.checks.confounds(tiny_model, rows, layers=[0], baselines=["residual stream"])

    z = capture(tiny_model, rows["prompt"], layers=[0])
    y = torch.tensor(rows["score"]).float().as_subclass(OnMPS)
    assert il.HeadProbes(l2=0).fit(z, y).score(z, y) > 0
    il.checks.permutation_test(z, y, n=5)
    il.checks.controls(z, y)
    il.checks.mlp(z, y, steps=2)
    il.checks.stability(z, y)
