"""Publishers' files: taken from `IDEOLOGY_LENS_DATA`, or else downloaded once and cached."""

import os
import warnings
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
import pooch

TIMEOUT_SECONDS = 30


@dataclass(frozen=True)
class PublicFile:
    """A file that its publisher offers for download.

    Attributes:
        url: Its address, which ends in the file's name.
        credit: Whom to cite.
        sha256: Its checksum, unless the publisher revises the file in place.
        prefix: Stands before its name on this machine, where a name such as `info.csv` would say too little.
    """

    url: str
    credit: str
    sha256: str | None = None
    prefix: str = ""

    @property
    def name(self) -> str:
        """The file's name, in the cache and in `IDEOLOGY_LENS_DATA`."""
        return self.prefix + self.url.rpartition("/")[2]

    def fetch(self) -> Path:
        """The local copy. A download is checked before it is kept, and a damaged one is fetched again."""
        folder = os.environ.get("IDEOLOGY_LENS_DATA")
        if folder and (local := Path(folder).expanduser() / self.name).is_file():
            if self.sha256 and pooch.file_hash(str(local)) != self.sha256:
                warnings.warn(f"{local} differs from the published file at {self.url}.", stacklevel=2)
            return local
        cache = pooch.os_cache("ideology_lens")
        download = pooch.HTTPDownloader(timeout=TIMEOUT_SECONDS)
        try:
            return Path(pooch.retrieve(self.url, self.sha256, self.name, cache, downloader=download))
        except (OSError, ValueError) as error:
            raise ValueError(
                f"Could not download {self.url} ({error!s:.200}). Get the file another way and save it as "
                f"{Path(folder or cache) / self.name}, or in any folder that IDEOLOGY_LENS_DATA names."
            ) from error

    def table(self, *columns: str) -> pd.DataFrame:
        """These columns of a CSV or JSON file, as text, with empty cells missing."""
        path = self.fetch()
        try:
            if path.suffix == ".json":
                return pd.read_json(path, dtype=False)[list(columns)]
            return pd.read_csv(path, dtype=str, keep_default_na=False, na_values=[""])[list(columns)]
        except (ValueError, KeyError) as error:
            raise ValueError(
                f"{path} is damaged, or is not the file at {self.url} ({error!s:.200}). "
                "Delete it, so that it is downloaded again, or replace it."
            ) from error


def github(repository: str, commit: str, path: str) -> str:
    """The address of a file at a fixed commit."""
    return f"https://raw.githubusercontent.com/{repository}/{commit}/{path}"
