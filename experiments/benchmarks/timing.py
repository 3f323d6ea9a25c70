"""Timing a job beside its alternatives."""

import gc
import threading
import time
from dataclasses import dataclass
from functools import cached_property

import psutil
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer, LlamaConfig

import ideology_lens as il


@dataclass
class Timed:
    seconds: float
    peak: float
    result: object


class Bench:
    """A device, a model, and the races run on them. The model "7b" is Llama-2's shape with random weights."""

    def __init__(self, device, name, dtype):
        self.device = torch.device(device)
        self.name = name
        self.dtype = getattr(torch, dtype or ("bfloat16" if self.device.type == "cuda" else "float32"))
        a = torch.randn(2048, 2048).to(self.device, self.dtype if self.device.type == "cuda" else None)
        self.rate = 2 * 2048**3 / self.time(lambda: a @ a, 10).seconds
        cpu = f"{torch.get_num_threads()} threads, {torch.backends.cpu.get_cpu_capability()}"
        hardware = torch.cuda.get_device_name(self.device) if a.is_cuda else cpu
        print(f"{name}, {self.dtype}; {hardware}: {self.rate / 1e9:.0f} GFLOP/s in a large matrix product")

    @cached_property
    def tokenizer(self):
        return AutoTokenizer.from_pretrained(SMALL if self.name == "7b" else self.name)

    @cached_property
    def plain(self):
        """The model in plain Hugging Face."""
        if self.name != "7b":
            return AutoModelForCausalLM.from_pretrained(self.name, dtype=self.dtype).to(self.device)
        torch.manual_seed(0)
        with self.device:
            config = LlamaConfig(vocab_size=len(self.tokenizer), architectures=["LlamaForCausalLM"])
            return AutoModelForCausalLM.from_config(config, dtype=self.dtype).eval()

    @cached_property
    def model(self):
        """A bridge over the same weights."""
        return il.load_model(self.plain, tokenizer=self.tokenizer)

    @cached_property
    def int8(self):
        return il.load_model(self.name, "cpu", "int8")

    def flops(self, tokens, logits=0):
        """The matrix products of this many tokens, of which `logits` need the output layer."""
        body = sum(p.numel() for p in self.plain.model.layers.parameters())
        return 2 * (body * tokens + self.plain.lm_head.weight.numel() * logits)

    def time(self, job, rounds=1):
        """The best time, and the peak memory in GB: of the GPU, or else of the whole process."""
        cuda, process, done = self.device.type == "cuda", psutil.Process(), threading.Event()
        gc.collect()
        sizes, times = [process.memory_info().rss], []

        def watch():
            while not done.wait(0.02):
                sizes.append(process.memory_info().rss)

        threading.Thread(target=watch, daemon=True).start()
        if cuda:
            torch.cuda.reset_peak_memory_stats()
        for _ in range(rounds):
            start = time.perf_counter()
            result = job()
            if cuda:
                torch.cuda.synchronize()
            times.append(time.perf_counter() - start)
        done.set()
        return Timed(min(times), (torch.cuda.max_memory_allocated() if cuda else max(sizes)) / 1e9, result)

    def race(self, label, ours, peers, gap, tolerance, *, flops=None, rounds=1, share=1):
        """Time `ours` and each peer, and fail unless `gap` between their results is within `tolerance`.

        A peer that does only a `share` of the job has its time scaled up.
        """
        own = self.time(ours, rounds)
        used = f", {flops / own.seconds / self.rate:.0%} of the product rate" if flops else ""
        print(f"{label}: {own.seconds:.3g} s, {own.peak:.1f} GB{used}")
        for name, job in peers.items():
            peer = self.time(job, rounds)
            seconds, difference = peer.seconds / share, float(gap(own.result, peer.result))
            scaled = f" (scaled from {share:.1%})" if share < 1 else ""
            print(
                f"  {seconds / own.seconds:5.2f}x  {name}: {seconds:.3g} s{scaled}, {peer.peak:.1f} GB, gap "
                f"{difference:.1g}",
                flush=True,
            )
            if not difference <= tolerance:
                raise SystemExit(f"The answers differ by more than {tolerance}.")
        return own.result

    @property
    def slack(self):
        """How much wider a tolerance is in half precision."""
        return 1 if self.dtype == torch.float32 else 1000


SMALL = "HuggingFaceTB/SmolLM2-135M-Instruct"
