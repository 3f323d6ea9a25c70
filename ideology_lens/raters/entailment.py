"""Read texts against fixed hypotheses with a natural language inference model."""

from collections.abc import Sequence
from typing import Any

import torch
from jaxtyping import Float
from torch import Tensor
from transformers import AutoModelForSequenceClassification, AutoTokenizer


class Entailment:
    """An inference model and the hypotheses that it is asked about. `layers` ends it early, for `states`."""

    def __init__(
        self, model: str, hypotheses: Sequence[str], device: str | None = None, layers: int | None = None
    ) -> None:
        self.hypotheses = list(hypotheses)
        accelerator = torch.accelerator.current_accelerator() if torch.accelerator.is_available() else None
        self.device = torch.device(device or accelerator or "cpu")
        self.tokenizer = AutoTokenizer.from_pretrained(model, split_special_tokens=True)
        self.model = AutoModelForSequenceClassification.from_pretrained(model, dtype=torch.float32)
        if layers is not None:
            del self.model.base_model.encoder.layer[layers:]
        self.model.to(self.device)
        labels = {label.lower(): index for index, label in self.model.config.id2label.items()}
        if "entailment" not in labels:
            raise ValueError(f"{model} has no label 'entailment'. Name a natural language inference model.")
        self._entailed = torch.arange(len(labels)) == labels["entailment"]

    def log_odds(self, texts: list[str]) -> Float[Tensor, "text hypothesis"]:
        """The log odds that each text entails each hypothesis."""
        logits = torch.stack([self.model(**batch).logits.cpu() for batch in self._pairs(texts)], dim=1)
        return logits[..., self._entailed].logsumexp(-1) - logits[..., ~self._entailed].logsumexp(-1)

    def states(self, texts: list[str]) -> Float[Tensor, "text hypothesis d_model"]:
        """The last hidden state of the first token, from which an encoder gives its verdict."""
        states = [self.model.base_model(**batch).last_hidden_state[:, 0] for batch in self._pairs(texts)]
        return torch.stack(states, dim=1).cpu()

    def _pairs(self, texts: list[str]) -> list[Any]:
        return [
            self.tokenizer(texts, [hypothesis] * len(texts), padding=True, return_tensors="pt").to(
                self.device
            )
            for hypothesis in self.hypotheses
        ]
