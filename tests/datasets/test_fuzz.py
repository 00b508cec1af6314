import json
import random

import numpy as np
import pytest

from anchorcli.base.errors import InputError
from anchorcli.datasets.reading import read_dataset
from anchorcli.datasets.statistics import stats

ROUNDS = 100
PIECES = [
    *(bytes([byte]) for byte in b'\0\xff\n\r\t ,;"<>&[]{}:.-/#'),
    *(b"nan", b"inf", b"1e999", b"1e308", b"1e-320", b"9" * 30, b"null", b"\xef\xbb\xbf", b"../"),
]


def damaged(data, rng):
    for _ in range(rng.randint(1, 3)):
        start, other = rng.randrange(len(data) + 1), rng.randrange(len(data) + 1)
        piece = rng.choice([b"", data[other : other + 20], *rng.sample(PIECES, 3)])
        data = data[:start] + piece + data[start + rng.choice([0, 1, 1, 3, 12, 999]) :]
    return data


@pytest.mark.parametrize(
    "name",
    [
        "a.json",
        "a.xml",
        "a.csv",
        "b.csv",
        "c.csv",
        "k.txt",
        "labels/a.txt",
        "data.yaml",
        "a.jpg",
        "v.txt",
        "d.txt",
        "c.xml",
        "t.xml",
        "m.json",
        "s.json",
        "y.txt",
        "e.json",
    ],
)
def test_a_damaged_file_gives_a_sound_dataset_or_an_input_error(tree, coco, voc, name):
    files = {
        "a.json": json.dumps(coco({}, {"iscrowd": 1})),
        "a.xml": voc(),
        "a.csv": 'image,width,height,class,x,y,w,h\na.jpg,90,80,"x",1.5,2,30,4\nb,9,8,y,1,2,3,4',
        "b.csv": "a.jpg;1,5;2;30;40;cat\nb.jpg;;;;;\n",
        "c.csv": 'image_id,width,height,bbox\na,90,80,"[50.5, 2, 30, 4]"\nb,9,8,"[5, 2, 3, 4]"',
        "k.txt": "0 1 Car 0 0 0 10 20 40 60 1 1 1 1 1 1 1\n" * 2,
        "labels/a.txt": "0 0.5 0.5 0.2 0.2\n1 0.1 0.1 0.5 0.2 0.3 0.6\n",
        "data.yaml": "path: .\ntrain: [images]\nval: x/val.txt\nnames: {0: a, 1: b}\n",
        "a.jpg": (80, 90),
        "v.txt": "10,20,30,40,1,4,0,0\n5,5,9,9,0,0,0,0,\n",
        "d.txt": "gsd:0.2\n10 20 40 20 40 60 10 60 ship 0\n1.5 2 9 2 9 8 1 8 small car\n",
        "c.xml": '<annotations><image name="a" width="90" height="80"><box label="x" xtl="1" '
        'ytl="2" xbr="30" ybr="40" rotation="9"/></image></annotations>',
        "t.xml": '<annotations><track label="a cat on a long, long table">'
        '<polygon frame="3" outside="0" '
        'points="1,2;30,4;5,60"/></track></annotations>',
        "y.txt": "a.jpg 10,20,40,60,0 1,2.5,30,40,1\nb.jpg\n",
        "e.json": '[{"image": "a.jpg", "annotations": [{"label": "x", "coordinates": '
        '{"x": 25, "y": 40, "width": 30, "height": 40}}]}]',
        "m.json": '{"shapes": [{"label": "x", "points": [[1, 2], [30, 40]], "group_id": 1}], '
        '"imageHeight": 80, "imageWidth": 90}',
        "s.json": '[{"annotations": [{"result": [{"type": "rectangle", "original_width": 90, '
        '"original_height": 80, "value": {"x": 1, "y": 2, '
        '"width": 3, "height": 4, "rotation": 5}}]}]}]',
    }
    folder, rng, read = tree(files), random.Random(name), 0
    original = (folder / name).read_bytes()
    for _ in range(ROUNDS):
        tree({name: damaged(original, rng)})
        try:
            dataset = read_dataset(folder / name.replace("a.jpg", "b.csv"))
        except InputError:
            continue
        read += 1
        assert np.isfinite(dataset.boxes).all()
        assert (dataset.boxes[:, 2:] > dataset.boxes[:, :2]).all()
        assert sum(each.boxes for each in stats(dataset).classes) == len(dataset.image)
    assert read
