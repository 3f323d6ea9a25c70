"""What an inference model makes of a text beside each of two claims."""

from collections import Counter
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import torch
from einops import einsum, rearrange, reduce
from jaxtyping import Float
from transformers import AutoModelForSequenceClassification

from ..core.devices import as_device
from ..core.progress import progress
from ..engine.batches import padded_batches, run_in_batches
from ..engine.windows import CPU_BATCH_TOKENS, GPU_BATCH_TOKENS, split_into_windows
from ..models.inference import choose_dtype
from .claims import Case
from .passages import passages
from .reader import Reader

PASSAGE_TOKENS = 192
QUESTION_TOKENS = 96
CASES_AT_ONCE = 256
"""A passage's states take 64 kB, so those of a corpus are not all held."""

Pair = tuple[str, str]
"""A passage and a claim."""
States = Float[np.ndarray, "part d"]
"""The mean state of a pair's two parts."""


class Reading(NamedTuple):
    """One text's passages. Swapping the claims negates `contrast`, and leaves `shared` as it is.

    Attributes:
        contrast: The mean state of the high claim's tokens, less the low claim's.
        shared: The mean states of the passage's tokens and of a claim's, averaged over the two claims.
        lengths: The characters in each passage.
    """

    contrast: Float[np.ndarray, "passage d"]
    shared: Float[np.ndarray, "passage 2*d"]
    lengths: list[int]


class ClaimReader(Reader):
    """A DeBERTa inference model, of which the hidden states are used and not the verdict.

    Args:
        name: The model's name or folder.
        layers: The states after these layers are put side by side. Later layers are not run.
        device: By default this process's GPU, if there is one.
        dtype: `"int8"`, the default on an x86 CPU, or `"float32"`.
    """

    def __init__(
        self, name: str, layers: list[int], *, device: str | None = None, dtype: str | None = None
    ) -> None:
        chosen_device = as_device(device)
        dtype = choose_dtype(dtype, chosen_device, validated_in_int8=True)
        network = AutoModelForSequenceClassification.from_pretrained(name, dtype=torch.float32)
        del network.base_model.encoder.layer[max(layers) :]
        super().__init__(network, chosen_device, dtype)
        self.layers = layers

    def read(self, cases: list[Case]) -> Iterator[Reading]:
        """A reading of each case, in order."""
        by_case = [passages(case.text, self.count_tokens, PASSAGE_TOKENS) for case in cases]
        with progress(2 * sum(map(len, by_case)), "Rating", "passage") as bar:
            for start in range(0, len(cases), CASES_AT_ONCE):
                some = slice(start, start + CASES_AT_ONCE)
                pairs = list(map(self._pairs, cases[some], by_case[some]))
                states = self._states([pair for own in pairs for pair in own], bar.update)
                for own, parts in zip(pairs, by_case[some], strict=True):
                    yield _reading([states[pair] for pair in own], parts)

    def _pairs(self, case: Case, parts: list[str]) -> list[Pair]:
        """Each passage beside the low and the high claim. The question, or its end, goes before the first."""
        opening, *rest = parts
        if case.question:
            asked = split_into_windows(" ".join(case.question.split()), self.count_tokens, QUESTION_TOKENS)
            opening = f"Question: {asked[-1]} Answer: {opening}"
        claims = [claim.rstrip(".") + "." for claim in (case.low, case.high)]
        return [(passage, claim) for passage in (opening, *rest) for claim in claims]

    @torch.inference_mode()
    def _states(self, pairs: list[Pair], advance: Callable[[int], object]) -> dict[Pair, States]:
        """The pairs are sorted into batches, so the order of the claims changes no bit of the result."""
        copies = Counter(pairs)
        distinct = sorted(copies)
        encoded = [self.tokenizer(*pair, verbose=False) for pair in distinct]
        lengths = {row: len(tokens.input_ids) for row, tokens in enumerate(encoded)}
        batch_tokens = CPU_BATCH_TOKENS if self.device.type == "cpu" else GPU_BATCH_TOKENS
        states: dict[Pair, States] = {}

        def read(rows: list[int]) -> None:
            batch = self.tokenizer.pad([encoded[row] for row in rows], return_tensors="pt").to(self.device)
            hidden = self.network.base_model(**batch, output_hidden_states=True).hidden_states
            chosen = torch.cat([hidden[layer] for layer in self.layers], dim=-1)
            # The claim's part starts at the separator that ends the passage.
            in_claim = (batch.input_ids == self.tokenizer.sep_token_id).cumsum(1) > 0
            in_part = torch.stack([~in_claim, in_claim]) * batch.attention_mask
            shares = in_part / in_part.sum(-1, keepdim=True)
            means = einsum(shares, chosen, "part pair pos, pair pos d -> pair part d")
            states.update(zip((distinct[row] for row in rows), means.cpu().numpy(), strict=True))
            advance(sum(copies[distinct[row]] for row in rows))

        run_in_batches(padded_batches(lengths, batch_tokens, pad=self.dtype != "int8"), read)
        return states


def _reading(states: list[States], parts: list[str]) -> Reading:
    by_claim = rearrange(states, "(passage claim) part d -> claim passage part d", claim=2)
    low, high = by_claim[:, :, 1]
    shared = reduce(by_claim, "claim passage part d -> passage (part d)", "mean")
    return Reading(high - low, shared, [len(part) for part in parts])
