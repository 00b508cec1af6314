import shutil
from pathlib import Path

import msgspec
import pytest

from anchorcli.base.errors import InputError
from anchorcli.detector.file import to_tables
from anchorcli.loading import load, read_config

SAMPLES = Path(__file__).parents[2] / "docs/samples"


@pytest.fixture
def edited(tmp_path, monkeypatch):
    """Read a sample config, in a folder of them all, with each old text replaced by a new one."""
    shutil.copytree(SAMPLES, tmp_path, dirs_exist_ok=True, ignore=shutil.ignore_patterns("*.jpg"))
    monkeypatch.chdir(tmp_path)

    def read(name, *changes):
        text = (SAMPLES / name).read_text()
        for old, new in zip(changes[::2], changes[1::2], strict=True):
            assert old in text
            text = text.replace(old, new)
        Path(name).write_text(text)
        return read_config(name)

    return read


@pytest.fixture
def written(edited):
    """Read text as a config, beside the samples."""

    def read(text, name="config"):
        Path(name).write_text(text)
        return read_config(name)

    return read


@pytest.fixture
def refusal():
    """The message with which a reading, or the detector that it gives, is refused."""

    def message(read, *arguments):
        with pytest.raises(InputError) as caught:
            read(*arguments).detector()
        return str(caught.value)

    return message


@pytest.fixture
def differences():
    """The tables in which a source's detector differs from a preset."""

    def tables(source, preset):
        ours, theirs = source.detector(), load(preset)
        names = {field.encode_name: field.name for field in msgspec.structs.fields(ours)}
        del names["description"]
        return {key for key, name in names.items() if getattr(ours, name) != getattr(theirs, name)}

    return tables


@pytest.fixture
def training():
    """The `training` table of a source's detector, without the keys that have their default."""
    return lambda source: to_tables(source.detector()).get("training")
