import os
import re

import pytest

from anchorcli.cli.app import COMMANDS
from scripts import examples, references

pages = pytest.mark.parametrize("page", examples.PAGES, ids=lambda page: page.name)


@pytest.mark.skipif(os.name == "nt", reason="the examples need bash and a pseudo-terminal")
@pages
def test_examples_run_and_print_what_the_page_shows(page, tmp_path):
    assert examples.run_page(page, tmp_path, keep_varying=True) == page.read_text("utf-8")


@pytest.mark.parametrize("page", references.GENERATED, ids=lambda page: page.name)
def test_generated_references_are_current(page):
    assert references.current(page) == page.read_text("utf-8")


@pages
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\(([^):#]+)[#)]", page.read_text("utf-8"))
    assert [link for link in links if not (page.parent / link).exists()] == []


@pytest.mark.parametrize("command", COMMANDS)
def test_every_help_has_an_example(cli, command):
    assert f"Example: anchorcli {command}" in cli(command, "--help").out
