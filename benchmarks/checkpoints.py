"""`grid -c best.pt` against a script that loads the checkpoint with torch, as whole processes."""

from collections.abc import Iterator
from pathlib import Path

from benchmarks.harness import ANCHORCLI, SCRATCH, Comparison, process, script, time_and_memory

SAVE = """
import sys, torch, ultralytics.nn.tasks
model = ultralytics.nn.tasks.DetectionModel(sys.argv[1], verbose=False).half()
run = {"train_args": ultralytics.utils.DEFAULT_CFG_DICT, "version": ultralytics.__version__}
torch.save({"model": model, **run}, sys.argv[2])
"""
LOAD = """
import sys, torch
print(*torch.load(sys.argv[1], weights_only=False)["model"].model[-1].stride.int().tolist())
"""


def checkpoint(name: str) -> Path:
    """An untrained model, saved as training saves its best one."""
    path = SCRATCH / f"{name}.pt"
    if not path.exists():
        script(SAVE, f"{name}.yaml", path, repeats=1)
    return path


def page() -> Iterator[Comparison]:
    for path in map(checkpoint, ("yolo26n", "yolo26x")):
        ours = process(ANCHORCLI, "grid", "-c", path, repeats=9)
        theirs = script(LOAD, path)
        strides = [row.split("\t")[1] for row in ours.output.splitlines()[1:]]
        assert strides == theirs.output.split()
        job = f"`grid -c {path.name}`, {path.stat().st_size / 1e6:.0f} MB"
        yield from time_and_memory(job, ours, "`torch.load`", theirs)
