"""The built-in left-right scorer: a linear head on a language model's and an encoder's reading of a sentence.

`experiments/scale_head.py` fits it.
"""

from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor
from torch.nn.functional import normalize

from ...core import files
from ...core.cache import TENSOR
from ...core.devices import as_device
from ...core.site import RESID
from ...engine.capture import SHARD_ROWS, model_cache
from ...engine.reading import read_means
from ...engine.runner import Runner
from ...engine.source import Source
from ...models.adapter import Model
from ...models.inference import choose_dtype
from ...models.loading import load_model
from ...models.tokens import encode
from ...space.encoder import Encoder, load_encoder

HEAD = Path(__file__).with_name("left_right.safetensors")
ENCODER = "sentence-transformers/all-mpnet-base-v2"
OPENING = 'A politician said: "'
CLOSING = " Politically, this position is"
DEPTHS = (1 / 2, 5 / 6)
"""Between which shares of the model's layers the residual stream is read."""
_CPU_BATCH_TOKENS = 448
"""Sentences share little, so in a larger batch more of the attention is wasted."""


class Head(NamedTuple):
    """The regression from a sentence's features to its position."""

    weight: Float[np.ndarray, " feature"]
    bias: float


def head_for(model: Model) -> Head | None:
    """The regression that ships, if it was fitted on this model."""
    tensors, info = files.load(HEAD, "scorer")
    try:
        Source.from_dict(info["source"]).check(model)
    except ValueError:
        return None
    return Head(tensors["weight"].double().numpy(), float(tensors["bias"]))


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


def _fastest_dtype() -> str:
    return choose_dtype(None, as_device(None), validated_in_int8=True)


def features(
    model: Model, sentences: list[str], folder: files.PathLike | None = None
) -> Float[np.ndarray, "sentence feature"]:
    """What the model and the encoder make of each sentence, side by side. `folder` is a cache."""
    runner = Runner(model)

    def compute(numbers: list[int]) -> Tensor:
        some = [sentences[number] for number in numbers]
        embeddings = torch.from_numpy(default_encoder().embed(some)).float()
        return torch.cat([_stream(runner, some).cpu(), embeddings], dim=1)

    entries = model_cache(runner, folder, "scale", OPENING, CLOSING, DEPTHS, ENCODER)
    return np.stack(list(entries.many(len(sentences), sentences.__getitem__, compute, TENSOR, SHARD_ROWS)))


def _stream(runner: Runner, sentences: list[str]) -> Float[Tensor, "sentence two_d_model"]:
    """The residual stream's mean over the sentence's own tokens, and its value at the end of the prompt."""
    model = runner.model
    rows = encode(model, [f'{OPENING}{sentence}"{CLOSING}' for sentence in sentences])
    before = len(encode(model, [OPENING])[0])
    after = len(model.tokenizer(CLOSING, add_special_tokens=False).input_ids)
    own_tokens = [range(min(before, len(ids) - after - 1), len(ids) - after) for ids in rows]
    first, last = (depth * model.cfg.n_layers for depth in DEPTHS)
    layers = range(int(first), max(round(last), int(first) + 1))
    batch_tokens = _CPU_BATCH_TOKENS if runner.device.type == "cpu" else None
    # The engine computes a row that is given twice only once.
    means = read_means(runner, rows * 2, [*own_tokens, *[[-1]] * len(rows)], RESID, layers, batch_tokens)
    # The stream grows with depth, so each layer is scaled to length 1.
    over_layers = normalize(means.flatten(2), dim=-1).mean(dim=1)
    return torch.cat(over_layers.split(len(rows)), dim=1)
