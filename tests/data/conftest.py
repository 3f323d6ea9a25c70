import pooch
import pytest


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """An empty IDEOLOGY_LENS_DATA, with an empty cache in `cache` beside it."""
    (tmp_path / "data").mkdir()
    monkeypatch.setenv("IDEOLOGY_LENS_DATA", str(tmp_path / "data"))
    monkeypatch.setattr(pooch, "os_cache", lambda project: tmp_path / "cache")
    return tmp_path / "data"


@pytest.fixture
def saved(tmp_path):
    def save(content, name="mine.csv"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return save
