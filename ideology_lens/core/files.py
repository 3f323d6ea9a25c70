"""Atomic writes, and the one container in which probes, studies, steerings and spaces are saved."""

import datetime
import hashlib
import json
import os
import subprocess
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from torch import Tensor

PathLike = str | os.PathLike[str]
FORMAT_VERSION = 2
_SWEEPER = (
    "import shutil, signal, sys; signal.signal(signal.SIGTERM, signal.SIG_IGN); "
    "sys.stdin.read(); shutil.rmtree(sys.argv[1], ignore_errors=True)"
)


class WriteError(OSError, ValueError):
    """A file or folder cannot be written. Whatever was at its path is as it was."""


def check_writable(*paths: PathLike | None, folder: bool = False) -> None:
    """Refuse a path that could not be written, before the work that would fill it. Nothing is left behind.

    Args:
        *paths: Files, whose folders need not exist yet. None is skipped.
        folder: The paths are folders to write into.
    """
    for path in paths:
        if path is None:
            continue
        target = Path(path).expanduser().resolve()
        with _explaining(target):
            if target.exists():
                _check_existing(target, folder)
            nearest = next(place for place in (target, *target.parents) if place.is_dir())
            missing = target.relative_to(nearest)
            if len(missing.parts) > 1 and (nearest / missing.parts[0]).exists():
                raise WriteError(f"Cannot write {target}: {nearest / missing.parts[0]} is not a folder.")
            # Trying is the only test that covers permissions, read-only disks, full ones and odd names.
            with TemporaryDirectory(prefix=".partial", dir=nearest) as scratch:
                Path(scratch, missing).mkdir(parents=True, exist_ok=True)
                Path(scratch, missing, "trial").write_bytes(b"0")


@contextmanager
def atomic(path: PathLike, *, folder: bool = False) -> Iterator[Path]:
    """Yield a scratch path that replaces `path` if the block succeeds, and vanishes if it does not.

    With `folder`, the scratch path is an empty folder, and `path` must be new or empty.
    """
    target = Path(path).expanduser().resolve()  # a link is written through, not replaced
    with _explaining(target):
        if target.exists():
            _check_existing(target, folder)
        target.parent.mkdir(parents=True, exist_ok=True)
        with (
            TemporaryDirectory(prefix=".partial", dir=target.parent) as holder,
            _removed_if_killed(holder) if folder else nullcontext(),
        ):
            scratch = Path(holder, target.name)
            if folder:
                scratch.mkdir()
            else:
                scratch.touch()
            mode = scratch.stat().st_mode  # what the umask allows; safetensors would leave the file private
            yield scratch
            scratch.chmod(mode)
            for file in filter(Path.is_file, scratch.rglob("*") if folder else ()):
                file.chmod(mode & 0o666)
            scratch.replace(target)


@contextmanager
def _removed_if_killed(folder: str) -> Iterator[None]:
    """A killed process cleans up nothing, so a second one waits for its end of a pipe to close."""
    command = [sys.executable, "-I", "-S", "-c", _SWEEPER, folder]
    with subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True) as sweeper:
        try:
            yield
        finally:
            sweeper.kill()


def _check_existing(target: Path, folder: bool) -> None:
    if folder and not target.is_dir():
        raise WriteError(f"{target} is a file. Give the name of a folder.")
    if not folder and not target.is_file():
        kind = "a folder" if target.is_dir() else "not an ordinary file"
        raise WriteError(f"{target} is {kind}. Give the name of a file to write.")
    if not os.access(target, os.W_OK):
        raise WriteError(f"{target} is read-only. Choose another path.")


@contextmanager
def _explaining(target: Path) -> Iterator[None]:
    """Turn a failure to write into one line that names the path that the user gave."""
    from safetensors import SafetensorError

    try:
        yield
    except WriteError:
        raise
    except (OSError, SafetensorError) as error:
        cause = getattr(error, "strerror", None) or " ".join(str(error).split())
        raise WriteError(
            f"Could not write {target}: {cause}. Nothing there was changed. "
            "Choose a place that has room and that you may write to."
        ) from error


def write_text(path: PathLike, text: str) -> None:
    """Write UTF-8 text atomically."""
    with atomic(path) as scratch:
        scratch.write_text(text, encoding="utf-8")


def save(path: PathLike, kind: str, tensors: Mapping[str, "Tensor"], info: Mapping[str, Any]) -> None:
    """Write tensors and JSON-ready `info` as one safetensors file, with its kind, version and checksum."""
    from safetensors.torch import save_file

    stored = {name: tensor.detach().cpu().contiguous().clone() for name, tensor in tensors.items()}
    text = json.dumps(info, default=_as_json)
    header = {"kind": kind, "version": str(FORMAT_VERSION), "info": text, "sha256": _checksum(stored, text)}
    with atomic(path) as scratch:
        save_file(stored, scratch, metadata=header)


def _as_json(value: Any) -> Any:
    return value.isoformat() if isinstance(value, datetime.date) else value.tolist()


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
        kind = header["kind"]
        version = int(header["version"])
        text = header["info"]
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
