"""The one file of a fitted space, which names its encoders or holds them."""

from collections.abc import Mapping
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
from .plane import Plane

# The names under which the file keeps the frozen encoder, and the others with their places.
_FROZEN = "before"
_ENCODER = "after{}"


def save_fitted(
    path: files.PathLike, fitted: Fitted, options: Mapping[str, Any], *, keep_encoders: bool
) -> None:
    """Write a space, with the `options` of its estimator."""
    plane = fitted.geometry.plane
    tensors = {"points": torch.from_numpy(fitted.points), "corners": torch.from_numpy(plane.corners)}
    for name, affine in (vars(fitted.geometry) | {"plane": plane.projection}).items():
        if affine is not None:
            tensors[f"{name}.weights"] = torch.from_numpy(affine.weights)
            tensors[f"{name}.bias"] = torch.from_numpy(affine.bias)
    # Nearly all of this map is a diagonal, and would be most of the file.
    sparse = tensors.pop("space.weights").to_sparse()
    tensors |= {"space.indices": sparse.indices(), "space.values": sparse.values()}

    by_name = {_FROZEN: fitted.frozen}
    for place, encoded in enumerate(fitted.encoders):
        if encoded is not fitted.frozen:
            by_name[_ENCODER.format(place)] = encoded
    origins = {}
    for name, encoded in by_name.items():
        tensors[name] = torch.from_numpy(encoded.training).float()
        if encoded.encoder.origin and not keep_encoders:
            origins[name] = encoded.encoder.origin
            tensors |= {f"{name}.{key}": factor for key, factor in encoded.encoder.adapters.items()}
        else:
            tensors |= _pack(encoded.encoder.network, name)
    info = {
        name: getattr(fitted, name) for name in ("labels", "ordered", "targets", "texts", "digests", "codes")
    }
    info |= {"options": options, "encoders": len(fitted.encoders), "uses_encoder_settings": True}
    info |= {"dtype": fitted.frozen.encoder.dtype, "origins": origins, "is_tuned": fitted.is_tuned}
    files.save(path, "space", tensors, info)


def load_fitted(path: files.PathLike, device: str | None) -> tuple[Fitted, dict[str, Any]]:
    """Read the space and the options that `save_fitted` wrote."""
    tensors, info = files.load(path, "space")
    if "space.values" in tensors:
        weights = torch.zeros(len(tensors["logits.weights"]), len(tensors["space.bias"]), dtype=torch.float64)
        weights[tuple(tensors["space.indices"])] = tensors["space.values"]
        tensors["space.weights"] = weights

    def load_encoded(name: str) -> Encoded:
        if origin := info.get("origins", {}).get(name):
            network = load_encoder(origin["name"], device, origin["revision"])
        else:
            network = _unpack(tensors, name, device)
        if not info.get("uses_encoder_settings"):
            # Release 0.1 fitted its spaces without these two settings, so they must be run without them.
            network.default_prompt_name = None
            network.truncate_dim = None
        encoder = Encoder(network)
        prefix = f"{name}."
        encoder.adapt({key.removeprefix(prefix): tensors[key] for key in tensors if key.startswith(prefix)})
        encoder.prepare_for_inference(
            info.get("dtype", "float32") if network.device.type == "cpu" else "float32"
        )
        return Encoded(encoder, tensors[name].double().numpy())

    def load_map(name: str) -> Affine:
        return Affine(tensors[f"{name}.weights"].numpy(), tensors[f"{name}.bias"].numpy())

    # Release 0.1 had no corners, since its plane was always the principal one, and it had an axis.
    corners = tensors.get("corners", torch.zeros(len(info["labels"]), 2)).numpy()
    axis = load_map("axis") if "axis.bias" in tensors else None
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
        geometry=Geometry(load_map("logits"), load_map("space"), Plane(corners, load_map("plane")), axis),
        points=tensors["points"].numpy(),
        is_tuned=info.get("is_tuned", info["options"]["recipe"] != "linear"),
    )
    return fitted, info["options"]


def _pack(network: Any, name: str) -> dict[str, Tensor]:
    """Each file of a `SentenceTransformer`'s folder as a tensor of bytes."""
    tensors = {}
    with TemporaryDirectory() as folder:
        network.save(folder, create_model_card=False)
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
