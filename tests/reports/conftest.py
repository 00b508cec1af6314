import json
import os

import numpy as np
import pytest
from markdown_it import MarkdownIt
from PIL import Image

import anchorcli

TAG, TABLE = "</script><b>$x$", "a|b *c* @d [e](f) `g"
PHOTO = "'&amp;.jpg" if os.name == "nt" else '"><i>|.jpg'  # As awkward as the system allows.
SECRET = "Rue Secrète 12"


def inline_texts(markdown):
    """The text of each paragraph and cell. Nothing in them may be a link, a tag or emphasis."""
    tokens = MarkdownIt().enable(["table", "strikethrough"]).parse(markdown)
    inlines = [token.children for token in tokens if token.type == "inline"]
    kinds = {child.type for children in inlines for child in children}
    assert kinds <= {"text", "code_inline", "strong_open", "strong_close"}
    return ["".join(c.content for c in children).replace("\u2060", "") for children in inlines]


@pytest.fixture(scope="package")
def folder(tmp_path_factory):
    """A COCO dataset with absolute file names, odd class names, and photos with metadata.

    Each image has a large blue box that an anchor covers, and a red one that is too small.
    """
    root, images, annotations = tmp_path_factory.mktemp("private"), [], []
    exif = Image.Exif()
    exif[270] = SECRET
    for k in range(24):
        pixels, side = np.full((300, 300, 3), 128, np.uint8), 6 + k // 4
        for label, x, size, color in (1, 40 + k, side, (255, 0, 0)), (2, 120, 110, (0, 0, 255)):
            pixels[x + 20 : x + 20 + size, x : x + size] = color
            annotations.append(
                {"image_id": k, "category_id": label, "bbox": [x, x + 20, size, size]}
            )
        path = root / f"{k}{PHOTO}"
        Image.fromarray(pixels).save(path, exif=exif, comment=SECRET, quality=95)
        images.append({"id": k, "file_name": str(path), "height": 300, "width": 300})
    categories = [{"id": 1, "name": TAG}, {"id": 2, "name": TABLE}]
    file = {"images": images, "annotations": annotations, "categories": categories}
    (root / "set.json").write_text(json.dumps(file))
    return root


@pytest.fixture(scope="package")
def result(folder):
    return anchorcli.coverage(anchorcli.load("ssd300"), anchorcli.read_dataset(folder))


@pytest.fixture(scope="package")
def page(folder, result):
    anchorcli.write_report(result, folder / "report.html", name=str(folder / "<u>.toml"))
    return folder / "report.html"
