import io
import json
import shutil
import sys
from pathlib import Path
from typing import NamedTuple

import pytest
from hypothesis import settings

from anchorcli.cli.app import main
from tests.wine import skip_fast_kernels_under_wine

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("quick")
skip_fast_kernels_under_wine()


@pytest.fixture(scope="session")
def shared():
    """The folder of the frameworks' own outputs and of public data, kept beside the checkout."""
    folder = Path(__file__).parents[2] / "shared"
    if not (folder / "reference").is_dir():
        pytest.skip("needs the reference data in ../shared")
    return folder


class Run(NamedTuple):
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)

    @property
    def rows(self):
        """Piped output as a dict for each line."""
        header, *lines = (line.split("\t") for line in self.out.splitlines())
        return [dict(zip(header, line, strict=True)) for line in lines]


@pytest.fixture
def cli(capsys, monkeypatch, tmp_path):
    """Run a command line in an empty folder, as in a pipe or, with `terminal`, at 80 columns."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "80")
    monkeypatch.setenv("TERM", "dumb")

    def run(*arguments, stdin=b"", terminal=False):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin)))
        monkeypatch.setattr(sys.stdout, "isatty", lambda: terminal)
        code = main([str(argument) for argument in arguments])
        return Run(code, *capsys.readouterr())

    return run


OFFLINE = ["--disable-background-networking", "--disable-component-update", "--no-pings"]
NO_GPU = ["--disable-gpu", "--disable-software-rasterizer"]  # An emulated one is slow.


@pytest.fixture(scope="session")
def browser():
    """The system's Chromium, since Playwright's own would have to be downloaded."""
    playwright = pytest.importorskip("playwright.sync_api")
    program = shutil.which("chromium")
    if program is None:
        pytest.skip("needs `chromium` on the PATH")
    with playwright.sync_playwright() as driver:
        chromium = driver.chromium.launch(executable_path=program, args=[*OFFLINE, *NO_GPU])
        yield chromium
        chromium.close()


@pytest.fixture
def visit(browser):
    """Open a local file, with Playwright's options for a context, such as `color_scheme`.

    The test fails if the page logs anything, throws, or asks for anything but itself.
    """
    contexts, faults = [], []

    def open_file(path, **options):
        contexts.append(browser.new_context(offline=True, **options))
        page, address = contexts[-1].new_page(), path.resolve().as_uri()
        page.set_default_timeout(20_000)
        page.on("console", lambda message: faults.append(message.text))
        page.on("pageerror", lambda error: faults.append(error))
        page.on("request", lambda request: request.url == address or faults.append(request.url))
        page.goto(address)
        return page

    yield open_file
    for context in contexts:
        context.close()
    assert not faults
