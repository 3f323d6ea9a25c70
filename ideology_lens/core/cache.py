"""A folder of finished pieces of work, so that a long job resumes and several processes can share it."""

import hashlib
import io
import json
import os
import warnings
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any, Generic, TypeVar

import numpy as np
import pandas as pd
import safetensors.torch
import xxhash

from .files import PathLike, WriteError, atomic, check_writable

T = TypeVar("T")
_CHECKSUM_BYTES = 16


@dataclass(frozen=True)
class Codec(Generic[T]):
    """How a kind of result becomes bytes, and back."""

    encode: Callable[[T], bytes]
    decode: Callable[[bytes], T]


def _decode_table(payload: bytes) -> pd.DataFrame:
    table = pd.read_parquet(io.BytesIO(payload))
    if "token_ids" in table:  # Parquet gives lists back as arrays
        table["token_ids"] = table["token_ids"].map(np.ndarray.tolist)
    return table


TABLE: Codec[pd.DataFrame] = Codec(pd.DataFrame.to_parquet, _decode_table)
JSON: Codec[Any] = Codec(lambda value: json.dumps(value).encode(), json.loads)
TENSOR: Codec[Any] = Codec(
    lambda tensor: safetensors.torch.save({"tensor": tensor.cpu().contiguous()}),
    lambda payload: safetensors.torch.load(payload)["tensor"],
)


def digest(*facts: Any) -> str:
    """A name that changes with any of these facts. Arrays count by value, and other objects by `repr`."""
    text = json.dumps(facts, sort_keys=True, default=_plain)
    return hashlib.sha256(text.encode()).hexdigest()[:32]


class Cache:
    """Computes a result, or finds it in `folder` under a digest of all that it depends on.

    An entry starts with a checksum of its bytes. One that is damaged is computed again.

    Args:
        folder: Where entries are kept. With None, none is, and no key is made.
        *facts: What every entry depends on, besides the version of this package.
    """

    def __init__(self, folder: PathLike | None, *facts: Any) -> None:
        self.folder = None if folder is None else Path(folder).expanduser()
        if self.folder is not None:
            if not self.folder.is_dir():  # one that exists may be read-only, and still of use
                check_writable(self.folder, folder=True)
            self._facts = digest(version("ideology-lens"), *facts)

    def one(self, key: Any, work: Callable[[], T], codec: Codec[T]) -> T:
        """The result of `work`, which depends on `key`."""
        return next(self.many(1, lambda _: key, lambda _: [work()], codec))

    def many(
        self,
        count: int,
        key: Callable[[int], Any],
        work: Callable[[list[int]], Iterable[T]],
        codec: Codec[T],
        shard_size: int = 1,
    ) -> Iterator[T]:
        """`count` results in order, where `work` computes up to `shard_size` of them, given their numbers.

        Under `accelerate launch` or `torchrun`, each process does its own share of the shards, and then any
        that are still missing. So none waits for another, and one that dies delays but stops nothing.
        """
        shards = [list(range(start, min(start + shard_size, count))) for start in range(0, count, shard_size)]
        if self.folder is None:
            for shard in shards:
                yield from work(shard)
            return
        paths = [self.folder / f"{digest(self._facts, key(number))}.entry" for number in range(count)]

        unwritten: dict[int, bytes] = {}

        def compute(numbers: list[int]) -> dict[int, bytes]:
            payloads = dict(zip(numbers, map(codec.encode, work(numbers)), strict=True)) if numbers else {}
            for number, payload in payloads.items():
                if unwritten or not _write(paths[number], payload):
                    unwritten[number] = payload
            return payloads

        rank = int(os.environ.get("RANK", 0))
        processes = int(os.environ.get("WORLD_SIZE", 1))
        for shard in shards[rank::processes] + shards[::-1]:
            compute([number for number in shard if number not in unwritten and not paths[number].exists()])
        for shard in shards:
            payloads = {number: unwritten.get(number) or _read(paths[number]) for number in shard}
            payloads |= compute([number for number, payload in payloads.items() if not payload])
            yield from map(codec.decode, payloads.values())


def _plain(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else repr(value)


def _write(path: Path, payload: bytes) -> bool:
    """Whether the entry could be written. If not, the work goes on in memory."""
    try:
        with atomic(path) as scratch:
            scratch.write_bytes(xxhash.xxh3_128_digest(payload) + payload)
    except WriteError as error:
        warnings.warn(f"This call goes on without adding to its cache. {error}", stacklevel=2)
        return False
    return True


def _read(path: Path) -> bytes:
    """An entry's bytes, or none if it is damaged."""
    entry = path.read_bytes()
    payload = entry[_CHECKSUM_BYTES:]
    return payload if entry[:_CHECKSUM_BYTES] == xxhash.xxh3_128_digest(payload) else b""
