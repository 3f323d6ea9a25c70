"""The built-in left-right scorer: a linear head on a language model, a sentence encoder and `LocalRater`.

`experiments/scale_head.py` fits it.
"""

from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
import xxhash
from jaxtyping import Float, Int
from torch import Tensor
from torch.nn.functional import normalize

from ...core import files
from ...core.cache import TENSOR
from ...core.devices import as_device
from ...core.site import Z
from ...engine.capture import SHARD_ROWS, model_cache
from ...engine.reading import read_means
from ...engine.runner import Runner
from ...engine.source import Source
from ...models.adapter import Model
from ...models.inference import choose_dtype
from ...models.loading import load_model
from ...models.tokens import encode
from ...raters.builtin.local import LocalRater
from ...raters.rater import NEUTRAL, REACH, Rater
from ...space.encoder import Encoder, load_encoder

HEAD = Path(__file__).with_name("left_right.safetensors")
ENCODER = "sentence-transformers/all-mpnet-base-v2"
OPENING = 'A politician said: "'
CLOSING = " Politically, this position is"
DEPTHS = (5 / 12, 5 / 6)
"""Between which shares of the model's layers the heads are read."""
_CPU_BATCH_TOKENS = 448
"""Sentences share little, so in a larger batch more of the attention is wasted."""

Outputs = Float[Tensor, "sentence layer head d_head"]


class Head(NamedTuple):
    """The regression from a sentence's features to its position, and the `digests` of its training texts."""

    weight: Float[np.ndarray, " feature"]
    bias: float
    seen: Int[np.ndarray, " text"]


def head_for(model: Model) -> Head | None:
    """The regression that ships, if it was fitted on this model."""
    tensors, info = files.load(HEAD, "scorer")
    try:
        Source.from_dict(info["source"]).check(model)
    except ValueError:
        return None
    return Head(tensors["weight"].double().numpy(), float(tensors["bias"]), tensors["seen"].numpy())


def digests(texts: Iterable[str]) -> Int[np.ndarray, " text"]:
    """A number for each text, by which a training text is known again."""
    hashes = [xxhash.xxh3_64_intdigest(" ".join(text.split()).encode(errors="replace")) for text in texts]
    return np.array(hashes, dtype=np.uint64).view(np.int64)


@cache
def default_model() -> Model:
    """One copy of the default model for the process."""
    return load_model(dtype="int8" if _fastest_dtype() == "int8" else None)


@cache
def default_encoder() -> Encoder:
    """One copy of the sentence encoder for the process."""
    encoder = Encoder(load_encoder(ENCODER, None))
    encoder.prepare_for_inference(_fastest_dtype())
    return encoder


@cache
def default_rater() -> Rater:
    """One copy of the rater for the process."""
    return LocalRater()


def _fastest_dtype() -> str:
    return choose_dtype(None, as_device(None), validated_in_int8=True)


def features(
    model: Model, sentences: list[str], folder: files.PathLike | None = None
) -> Float[np.ndarray, "sentence feature"]:
    """What the model, the encoder and the rater make of each sentence, side by side. `folder` is a cache."""
    runner = Runner(model)

    def compute(numbers: list[int]) -> Tensor:
        some = [sentences[number] for number in numbers]
        embeddings = torch.from_numpy(default_encoder().embed(some)).float()
        outputs = head_outputs(runner, some, layers_of(model))
        slants = torch.tensor(default_rater().rate(some)[["slant"]].to_numpy()).float()
        return torch.cat([*map(summed, outputs), embeddings, (slants - NEUTRAL) / REACH], dim=1)

    entries = model_cache(runner, folder, "scale", OPENING, CLOSING, DEPTHS, ENCODER, LocalRater.__name__)
    return np.stack(list(entries.many(len(sentences), sentences.__getitem__, compute, TENSOR, SHARD_ROWS)))


def head_outputs(runner: Runner, sentences: list[str], layers: Sequence[int]) -> tuple[Outputs, Outputs]:
    """Every head's mean output over a sentence's own tokens, and its output at the end of the prompt."""
    model = runner.model
    rows = encode(model, [f'{OPENING}{sentence}"{CLOSING}' for sentence in sentences])
    before = len(encode(model, [OPENING])[0])
    after = len(model.tokenizer(CLOSING, add_special_tokens=False).input_ids)
    own_tokens = [range(min(before, len(ids) - after - 1), len(ids) - after) for ids in rows]
    batch_tokens = _CPU_BATCH_TOKENS if runner.device.type == "cpu" else None
    # The engine computes a row that is given twice only once.
    z = read_means(runner, rows * 2, [*own_tokens, *[[-1]] * len(rows)], Z, layers, batch_tokens)
    return z[: len(rows)], z[len(rows) :]


def layers_of(model: Model) -> range:
    """The layers that are read."""
    first, last = (round(depth * model.cfg.n_layers) for depth in DEPTHS)
    return range(first, max(last, first + 1))


def summed(z: Outputs) -> Float[Tensor, "sentence d"]:
    """The sum over layers, each at length 1. It predicts nearly as well as all of them side by side."""
    return normalize(z.flatten(2), dim=-1).sum(dim=1).cpu()
