"""Read texts against hypotheses with a natural language inference (NLI) model."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from einops import rearrange
from jaxtyping import Float
from torch import Tensor
from transformers import AutoModelForSequenceClassification

from ..core.devices import as_device
from ..core.progress import progress
from ..engine.batches import padded_batches, run_in_batches
from ..engine.windows import CPU_BATCH_TOKENS, GPU_BATCH_TOKENS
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

    def pair_states(self, pairs: list[tuple[str, str]], layers: list[int]) -> Float[np.ndarray, "pair d"]:
        """The first token's states after these layers, side by side, for any premises and hypotheses.

        The pairs are sorted into batches, so their order changes no bit of the result.
        """
        distinct = sorted(set(pairs))
        encoded = [self.tokenizer(*pair, verbose=False) for pair in distinct]
        lengths = {row: len(tokens.input_ids) for row, tokens in enumerate(encoded)}
        batch_tokens = CPU_BATCH_TOKENS if self.device.type == "cpu" else GPU_BATCH_TOKENS
        states: dict[tuple[str, str], np.ndarray] = {}

        def read(rows: list[int]) -> None:
            batch = self.tokenizer.pad([encoded[row] for row in rows], return_tensors="pt").to(self.device)
            hidden = self.network.base_model(**batch, output_hidden_states=True).hidden_states
            first = torch.cat([hidden[layer][:, 0] for layer in layers], dim=-1)
            states.update(zip((distinct[row] for row in rows), first.cpu().numpy(), strict=True))
            bar.update(len(rows))

        with torch.inference_mode(), progress(len(distinct), "Rating", "passage") as bar:
            run_in_batches(padded_batches(lengths, batch_tokens, pad=self.dtype != "int8"), read)
        return np.stack([states[pair] for pair in pairs])

    def _pairs(self, windows: list[str]) -> Any:
        """One batch of every window beside every hypothesis."""
        premises = [window for window in windows for _ in self.hypotheses]
        batch = self.tokenizer(premises, self.hypotheses * len(windows), padding=True, return_tensors="pt")
        return batch.to(self.device)

    def _by_window(self, rows: Float[Tensor, "pair d"]) -> Float[Tensor, "window hypothesis d"]:
        return rearrange(
            rows, "(window hypothesis) d -> window hypothesis d", hypothesis=len(self.hypotheses)
        )
