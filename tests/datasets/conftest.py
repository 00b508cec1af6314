import io
import json

import pytest
from PIL import Image

from anchorcli.datasets.reading import read_dataset


@pytest.fixture
def tree(tmp_path):
    """Write files by their paths: text, bytes, a dict as JSON, or (height, width) as a picture."""

    def write(files):
        for name, content in files.items():
            if isinstance(content, tuple):
                buffer = io.BytesIO()
                Image.new("L", content[::-1]).save(
                    buffer, "PNG" if name.endswith("png") else "JPEG"
                )
                content = buffer.getvalue()
            elif isinstance(content, dict):
                content = json.dumps(content, indent=1, ensure_ascii=False)
            path = tmp_path / "set" / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / "set"

    return write


@pytest.fixture
def read(tree):
    """Read one file of this content."""
    return lambda content, **options: read_dataset(tree({"file": content}) / "file", **options)


@pytest.fixture
def coco():
    """A COCO file of one 100x200 image, with a box for each dict of fields to change."""

    def build(*changes, name="a.jpg", **tables):
        box = {"image_id": 7, "category_id": 3, "bbox": [10, 20, 30, 40]}
        return {
            "images": [{"id": 7, "file_name": name, "height": 100, "width": 200}],
            "annotations": [box | change for change in changes],
            "categories": [{"id": 1, "name": "dog"}, {"id": 3, "name": "café"}],
        } | tables

    return build


@pytest.fixture
def voc():
    """A VOC file with one cat."""

    def build(name="a.jpg", size=(100, 200), xmin=10, extra=""):
        return (
            f"<annotation>\n<filename>{name}</filename>\n"
            f"<size><width>{size[1]}</width><height>{size[0]}</height></size>\n"
            f"<object>{extra}<name>cat</name>\n<bndbox><ymin>20</ymin><xmax>40</xmax>\n"
            f"<xmin>{xmin}</xmin><ymax>60</ymax></bndbox></object>\n</annotation>"
        )

    return build
