"""The one file of a fitted space, which holds its encoders too."""

from collections.abc import Mapping
from dataclasses import fields
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..core import files
from .encoder import Encoder, load_encoder
from .fitted import Encoded, Fitted, digests_of
from .geometry import Geometry
from .head import Affine

# The names under which the file keeps the frozen encoder, and the others with their places.
_FROZEN = "before"
_ENCODER = "after{}"


def save_fitted(path: files.PathLike, fitted: Fitted, options: Mapping[str, Any]) -> None:
    """Write a space, with the `options` of its estimator."""
    tensors = {"points": torch.from_numpy(fitted.points)}
    for name, affine in vars(fitted.geometry).items():
        tensors[f"{name}.weights"] = torch.from_numpy(affine.weights)
        tensors[f"{name}.bias"] = torch.from_numpy(affine.bias)
    tensors |= _pack(fitted.frozen, _FROZEN)
    for place, encoded in enumerate(fitted.encoders):
        if encoded is not fitted.frozen:
            tensors |= _pack(encoded, _ENCODER.format(place))
    info = {
        name: getattr(fitted, name) for name in ("labels", "ordered", "targets", "texts", "digests", "codes")
    }
    info |= {"options": options, "encoders": len(fitted.encoders), "uses_encoder_settings": True}
    info["dtype"] = fitted.frozen.encoder.dtype
    files.save(path, "space", tensors, info)


def load_fitted(path: files.PathLike, device: str | None) -> tuple[Fitted, dict[str, Any]]:
    """Read the space and the options that `save_fitted` wrote."""
    tensors, info = files.load(path, "space")

    def load_encoded(name: str) -> Encoded:
        network = _unpack(tensors, name, device)
        if not info.get("uses_encoder_settings"):
            # Release 0.1 fitted its spaces without these two settings, so they must be run without them.
            network.default_prompt_name = None
            network.truncate_dim = None
        encoder = Encoder(network)
        encoder.prepare_for_inference(
            info.get("dtype", "float32") if network.device.type == "cpu" else "float32"
        )
        return Encoded(encoder, tensors[name].numpy())

    def load_map(name: str) -> Affine:
        return Affine(tensors[f"{name}.weights"].numpy(), tensors[f"{name}.bias"].numpy())

    frozen = load_encoded(_FROZEN)
    names = [_ENCODER.format(place) for place in range(info["encoders"])]
    fitted = Fitted(
        labels=info["labels"],
        ordered=info["ordered"],
        targets=np.array(info["targets"]),
        texts=info["texts"],
        digests=info.get("digests") or digests_of(info["texts"]),
        codes=np.array(info["codes"]),
        frozen=frozen,
        encoders=[load_encoded(name) if name in tensors else frozen for name in names],
        geometry=Geometry(**{field.name: load_map(field.name) for field in fields(Geometry)}),
        points=tensors["points"].numpy(),
    )
    return fitted, info["options"]


def _pack(encoded: Encoded, name: str) -> dict[str, Tensor]:
    """The training embeddings, and each file of the encoder's folder as a tensor of bytes."""
    tensors = {name: torch.from_numpy(encoded.training)}
    with TemporaryDirectory() as folder:
        encoded.encoder.network.save(folder, create_model_card=False)
        for file in filter(Path.is_file, Path(folder).rglob("*")):
            key = f"{name}/{file.relative_to(folder).as_posix()}"
            tensors[key] = torch.from_numpy(np.fromfile(file, np.uint8))
    return tensors


def _unpack(tensors: Mapping[str, Tensor], name: str, device: str | None) -> Any:
    """The `SentenceTransformer` whose files `_pack` kept under `name`."""
    with TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        folder = Path(scratch, name).resolve()
        for key in [key for key in tensors if key.startswith(f"{name}/")]:
            file = Path(scratch, key).resolve()
            if folder not in file.parents:
                raise ValueError(
                    f"This space file holds {key!r}, outside its encoder's folder. Do not use it."
                )
            file.parent.mkdir(parents=True, exist_ok=True)
            tensors[key].numpy().tofile(file)
        return load_encoder(folder, device)
