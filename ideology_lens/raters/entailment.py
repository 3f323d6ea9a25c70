"""Read texts against fixed hypotheses with a natural language inference (NLI) model."""

from collections.abc import Iterator, Sequence
from typing import Any

import torch
from jaxtyping import Float
from torch import Tensor
from transformers import AutoModelForSequenceClassification

from ..models.internals.deberta import speed_up_deberta
from .reader import Reader


class Entailment(Reader):
    """An NLI model and the hypotheses that it is asked about.

    Args:
        name: The model's name or folder.
        hypotheses: Each is read beside every text.
        device: By default this process's GPU, if there is one.
        layers: Run only this many layers, for `states`.
    """

    def __init__(
        self, name: str, hypotheses: Sequence[str], device: str | None = None, layers: int | None = None
    ) -> None:
        super().__init__(AutoModelForSequenceClassification, name, device)
        self.hypotheses = list(hypotheses)
        labels = {label.lower(): index for index, label in self.network.config.id2label.items()}
        if "entailment" not in labels:
            raise ValueError(f"{name} has no label 'entailment'. Name a natural language inference model.")
        self._is_entailment = torch.arange(len(labels), device=self.device) == labels["entailment"]
        if layers is not None:
            del self.network.base_model.encoder.layer[layers:]
        speed_up_deberta(self.network, first_token_only=True)

    def log_odds(self, windows: list[str]) -> Float[Tensor, "window hypothesis"]:
        """The log odds that each window entails each hypothesis."""
        logits = torch.stack([self.network(**batch).logits for batch in self._pairs(windows)], dim=1)
        entailed = logits[..., self._is_entailment].logsumexp(-1)
        not_entailed = logits[..., ~self._is_entailment].logsumexp(-1)
        return entailed - not_entailed

    def states(self, windows: list[str]) -> Float[Tensor, "window hypothesis d_model"]:
        """The last hidden state of the first token, from which an encoder gives its verdict."""
        states = [self.network.base_model(**batch).last_hidden_state[:, 0] for batch in self._pairs(windows)]
        return torch.stack(states, dim=1)

    def _pairs(self, windows: list[str]) -> Iterator[Any]:
        for hypothesis in self.hypotheses:
            batch = self.tokenizer(windows, [hypothesis] * len(windows), padding=True, return_tensors="pt")
            yield batch.to(self.device)
