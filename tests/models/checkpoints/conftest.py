from pathlib import Path

import pytest

import anchorcli
from tests.models.checkpoints.saving import pickled, zipped


@pytest.fixture
def saved(tmp_path, monkeypatch):
    """Save an object, or a file's bytes, as best.pt in an empty folder."""
    monkeypatch.chdir(tmp_path)

    def save(value):
        Path("best.pt").write_bytes(value if isinstance(value, bytes) else zipped(*pickled(value)))
        return "best.pt"

    return save


@pytest.fixture
def read(saved):
    return lambda value: anchorcli.read_config(saved(value))
