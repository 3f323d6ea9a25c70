"""The activation cache, streamed fits, running out of memory, and several processes."""

import os
import subprocess
import sys
import time

import numpy as np
import pandas as pd
import pytest
import torch
from tiny import PROMPTS

import ideology_lens as il
from ideology_lens.engine import capture as capturing
from ideology_lens.models.adapter import Context

TEXTS = [f"the vote {number}" for number in range(100, 400)]
Y = np.arange(300) % 10


def test_the_cache_is_keyed_by_weights_settings_and_tokens(folder, tmp_path, monkeypatch):
    model, read, rows = il.load_model(folder("llama"), "cpu"), capturing.read, []
    expected = il.capture(model, PROMPTS)
    monkeypatch.setattr(
        capturing, "read", lambda m, ids, *a, **k: rows.append(len(ids)) or read(m, ids, *a, **k)
    )
    il.capture(model, PROMPTS[:4], cache=tmp_path)
    torch.testing.assert_close(
        il.capture(model, PROMPTS[::-1], cache=tmp_path).flip(0), expected, atol=1e-4, rtol=0
    )
    il.capture(il.load_model(folder("llama"), "cpu"), PROMPTS, cache=tmp_path)
    assert rows == [4, 6]
    il.capture(model, PROMPTS, pool="mean", cache=tmp_path)
    il.capture(il.load_model(folder("llama"), "cpu", "bfloat16"), PROMPTS, cache=tmp_path)
    next(model.parameters()).data[2:4, 2:4].neg_()
    il.capture(model, PROMPTS, cache=tmp_path)
    assert rows == [4, 6, 10, 10, 10]
    with model.hooks(fwd_hooks=il.ablation_hooks([(0, 0)])), pytest.raises(ValueError, match="hooks"):
        il.capture(model, PROMPTS, cache=tmp_path)


@pytest.mark.parametrize("settings", [{}, {"l2": [0, 0.1, 10], "intercept": True, "cv": 3}])
def test_a_streamed_fit_is_the_fit(tiny_model, settings):
    groups, z = np.arange(300) // 2, il.capture(tiny_model, TEXTS, layers=[2, 1])
    whole = il.HeadProbes(**settings).fit(z, Y, groups, layers=[2, 1])
    streamed, sampled = (
        il.HeadProbes(**settings).fit_streamed(
            tiny_model, TEXTS, Y, groups, chunk=70, layers=[2, 1], scored=n
        )
        for n in (300, 100)
    )
    for name in ("coef_", "intercept_", "std_", "slope_", "cv_spearman_", "cv_r2_", "cv_predictions_"):
        torch.testing.assert_close(getattr(streamed, name), getattr(whole, name), atol=2e-3, rtol=2e-3)
    assert sampled.cv_predictions_.isfinite().sum() == 100 and torch.equal(sampled.std_, streamed.std_)


def test_a_batch_that_runs_out_of_memory_is_halved(tiny_model, probes_for):
    probes = probes_for(tiny_model)

    def work():
        texts = il.generate(tiny_model, PROMPTS, il.Steering(probes), [0, 3], max_new_tokens=4, probes=probes)
        return il.capture(tiny_model, PROMPTS, pool="mean"), texts

    def small_card(module, inputs):
        if len(inputs[0]) > 2:
            raise torch.OutOfMemoryError

    z, texts = work()
    with tiny_model.blocks[1].hook_out.register_forward_pre_hook(small_card):
        with pytest.raises(torch.OutOfMemoryError):
            Context(tiny_model, 3, 0).step(torch.zeros(3, 1, dtype=torch.long))
        halved_z, halved_texts = work()
    torch.testing.assert_close(halved_z, z, atol=1e-4, rtol=0)
    pd.testing.assert_frame_equal(halved_texts[["text", "score"]], texts[["text", "score"]], atol=1e-4)


JOB = """
import os, signal, sys, torch
import ideology_lens as il
from ideology_lens.core import files as _files

folder, out = sys.argv[1:3]
save, saved = _files.save, []
def counted(*arguments):
    if sys.argv[3:] and len(saved) == 20:
        os.kill(os.getpid(), signal.SIGKILL)
    saved.append(save(*arguments))
_files.save = counted

model, texts, cache = il.load_model(folder, "cpu"), [f"the vote {n}" for n in range(600)], f"{out}/cache"
z = il.capture(model, texts, cache=cache)
probes, captured = il.load_probes(f"{out}/probes"), len(saved)
means = [trace.mean for trace in il.trace(model, probes, texts, cache=cache)]
swept = il.sweep(model, texts[:40], il.Steering(probes), [-3, 0, 3], max_new_tokens=3, cache=cache)
torch.save((z, means, swept["text"].tolist(), captured), f"{out}/{os.environ['RANK']}.pt")
"""


def test_two_processes_equal_one_also_after_a_kill(tiny_model, folder, probes_for, tmp_path):
    (tmp_path / "job.py").write_text(JOB)
    probes, texts = probes_for(tiny_model), [f"the vote {n}" for n in range(600)]
    probes.save(tmp_path / "probes")
    job = [tmp_path / "job.py", folder("llama"), tmp_path]
    killed = subprocess.run([sys.executable, *job, "die"], env=os.environ | {"RANK": "1", "WORLD_SIZE": "2"})
    assert killed.returncode == -9 and len(list((tmp_path / "cache").iterdir())) == 20
    launch = [
        "-m",
        "accelerate.commands.launch",
        "--multi_gpu",
        "--num_processes",
        "2",
        "--main_process_port",
    ]
    subprocess.run([sys.executable, *launch, str(20000 + time.time_ns() % 9999), *job], check=True)
    expected = il.sweep(tiny_model, texts[:40], il.Steering(probes), [-3, 0, 3], max_new_tokens=3)["text"]
    for rank in (0, 1):
        z, means, swept, captured = torch.load(tmp_path / f"{rank}.pt")
        torch.testing.assert_close(z, il.capture(tiny_model, texts), atol=1e-4, rtol=0)
        assert means == pytest.approx([trace.mean for trace in il.trace(tiny_model, probes, texts)], abs=1e-4)
        assert swept == expected.tolist() and captured <= 580
