"""All that a fitted space holds."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from jaxtyping import Float
from sklearn.preprocessing import normalize

from .encoder import Encoder
from .geometry import Geometry
from .head import Codes, Embeddings, label_means, spread
from .labels import Label


@dataclass(frozen=True, eq=False)
class Encoded:
    """An encoder, and its embeddings of the training texts."""

    encoder: Encoder
    training: Embeddings

    @classmethod
    def of(cls, encoder: Encoder, texts: list[str]) -> Self:
        """Embed the texts, in the precision that a file keeps."""
        return cls(encoder, encoder.embed(texts).astype(np.float32).astype(float))


@dataclass(frozen=True, eq=False)
class Fitted:
    """The state of a fitted `PerspectiveSpace`.

    Attributes:
        labels: The distinct labels, along their order if they have one.
        ordered: Whether they have one.
        targets: The similarity asked for between each two labels.
        texts: The training texts, unless the space was saved without them.
        digests: A hash of each, by which a text that comes again is known.
        codes: The place of each text's label in `labels`.
        frozen: The first encoder before any fine-tuning. It judges what is off topic.
        encoders: Those that the space stands on. The first is `frozen` itself unless it was fine-tuned.
        geometry: The maps from their joined embeddings.
        points: Each training text's place in the plane.
        is_tuned: Whether an encoder was fine-tuned.
    """

    labels: list[Label]
    ordered: bool
    targets: Float[np.ndarray, "label label"]
    texts: list[str] | None
    digests: list[str]
    codes: Codes
    frozen: Encoded
    encoders: Sequence[Encoded]
    geometry: Geometry
    points: Float[np.ndarray, "text 2"]
    is_tuned: bool

    @cached_property
    def training(self) -> Embeddings:
        """The training texts as `geometry` takes them."""
        return join(self.encoders, [encoded.training for encoded in self.encoders])

    @property
    def axes(self) -> tuple[str, str]:
        """What the plane's two axes show, for plots."""
        if self.geometry.plane.is_principal:
            return "first principal component", "second principal component"
        first, *middle, last = self.labels
        if middle and not self.ordered:
            return "x", "y"
        y = f"toward {', '.join(map(str, middle))}" if 0 < len(middle) <= 3 else "toward the middle"
        return f"← {first}  ·  position  ·  {last} →", y if middle else "content"

    def embed(self, texts: list[str]) -> Embeddings:
        """Texts as `geometry` takes them."""
        return join(self.encoders, [encoded.encoder.embed(texts) for encoded in self.encoders])

    def embed_frozen_too(self, texts: list[str]) -> tuple[Embeddings, Embeddings]:
        """Texts under the frozen encoder, and as `geometry` takes them. No encoder runs twice."""
        joined = self.embed(texts)
        if self.encoders[0] is self.frozen:
            width = self.frozen.training.shape[1]
            return joined[:, :width], joined
        return self.frozen.encoder.embed(texts), joined

    def similarity(self, embeddings: Embeddings) -> Float[np.ndarray, "text label"]:
        """The mean cosine, in the space, of each text with the training texts of each label."""
        return normalize(self.geometry.space(embeddings)) @ self._mean_directions.T

    @cached_property
    def _mean_directions(self) -> Float[np.ndarray, "label d"]:
        # A mean of cosines with unit vectors is one product with the mean of those vectors.
        return label_means(normalize(self.geometry.space(self.training)), self.codes)


def digests_of(texts: list[str]) -> list[str]:
    """A short hash of each text."""
    return [hashlib.sha256(text.encode(errors="replace")).hexdigest()[:16] for text in texts]


def join(encoders: Sequence[Encoded], embeddings: list[Embeddings]) -> Embeddings:
    """Each encoder's embeddings side by side, scaled to vary as much as the first's do."""
    spreads = np.array([spread(encoded.training) for encoded in encoders])
    factors = spreads[0] / spreads
    return np.hstack([part * factor for part, factor in zip(embeddings, factors, strict=True)])
