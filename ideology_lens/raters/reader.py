"""A Hugging Face model with which a local rater scores texts, window by window."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor
from transformers import AutoTokenizer

from ..engine.windows import mean_over_windows
from ..models.inference import prepare_for_inference

WINDOW_TOKENS = 160


class Reader:
    """A model and its tokenizer, on one device.

    Args:
        network: A Hugging Face model in float32, which is changed in place.
        device: Where it runs.
        dtype: `"float32"` or `"int8"`.
    """

    def __init__(self, network: Any, device: torch.device, dtype: str) -> None:
        self.network = network.to(device)
        self.device = device
        self.dtype = dtype
        # A special token that is spelled out in a text stays text.
        self.tokenizer = AutoTokenizer.from_pretrained(network.name_or_path, split_special_tokens=True)
        prepare_for_inference(network, dtype)

    def average(
        self, score: Callable[[list[str]], Float[Tensor, "window ..."]], texts: list[str]
    ) -> Float[np.ndarray, "text ..."]:
        """Each text's mean of `score` over its windows. Line breaks and indentation count as one space."""
        flowed = [" ".join(text.split()) for text in texts]
        return mean_over_windows(
            score,
            flowed,
            self.count_tokens,
            WINDOW_TOKENS,
            on_gpu=self.device.type != "cpu",
            pad=self.dtype != "int8",
            label="Rating",
        )

    def count_tokens(self, text: str) -> int:
        """The length of a text without special tokens."""
        return len(self.tokenizer(text, add_special_tokens=False, verbose=False).input_ids)
