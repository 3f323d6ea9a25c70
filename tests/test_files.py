"""Outputs are checked before the work, and a failed write changes nothing."""

import os
import resource
from contextlib import contextmanager

import pytest
import torch

from ideology_lens.core import files


@contextmanager
def full_disk():
    """No file may grow past 100 bytes."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def test_a_check_leaves_nothing(tmp_path):
    files.check_writable(tmp_path / "new" / "deep" / "out.csv", None)
    files.check_writable(tmp_path, tmp_path / "cache", folder=True)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("name", [".", "file/out.csv", "file/a/out.csv", "new/" + "n" * 300, "pipe"])
def test_a_path_that_cannot_be_written_is_refused(tmp_path, name):
    (tmp_path / "file").touch()
    os.mkfifo(tmp_path / "pipe")
    for attempt in (files.check_writable, lambda path: files.write_text(path, "text")):
        with pytest.raises(ValueError, match=str(tmp_path)):
            attempt(tmp_path / name)


def test_a_full_disk_gives_one_line_and_keeps_the_old_file(tmp_path):
    path = tmp_path / "kept"
    path.write_text("old")
    writers = [
        lambda: files.write_text(path, "x" * 999),
        lambda: files.save(path, "probes", {"w": torch.ones(99)}, {}),
    ]
    for write in writers:
        with pytest.raises(OSError, match=r"^Could not write .*kept: .*too large.*$"), full_disk():
            write()
    assert list(tmp_path.iterdir()) == [path] and path.read_text() == "old"


def test_a_link_is_written_through(tmp_path):
    (tmp_path / "link").symlink_to(tmp_path / "real")
    files.write_text(tmp_path / "link", "text")
    assert (tmp_path / "real").read_text() == "text"
