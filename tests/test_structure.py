import ast
import re
from collections import Counter
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


@pytest.fixture(scope="module")
def modules():
    return {
        ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): ast.parse(
            path.read_bytes()
        )
        for path in (ROOT / "anchorcli").rglob("*.py")
    }


def imported_at_run_time(node):
    """The dotted names that a module imports, in its functions too."""
    if isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING":
        return
    if isinstance(node, ast.Import):
        yield from (alias.name for alias in node.names)
    if isinstance(node, ast.ImportFrom):
        yield node.module
        yield from (f"{node.module}.{alias.name}" for alias in node.names)
    for child in ast.iter_child_nodes(node):
        yield from imported_at_run_time(child)


def test_no_two_public_classes_share_a_name(modules):
    names = Counter(
        node.name
        for tree in modules.values()
        for node in tree.body
        if isinstance(node, ast.ClassDef) and not node.name.startswith("_")
    )
    assert [name for name, count in names.items() if count > 1] == []


def test_no_modules_import_each_other_at_run_time(modules):
    imports = {
        name: set(imported_at_run_time(tree)) & modules.keys() - {name}
        for name, tree in modules.items()
    }
    assert set(TopologicalSorter(imports).static_order()) == modules.keys()


def test_every_file_that_needs_a_framework_is_marked_for_ci():
    needs_one = re.compile(r'importorskip\(\s*"(torch|ultralytics|sahi|pycocotools|polars|pandas)')
    texts = {path: path.read_text("utf-8") for path in (ROOT / "tests").rglob("test_*.py")}
    needing = [path for path, text in texts.items() if needs_one.search(text)]
    assert needing
    assert [path.name for path in needing if "mark.frameworks" not in texts[path]] == []
