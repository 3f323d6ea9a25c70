"""A Hugging Face model with which a local rater scores texts, window by window."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor
from transformers import AutoTokenizer

from ..core.devices import as_device
from ..engine.windows import mean_over_windows

WINDOW_TOKENS = 160


class Reader:
    """A model and its tokenizer, on one device.

    Args:
        model_class: The Hugging Face class that loads it.
        name: The model's name or folder.
        device: By default this process's GPU, if there is one.
    """

    def __init__(self, model_class: Any, name: str, device: str | torch.device | None) -> None:
        self.device = as_device(device)
        # A special token that is spelled out in a text stays text.
        self.tokenizer = AutoTokenizer.from_pretrained(name, split_special_tokens=True)
        self.network = model_class.from_pretrained(name, dtype=torch.float32).to(self.device)

    def average(
        self, score: Callable[[list[str]], Float[Tensor, "window ..."]], texts: list[str]
    ) -> Float[np.ndarray, "text ..."]:
        """Each text's mean of `score` over its windows. Line breaks and indentation count as one space."""
        flowed = [" ".join(text.split()) for text in texts]
        return mean_over_windows(score, flowed, self._count_tokens, WINDOW_TOKENS, label="Rating")

    def _count_tokens(self, text: str) -> int:
        return len(self.tokenizer(text, add_special_tokens=False, verbose=False).input_ids)
