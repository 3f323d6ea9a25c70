"""Load a sentence encoder, and embed texts of any length with it."""

import math
import os
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from jaxtyping import Float
from sklearn.preprocessing import normalize
from torch import Tensor

from ..core.arguments import check_count
from ..core.devices import as_device
from ..core.files import PathLike
from ..engine.windows import mean_over_windows, split_into_windows
from ..models.origin import record_origin, revision_of
from .adapters import Adapters, merge

EncoderName = PathLike | tuple[PathLike, int]
"""A model's name or folder, alone or with the number of its layers to run."""

DEFAULT_ENCODER = (
    "sentence-transformers/all-mpnet-base-v2",
    ("MoritzLaurer/DeBERTa-v3-large-mnli-fever-anli-ling-wanli", 16),
)
MAX_WINDOW_TOKENS = 256
MAX_CHARACTERS = 2_000_000


class Encoder:
    """A `SentenceTransformer`, run as its own `encode` runs it, except that no text is cut short.

    Args:
        network: The model. Its default prompt, if it has one, goes before every window.

    Attributes:
        origin: The `name` and `revision` by which `load_encoder` gets the same weights from the hub again.
            None if they came from a folder or were trained whole.
        adapters: What has been added to those weights since.
    """

    def __init__(self, network: Any) -> None:
        from tokenizers import Tokenizer
        from transformers import PreTrainedTokenizerBase

        self.network = network
        self.origin = vars(network).get("origin")
        self.adapters: Adapters = {}
        self.dtype = "float32"
        self.prompt = network.prompts.get(network.default_prompt_name) or ""
        tokenizer = getattr(network, "tokenizer", None)
        if isinstance(tokenizer, Tokenizer):
            tokenizer.no_truncation()
        # Static embeddings are a mean over tokens, which needs no window.
        self._is_static = not isinstance(tokenizer, PreTrainedTokenizerBase)
        self._max_tokens = math.inf
        if not self._is_static:
            self._max_tokens = min(network.max_seq_length or math.inf, MAX_WINDOW_TOKENS)
            if self.count_tokens("") >= self._max_tokens:
                raise ValueError("This encoder's default prompt leaves no room for a text. Shorten it.")

    def adapt(self, adapters: Adapters) -> None:
        """Add trained adapters to the weights."""
        merge(self.network, adapters)
        self.adapters = adapters

    def prepare_for_inference(self, dtype: str) -> None:
        """Make `embed` fast, in `"float32"` or `"int8"`. The encoder cannot be trained afterwards."""
        from ..models.inference import prepare_for_inference

        prepare_for_inference(self.network, dtype)
        self.dtype = dtype

    def embed(self, texts: list[str]) -> Float[np.ndarray, "text d"]:
        """Unit embeddings of whole texts, each the mean over its windows."""
        for text in texts:
            _check_length(text)
        means = mean_over_windows(
            self.forward,
            texts,
            self.count_tokens,
            self._max_tokens,
            on_gpu=self.network.device.type != "cpu",
            pad=self.dtype != "int8",
        )
        return normalize(means)

    def windows(self, text: str) -> list[str]:
        """The pieces in which a text is read."""
        _check_length(text)
        return split_into_windows(text, self.count_tokens, self._max_tokens)

    def forward(self, windows: list[str]) -> Float[Tensor, "window d"]:
        """Unit embeddings of one batch of windows, with gradients."""
        return self.run(self.tokenize(windows))

    def tokenize(self, windows: list[str]) -> dict[str, Any]:
        """One batch of windows as the network takes it."""
        from sentence_transformers.util import batch_to_device

        features = self.network.preprocess(windows, prompt=self.prompt or None)
        return batch_to_device(features, self.network.device)

    def run(self, features: dict[str, Any]) -> Float[Tensor, "window d"]:
        """Unit embeddings of what `tokenize` gave."""
        embeddings = self.network(features)["sentence_embedding"]
        return torch.nn.functional.normalize(embeddings[:, : self.network.truncate_dim])

    def count_tokens(self, text: str) -> int:
        """The length of a window, as the network sees it."""
        if self._is_static:
            return len(text.split())  # only sizes the batches
        return len(self.network.tokenizer(self.prompt + text, verbose=False).input_ids)


def as_names(encoder: EncoderName | Sequence[EncoderName]) -> list[Any]:
    """One encoder's name or several, as a list."""
    if isinstance(encoder, list | tuple) and encoder and not isinstance(encoder[-1], int):
        return list(encoder)
    return [encoder]


def load_encoder(name: EncoderName, device: str | None, revision: str | None = None) -> Any:
    """A `SentenceTransformer` in float32. The import takes seconds, and so waits until now."""
    from sentence_transformers import SentenceTransformer
    from transformers import AutoConfig, logging

    source, layers = name if isinstance(name, list | tuple) and len(name) == 2 else (name, None)
    if not isinstance(source, str | os.PathLike) or not str(source).strip():
        raise ValueError(f"encoder must be the name or folder of a model, not {source!r:.60}.")
    source = os.path.expanduser(source)  # noqa: PTH111 (a Path would change the slash of a name on Windows)
    config = {}
    verbosity = logging.get_verbosity()
    try:
        if layers is not None:
            check_count("An encoder's number of layers", layers)
            depth = AutoConfig.from_pretrained(source, revision=revision).num_hidden_layers
            if layers > depth:
                raise ValueError(f"The encoder {source!r} has {depth} layers, not {layers}. Ask for fewer.")
            config["num_hidden_layers"] = layers
            logging.set_verbosity_error()  # it would list every weight of the layers left out
        network = SentenceTransformer(
            source,
            device=str(as_device(device)),
            revision=revision,
            model_kwargs={"dtype": torch.float32},
            config_kwargs=config,
        )
    except (OSError, RuntimeError, AssertionError) as error:
        cause = str(error).partition("\n")[0]
        raise ValueError(
            f"Could not load the encoder {source!r}. Check its name or folder, the device and the network. "
            f"The cause: {cause}"
        ) from error
    finally:
        logging.set_verbosity(verbosity)
    record_origin(network, source, {"revision": revision})
    if commit := revision_of(network):
        vars(network)["origin"] = {"name": source if layers is None else [source, layers], "revision": commit}
    return network.float().eval()  # static embeddings ignore `model_kwargs`


def _check_length(text: str) -> None:
    if len(text) > MAX_CHARACTERS:
        raise ValueError(
            f"A text has {len(text):,} characters, over the limit of {MAX_CHARACTERS:,}. Split it."
        )
