"""All that a fitted space holds, and its one file."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import torch
from jaxtyping import Float
from sklearn.preprocessing import normalize
from torch import Tensor

from ..core import files
from .encoder import Encoder, load_encoder, read
from .geometry import Codes, Geometry, Rows, label_means
from .head import Affine
from .labels import Label


@dataclass(frozen=True, eq=False)
class Reading:
    """An encoder, and its embeddings of the training texts."""

    encoder: Encoder
    training: Rows


@dataclass(frozen=True, eq=False)
class Fitted:
    """`codes` index `labels`. The first of `after` is `before` itself unless it was fine-tuned."""

    labels: list[Label]
    ordered: bool
    targets: Float[np.ndarray, "label label"]
    texts: list[str]
    codes: Codes
    before: Reading
    after: Sequence[Reading]
    geometry: Geometry
    points: Float[np.ndarray, "text 2"]

    @cached_property
    def training(self) -> Rows:
        """The training texts as `geometry` takes them."""
        return joined(self.after, [reading.training for reading in self.after])

    def read(self, texts: list[str]) -> Rows:
        """Texts as `geometry` takes them."""
        return joined(self.after, [read(reading.encoder, texts) for reading in self.after])

    @cached_property
    def _directions(self) -> Float[np.ndarray, "label d"]:
        return label_means(normalize(self.geometry.space(self.training)), self.codes)

    def similarity(self, x: Rows) -> Float[np.ndarray, "text label"]:
        """The mean cosine, in the space, of each text with the training texts of each label."""
        return normalize(self.geometry.space(x)) @ self._directions.T


def joined(readings: Sequence[Reading], embeddings: list[Rows]) -> Rows:
    """Each encoder's embeddings side by side, scaled to vary as much as the first's do."""
    spreads = [max(reading.training.var(0).sum(), 1e-18) ** 0.5 for reading in readings]
    return np.hstack([x * (spreads[0] / spread) for x, spread in zip(embeddings, spreads, strict=True)])


def save_fitted(path: files.PathLike, fitted: Fitted, options: Mapping[str, Any]) -> None:
    """Write a space with its encoders, each file of whose folder becomes a tensor of bytes."""
    tensors = {
        f"{name}.{part}": torch.from_numpy(array)
        for name, affine in vars(fitted.geometry).items()
        for part, array in vars(affine).items()
    }
    tensors |= {"points": torch.from_numpy(fitted.points)} | _pack(fitted.before, "before")
    for place, reading in enumerate(fitted.after):
        tensors |= {} if reading is fitted.before else _pack(reading, f"after{place}")
    info = {name: getattr(fitted, name) for name in ("labels", "ordered", "targets", "texts", "codes")}
    files.save(path, "space", tensors, {**info, "options": options, "encoders": len(fitted.after)})


def load_fitted(path: files.PathLike, device: str | None) -> tuple[Fitted, dict[str, Any]]:
    """Read what `save_fitted` wrote."""
    tensors, info = files.load(path, "space")
    maps = (
        Affine(tensors[f"{field.name}.weights"].numpy(), tensors[f"{field.name}.bias"].numpy())
        for field in fields(Geometry)
    )
    before = _unpack(tensors, "before", device)
    names = [f"after{place}" for place in range(info["encoders"])]
    after = [_unpack(tensors, name, device) if name in tensors else before for name in names]
    targets, codes = np.array(info["targets"]), np.array(info["codes"])
    fitted = Fitted(
        info["labels"],
        info["ordered"],
        targets,
        info["texts"],
        codes,
        before,
        after,
        Geometry(*maps),
        tensors["points"].numpy(),
    )
    return fitted, info["options"]


def _pack(reading: Reading, name: str) -> dict[str, Tensor]:
    with TemporaryDirectory() as folder:
        reading.encoder.save(folder, create_model_card=False)
        return {name: torch.from_numpy(reading.training)} | {
            f"{name}/{file.relative_to(folder).as_posix()}": torch.from_numpy(np.fromfile(file, np.uint8))
            for file in Path(folder).rglob("*")
            if file.is_file()
        }


def _unpack(tensors: Mapping[str, Tensor], name: str, device: str | None) -> Reading:
    with TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        folder = Path(scratch, name).resolve()
        for key in filter(lambda key: key.startswith(f"{name}/"), tensors):
            file = Path(scratch, key).resolve()
            if folder not in file.parents:
                raise ValueError(
                    f"This space file holds {key!r}, outside its encoder's folder. Do not use it."
                )
            file.parent.mkdir(parents=True, exist_ok=True)
            tensors[key].numpy().tofile(file)
        return Reading(load_encoder(folder, device), tensors[name].numpy())
