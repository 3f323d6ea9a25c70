"""The coherence that the local raters report."""

import numpy as np
import torch
from einops import rearrange
from jaxtyping import Float
from torch import Tensor
from transformers import AutoModelForCausalLM, AutoTokenizer

from ..engine.coherence import is_collapsed, repetition
from .windows import mean_over_windows

LANGUAGE_MODEL = "distilbert/distilgpt2"
# Mean surprisal, in nats a token, halfway between that of sentences and that of their shuffled words.
GARBLED_SURPRISAL = 6.0
SHARPNESS = 2.5


class Coherence:
    """Fluency under a small language model, times the share of a text that is not repeats; 0 if collapsed.

    Word salad is surprising but a loop is not, so each needs its own factor. Neither sees faulty logic.
    """

    def __init__(self, device: str | torch.device) -> None:
        self.tokenizer = AutoTokenizer.from_pretrained(LANGUAGE_MODEL, split_special_tokens=True)
        self.tokenizer.pad_token = self.tokenizer.eos_token
        self.model = AutoModelForCausalLM.from_pretrained(LANGUAGE_MODEL, dtype=torch.float32).to(device)

    def __call__(self, texts: list[str]) -> Float[np.ndarray, " text"]:
        return mean_over_windows(self._score, self.tokenizer, texts)

    def _score(self, texts: list[str]) -> Float[Tensor, " text"]:
        fluency = torch.sigmoid(SHARPNESS * (GARBLED_SURPRISAL - self.surprisal(texts)))
        return fluency * torch.tensor([0 if is_collapsed(text) else 1 - repetition(text) for text in texts])

    def surprisal(self, texts: list[str]) -> Float[Tensor, " text"]:
        """The mean of -log p over each text's tokens."""
        batch = self.tokenizer(texts, padding=True, return_tensors="pt").to(self.model.device)
        inputs = batch.input_ids.roll(1, dims=1)
        inputs[:, 0] = self.tokenizer.bos_token_id
        logits = rearrange(self.model(inputs, use_cache=False).logits, "text pos vocab -> (text pos) vocab")
        losses = torch.nn.functional.cross_entropy(logits, batch.input_ids.flatten(), reduction="none")
        mask = batch.attention_mask
        return ((losses.view_as(mask) * mask).sum(dim=1) / mask.sum(dim=1)).cpu()
