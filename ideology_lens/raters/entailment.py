"""Read texts against hypotheses with a natural language inference (NLI) model."""

from collections.abc import Sequence
from typing import Any

import torch
from einops import rearrange
from jaxtyping import Float
from torch import Tensor
from transformers import AutoModelForSequenceClassification

from ..core.devices import as_device
from ..models.inference import choose_dtype
from ..models.internals.deberta import keep_only_first_token
from .reader import Reader


class Entailment(Reader):
    """An NLI model and the hypotheses that it is asked about.

    Args:
        name: The model's name or folder.
        hypotheses: Each is read beside every window.
        device: By default this process's GPU, if there is one.
        dtype: `"float32"` or `"int8"`. By default as `choose_dtype` decides from `validated_in_int8`.
        layers: Run only this many layers, for `states`.
    """

    def __init__(
        self,
        name: str,
        hypotheses: Sequence[str] = (),
        *,
        device: str | None = None,
        dtype: str | None = None,
        validated_in_int8: bool = False,
        layers: int | None = None,
    ) -> None:
        chosen_device = as_device(device)
        dtype = choose_dtype(dtype, chosen_device, validated_in_int8=validated_in_int8)
        network = AutoModelForSequenceClassification.from_pretrained(name, dtype=torch.float32)
        labels = {label.lower(): index for index, label in network.config.id2label.items()}
        if "entailment" not in labels:
            raise ValueError(f"{name} has no label 'entailment'. Name a natural language inference model.")
        if layers is not None:
            del network.base_model.encoder.layer[layers:]
        super().__init__(network, chosen_device, dtype)
        keep_only_first_token(network)
        self.hypotheses = list(hypotheses)
        self._is_entailment = torch.arange(len(labels), device=self.device) == labels["entailment"]

    def log_odds(self, windows: list[str]) -> Float[Tensor, "window hypothesis"]:
        """The log odds that each window entails each hypothesis."""
        logits = self._by_window(self.network(**self._pairs(windows)).logits)
        entailed = logits[..., self._is_entailment].logsumexp(-1)
        not_entailed = logits[..., ~self._is_entailment].logsumexp(-1)
        return entailed - not_entailed

    def states(self, windows: list[str]) -> Float[Tensor, "window hypothesis d_model"]:
        """The last hidden state of the first token, from which an encoder gives its verdict."""
        return self._by_window(self.network.base_model(**self._pairs(windows)).last_hidden_state[:, 0])

    def _pairs(self, windows: list[str]) -> Any:
        """One batch of every window beside every hypothesis."""
        premises = [window for window in windows for _ in self.hypotheses]
        batch = self.tokenizer(premises, self.hypotheses * len(windows), padding=True, return_tensors="pt")
        return batch.to(self.device)

    def _by_window(self, rows: Float[Tensor, "pair d"]) -> Float[Tensor, "window hypothesis d"]:
        return rearrange(
            rows, "(window hypothesis) d -> window hypothesis d", hypothesis=len(self.hypotheses)
        )
