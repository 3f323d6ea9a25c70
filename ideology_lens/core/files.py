"""Atomic writes, and the one container in which probes, studies, steerings and spaces are saved."""

import hashlib
import json
import os
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from torch import Tensor

PathLike = str | os.PathLike[str]
FORMAT_VERSION = 1


@contextmanager
def atomic(path: PathLike) -> Iterator[Path]:
    """Yield a scratch path that replaces `path` if the block succeeds, and vanishes if it does not."""
    target = Path(path).expanduser()
    if target.is_dir():
        raise ValueError(f"{target} is a folder. Give the name of a file to write.")
    target.parent.mkdir(parents=True, exist_ok=True)
    scratch = target.with_name(f".{uuid.uuid4().hex}.partial{target.suffix}")
    try:
        scratch.touch()
        mode = scratch.stat().st_mode  # what the umask allows; safetensors would leave the file private
        yield scratch
        scratch.chmod(mode)
        scratch.replace(target)
    finally:
        scratch.unlink(missing_ok=True)


def write_text(path: PathLike, text: str) -> None:
    """Write UTF-8 text atomically."""
    with atomic(path) as scratch:
        scratch.write_text(text, encoding="utf-8")


def save(path: PathLike, kind: str, tensors: Mapping[str, "Tensor"], info: Mapping[str, Any]) -> None:
    """Write tensors and JSON-ready `info` as one safetensors file, with its kind, version and checksum."""
    from safetensors.torch import save_file

    stored = {name: tensor.detach().cpu().contiguous().clone() for name, tensor in tensors.items()}
    text = json.dumps(info, default=lambda value: value.tolist())
    header = {"kind": kind, "version": str(FORMAT_VERSION), "info": text, "sha256": _checksum(stored, text)}
    with atomic(path) as scratch:
        save_file(stored, scratch, metadata=header)


def load(path: PathLike, *kinds: str) -> tuple[dict[str, "Tensor"], dict[str, Any]]:
    """Read what `save` wrote, refusing another kind of file, a newer format and any damage."""
    from safetensors import SafetensorError, safe_open

    file = Path(path).expanduser()
    if not file.is_file():
        raise ValueError(f"There is no {kinds[0]} file at {file}. Check the path.")
    damaged = f"{file} is damaged, or is not a saved {kinds[0]} file. Copy or save it again."
    try:
        with safe_open(file, "pt") as opened:
            header = opened.metadata() or {}
            tensors = {name: opened.get_tensor(name).clone() for name in opened.keys()}  # noqa: SIM118
        kind, version, text = header["kind"], int(header["version"]), header["info"]
    except (SafetensorError, KeyError, ValueError) as error:
        raise ValueError(damaged) from error
    if version > FORMAT_VERSION:
        raise ValueError(f"{file} has format version {version}. Upgrade ideology-lens to open it.")
    if header.get("sha256") != _checksum(tensors, text):
        raise ValueError(damaged)
    if kind not in kinds:
        raise ValueError(f"{file} is a {kind} file, not a {kinds[0]} file. Open it with il.load_{kind}.")
    return tensors, json.loads(text)


def _checksum(tensors: Mapping[str, "Tensor"], text: str) -> str:
    import torch

    digest = hashlib.sha256(text.encode())
    for name, tensor in sorted(tensors.items()):
        digest.update(f"{name}{tensor.dtype}{tuple(tensor.shape)}".encode())
        digest.update(tensor.flatten().view(torch.uint8).numpy().data)
    return digest.hexdigest()
