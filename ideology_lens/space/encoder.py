"""Load a sentence encoder, and read texts of any length with it."""

import os
import re
from typing import Any

import numpy as np
import torch
from jaxtyping import Float
from sklearn.preprocessing import normalize
from torch import Tensor

from ..core.arguments import check_count
from ..core.files import PathLike
from ..core.progress import progress

Encoder = Any  # A SentenceTransformer, whose import takes seconds and so waits until one is needed.
Named = PathLike | tuple[PathLike, int]
"""A model's name or folder, alone or with the number of its layers to run."""

DEFAULT_ENCODER = (
    "sentence-transformers/all-mpnet-base-v2",
    ("MoritzLaurer/DeBERTa-v3-large-mnli-fever-anli-ling-wanli", 16),
)
MAX_WINDOW_TOKENS = 256
MAX_CHARACTERS = 2_000_000
BATCH_SIZE = 16


def as_names(encoder: Any) -> list[Named]:
    """One encoder or several, as a list."""
    several = isinstance(encoder, list | tuple) and encoder and not isinstance(encoder[-1], int)
    return list(encoder) if several else [encoder]


def load_encoder(named: Named, device: str | None) -> Encoder:
    """A sentence-transformers model, in float32."""
    from sentence_transformers import SentenceTransformer
    from transformers import AutoConfig, logging

    name, layers = named if isinstance(named, list | tuple) and len(named) == 2 else (named, None)
    if not isinstance(name, str | os.PathLike) or not str(name).strip():
        raise ValueError(f"encoder must be the name or folder of a model, not {name!r:.60}.")
    source, verbosity = os.path.expanduser(name), logging.get_verbosity()  # noqa: PTH111
    options: dict[str, Any] = {"model_kwargs": {"dtype": torch.float32}, "config_kwargs": {}}
    try:
        if layers is not None:
            check_count("An encoder's number of layers", layers)
            if layers > (depth := AutoConfig.from_pretrained(source).num_hidden_layers):
                raise ValueError(f"The encoder {source!r} has {depth} layers, not {layers}. Ask for fewer.")
            options["config_kwargs"] = {"num_hidden_layers": layers}
            logging.set_verbosity_error()  # it would list every weight of the layers left out
        return SentenceTransformer(source, device=device, **options).eval()
    except (OSError, RuntimeError, AssertionError) as error:
        raise ValueError(
            f"Could not load the encoder {source!r}. Check its name or folder, the device and the network. "
            f"The cause: {str(error).partition(chr(10))[0]}"
        ) from error
    finally:
        logging.set_verbosity(verbosity)


def windows(encoder: Encoder, text: str) -> list[str]:
    """Halve a text, between words where it has them, until every piece fits the encoder's window."""
    if len(text) > MAX_CHARACTERS:
        raise ValueError(
            f"A text has {len(text):,} characters, over the limit of {MAX_CHARACTERS:,}. Split it."
        )
    text = text.strip()
    tokens = encoder.tokenizer(text, verbose=False).input_ids
    if len(text) < 2 or len(tokens) <= min(encoder.max_seq_length, MAX_WINDOW_TOKENS):
        return [text]
    middle = len(text) // 2
    gap = re.compile(r"\s").search(text, middle, middle + middle // 2)
    cut = gap.start() if gap else middle
    return windows(encoder, text[:cut]) + windows(encoder, text[cut:])


def forward(encoder: Encoder, pieces: list[str]) -> Float[Tensor, "text d"]:
    """Unit embeddings of pieces that each fit the window."""
    from sentence_transformers.util import batch_to_device

    inputs = batch_to_device(encoder.preprocess(pieces), encoder.device)
    return torch.nn.functional.normalize(encoder(inputs)["sentence_embedding"])


def read(encoder: Encoder, texts: list[str]) -> Float[np.ndarray, "text d"]:
    """Unit embeddings of whole texts: the mean over each text's windows, weighted by their length."""
    pieces = [(row, piece) for row, text in enumerate(texts) for piece in windows(encoder, text)]
    pieces.sort(key=lambda entry: len(encoder.tokenizer(entry[1]).input_ids))
    totals: list[Any] = [0] * len(texts)
    with torch.inference_mode(), progress(len(pieces), "Reading", "passage") as bar:
        for start in range(0, len(pieces), BATCH_SIZE):
            batch = pieces[start : start + BATCH_SIZE]
            embeddings = forward(encoder, [piece for _, piece in batch]).cpu().numpy()
            for (row, piece), embedding in zip(batch, embeddings, strict=True):
                totals[row] = totals[row] + len(piece) * embedding
            bar.update(len(batch))
    return normalize(np.stack(totals, dtype=float))
