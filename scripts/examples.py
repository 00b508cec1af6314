"""`python -m scripts.examples [PAGE ...]`: run the docs' examples and write in their output.

A page's `console` and `python` blocks run in order, in a scratch copy of `docs/samples`. Commands
get an 80-column terminal, and one that should fail ends in `# exit N`. The tests compare the
output with the page's, except in a `console varies` block. A `console models` block needs the
public model files in `../shared`, and is left as it is without them.
"""

import contextlib
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).parents[1]
DATA = ROOT.parent / "shared/data"
# The files that stand in for a YOLO user's own. Other models keep their names.
_STAND_INS = {
    "best.pt": "checkpoints/ul-8.3.150-yolo11-detect.pt",
    "best.tflite": "exports/yolo26n_end2end.tflite",
}
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]

_BLOCK = re.compile(
    r"^```(console(?: varies)?(?: models)?|python)\n(.*?)^```$", re.MULTILINE | re.DOTALL
)
_COMMAND = re.compile(r"^\$ ((?:.*<<'?(\w+)'?\n(?:.*\n)*?\2$)|(?:.*\\\n)*.*)", re.MULTILINE)


def in_terminal(command: str) -> tuple[int, str]:
    """A shell command's exit code, and what a plain 80-column terminal shows of it."""
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    settings = {"PATH": path, "PYTHONPATH": str(ROOT), "TERM": "dumb", "COLUMNS": "80"}
    screen, terminal = os.openpty()
    child = subprocess.Popen(
        ["bash", "-c", command],
        stdin=subprocess.DEVNULL,
        stdout=terminal,
        stderr=terminal,
        env=os.environ | settings,
    )
    os.close(terminal)
    shown = b""
    with open(screen, "rb", buffering=0) as reader, contextlib.suppress(OSError):
        while chunk := reader.read(1 << 16):  # Linux ends a closed terminal with an error.
            shown += chunk
    lines = [line.rstrip() for line in shown.decode().splitlines()]
    return child.wait(), "\n".join(lines).strip("\n")


def transcript(block: str) -> str:
    """A console block with the output that its commands give now."""
    parts = []
    for found in _COMMAND.finditer(block):
        command = found[1]
        code, shown = in_terminal(command)
        expected = re.search(r"# exit (\d)$", command)
        if code != (int(expected[1]) if expected else 0):
            raise RuntimeError(f"`{command}` exited with {code}:\n{shown}")
        parts.append(f"$ {command}\n{shown}".rstrip("\n") + "\n")
    return "".join(parts)


def run_page(page: Path, folder: Path, *, keep_varying: bool = False) -> str:
    """Run a page's examples in `folder`, and return the page with their output."""
    shutil.copytree(ROOT / "docs/samples", folder, dirs_exist_ok=True)
    variables: dict[str, object] = {}

    def run_block(block: re.Match[str]) -> str:
        language, body = block.groups()
        if language == "python":
            exec(compile(body, page.name, "exec"), variables)
            return block[0]
        if "models" in language:
            if not DATA.is_dir():
                return block[0]
            for name in re.findall(r"\w+\.(?:onnx|tflite|pt)\b", body):
                shutil.copyfile(DATA / _STAND_INS.get(name, f"models/{name}"), name)
        fresh = f"```{language}\n{transcript(body)}```"
        return block[0] if keep_varying and "varies" in language else fresh

    text = page.read_text("utf-8")
    with contextlib.chdir(folder):
        return _BLOCK.sub(run_block, text)


def refresh(page: Path) -> None:
    """Rewrite a page's outputs, and the pictures that its examples draw."""
    with tempfile.TemporaryDirectory() as folder:
        text = run_page(page, Path(folder))
        page.write_text(text, "utf-8")
        for name in re.findall(r"images/([\w.-]+)", text):
            if Path(folder, name).is_file():
                shutil.copyfile(Path(folder, name), ROOT / "docs/images" / name)


if __name__ == "__main__":
    for page in [Path(name) for name in sys.argv[1:]] or PAGES:
        refresh(page)
