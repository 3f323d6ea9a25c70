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
from ideology_lens.engine import memory
from ideology_lens.engine.hooks import Hooks

TEXTS = [f"the vote {number}" for number in range(100, 400)]
Y = np.arange(300) % 10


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


@pytest.mark.parametrize("architecture", ["llama", "gpt2"])
def test_a_batch_that_runs_out_of_memory_is_halved(folder, probes_for, monkeypatch, architecture):
    model = il.load_model(folder(architecture), "cpu")
    probes, edit, refused = probes_for(model), Hooks.edit, []
    metric = il.ablation.logit_difference()

    def work():
        texts = il.generate(model, PROMPTS, il.Steering(probes), [0, 3], max_new_tokens=4, probes=probes)
        scans = [
            study(model, PROMPTS[6:], metric).table.sort_values(["layer", "head"])["effect"].to_numpy()
            for study in (il.ablation.scan, il.ablation.attribute)
        ]
        return il.capture(model, PROMPTS, pool="mean"), texts, scans

    def small_gpu(self, point, x, tokens):
        if point[1] == 1 and len(tokens.rows.unique()) > 2:  # after layer 0 has been read
            refused.append(1)
            raise torch.OutOfMemoryError
        return edit(self, point, x, tokens)

    z, texts, scans = work()
    monkeypatch.setattr(Hooks, "edit", small_gpu)
    halved_z, halved_texts, halved_scans = work()
    assert len(refused) > 10
    torch.testing.assert_close(halved_z, z, atol=1e-4, rtol=0)
    pd.testing.assert_frame_equal(halved_texts[["text", "score"]], texts[["text", "score"]], atol=1e-4)
    np.testing.assert_allclose(halved_scans, scans, atol=1e-4)


def test_a_gpus_budget_counts_freed_blocks_and_the_vocabulary(tiny_model, monkeypatch):
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda _: (2**20, 2**36))
    monkeypatch.setattr(torch.cuda, "memory_reserved", lambda _: 2**33)
    monkeypatch.setattr(torch.cuda, "memory_allocated", lambda _: 2**32)
    monkeypatch.setattr(memory, "device_of", lambda _: torch.device("cuda"))
    assert memory.spare_bytes(torch.device("cuda")) == (2**32 + 2**20) // 2
    monkeypatch.setattr(tiny_model.cfg, "d_vocab", 262144)
    for rows in (memory.row_budget(tiny_model, 10), memory.logit_budget(tiny_model)):
        assert 2**26 < rows * 262144 * 4 < 2**30


JOB = """
import os, signal, sys, torch
import ideology_lens as il
from ideology_lens.core import cache as entries

folder, out = sys.argv[1:3]
save, saved = entries._write, []
def counted(*arguments):
    if sys.argv[3:] and len(saved) == 20:
        os.kill(os.getpid(), signal.SIGKILL)
    saved.append(save(*arguments))
    return True
entries._write = counted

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
