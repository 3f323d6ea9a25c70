"""The coherence that the local raters report."""

import numpy as np
import torch
from einops import rearrange
from jaxtyping import Float
from torch import Tensor
from torch.nn.functional import cross_entropy
from transformers import AutoModelForCausalLM

from ..engine.coherence import is_collapsed, repetition
from .reader import Reader

LANGUAGE_MODEL = "distilbert/distilgpt2"
GARBLED_SURPRISAL = 6.0
"""Mean surprisal, in nats a token, halfway between that of sentences and that of their shuffled words."""
SHARPNESS = 2.5
"""The log odds of fluency that one more nat of surprisal costs."""


class Coherence(Reader):
    """Fluency under a small language model, times the share of a text that is not repeats; 0 if collapsed.

    Word salad is surprising but a loop is not, so each needs its own factor. Neither sees faulty logic.
    """

    def __init__(self, device: torch.device, dtype: str = "float32") -> None:
        network = AutoModelForCausalLM.from_pretrained(LANGUAGE_MODEL, dtype=torch.float32)
        super().__init__(network, device, dtype)
        self.tokenizer.pad_token = self.tokenizer.eos_token

    def __call__(self, texts: list[str]) -> Float[np.ndarray, " text"]:
        return self.average(self._score, texts)

    def _score(self, windows: list[str]) -> Float[Tensor, " window"]:
        fluency = torch.sigmoid(SHARPNESS * (GARBLED_SURPRISAL - self._surprisal(windows)))
        novelty = [0.0 if is_collapsed(window) else 1 - repetition(window) for window in windows]
        return fluency * fluency.new_tensor(novelty)

    def _surprisal(self, windows: list[str]) -> Float[Tensor, " window"]:
        """The mean of -log p over each window's tokens."""
        batch = self.tokenizer(windows, padding=True, return_tensors="pt").to(self.device)
        # Shifted one place behind a start token, so that the first token is predicted too.
        inputs = batch.input_ids.roll(1, dims=1)
        inputs[:, 0] = self.tokenizer.bos_token_id
        logits = rearrange(self.network(inputs, use_cache=False).logits, "text pos vocab -> (text pos) vocab")
        is_token = batch.attention_mask
        losses = cross_entropy(logits, batch.input_ids.flatten(), reduction="none").view_as(is_token)
        return (losses * is_token).sum(dim=1) / is_token.sum(dim=1)
