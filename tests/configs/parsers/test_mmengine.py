"""Python that is worked out and never run."""

import ast
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from anchorcli.base.errors import InputError
from anchorcli.configs.parsers.mmengine import read_variables
from anchorcli.configs.parsers.python_expressions import Evaluator
from anchorcli.configs.parsers.settings import first_unreadable
from anchorcli.configs.reading import Reading
from anchorcli.detector.source import Line
from anchorcli.loading import load


def worked_out(code):
    python, node = Evaluator(Line("f")), ast.parse(code, mode="eval").body
    with python.guard(node):
        return python.value(node, {})


@pytest.fixture
def variables(tmp_path):
    def read(text, **bases):
        for name, content in {"main": text, **bases}.items():
            (tmp_path / f"{name}.py").write_text(content)
        return read_variables(Reading(str(tmp_path / "main.py")))

    return read


def compound(inner):
    forms = [
        *(f"({{}} {sign} {{}})" for sign in ("+", "-", "*", "/", "//", "%", "<", "==")),
        *("(-{} ** 2 + {})", "max({}, {})", "({} if {} else 1)", "[{}, {}, 3][1:][0]"),
        *("sum(x * {} for x in range(4) if x > {})", "dict(a={}, **{{'b': {}}})['b']"),
        *("round({} / 7, 2) * abs({})", "len([*zip([{}] * 3, (1, {}))])"),
        "[i * x for i, x in enumerate([{}, {}])][-1]",
    ]
    return st.builds(str.format, st.sampled_from(forms), inner, inner)


@given(st.recursive(st.sampled_from(["0", "1", "2", "7", "0.5", "True"]), compound, max_leaves=6))
def test_an_expression_comes_to_what_python_makes_of_it(code):
    try:
        expected = eval(code)
    except ZeroDivisionError:
        with pytest.raises(InputError, match=r"by zero|float modulo"):
            worked_out(code)
    else:
        assert worked_out(code) == expected


def test_statements_do_what_python_does(variables):
    text = """
a, b = 1, [2]
same = b
b += [3]
a += 1
d = dict(x=dict(y=1), gone=1, old=2)
shallow = d.copy()
d['x'].update(z=f'{a}px')
d.update({'x': {k: a for k in 'pq'}})
del d['gone']
b.append(d.pop('old'))
b.insert(0, b.pop())
b[-1] = None
for k in range(3):
    if k > a:
        b.append(k)
    else:
        d['x']['p'] += k
"""
    expected = {}
    exec(text, expected)
    del expected["__builtins__"]
    assert variables(text) == expected


def test_bases_merge_as_in_mmengine(variables):
    base = "m = dict(a=dict(x=1, y=2), b=dict(x=1), c=[1, 2], e=dict(f=dict(x=1)))\nold = 1"
    text = """
_base_ = ['one.py', 'two.py']
m = dict(a=dict(y=3), b=dict(_delete_=True, z=4), c=[5], d={{_base_.n}})
_base_.m.update(e=dict(f=dict(y=2)))
_base_.m.g = _base_.n + 1
del _base_.old
"""
    merged = {"a": {"x": 1, "y": 3}, "b": {"z": 4}, "c": [5], "d": 7, "g": 8}
    expected = {"m": merged | {"e": {"f": {"x": 1, "y": 2}}}, "n": 7}
    assert variables(text, one=base, two="n = 7") == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("_base_ = ['one.py', 'one.py']", "two bases both set a"),
        ("_base_ = 'one.py'\na = dict(b=1)", "line 2: a is a dict here, but not in the base"),
        ("_base_ = 'mmdet::a/b.py'", "in an installed package"),
        ("_base_ = 'absent.py'", "it builds on absent.py, which is not there"),
        ("_base_ = 'main.py'", "inherits from itself"),
        ("\nwith read_base():\n from .one import *", "line 2: this cannot be worked out"),
        ("a = (", "line 1: this is not valid Python"),
    ],
)
def test_refusals(variables, text, message):
    with pytest.raises(InputError, match=message):
        variables(text, one="a = 1")


@pytest.mark.parametrize(
    "text",
    [
        "a = 9**9**9",
        "a = 1 << 10**9",
        "a = [0] * 10**10",
        "a = 'a' * 10**10",
        "a = list(range(10**10))",
        "a = [0 for x in range(999) for y in range(999) for z in range(999)]",
        "a = sum([[0] * 999] * 999, [])",
        "a = round(1, -10**9)",
        "a = 0x" + "f" * 5000,
        "a = 99\n" + "a = a * a\n" * 60,
        "a = 'xx'\n" + "a = f'{a}{a}'\n" * 60,
        "a = [0]\n" + "a = [a, a]\n" * 60,
        "a = (0,)\n" + "a = (a, a)\n" * 60 + "b = {a: 1}",
        "a = b = [0]\n" + "a = [a, a]\nb = [b, b]\n" * 60 + "c = a == b",
        "a = []\na.append(a)",
        "a = [0]\nb = [a.append(0) for x in a]",
        "a = dict(b=0)\nc = [a.update({x * 2: 0}) for x in a]",
        "a = " + "[" * 500 + "]" * 500,
        "a = " + "-" * 5000 + "1",
        "a = 1" + "+1" * 5000,
    ],
    ids=lambda text: text[:30],
)
def test_what_would_exhaust_time_or_memory_is_refused(variables, text):
    with pytest.raises(InputError, match=r"main\.py"):
        raise first_unreadable(variables(text))


@pytest.mark.parametrize(
    "code",
    [
        "open('ran', 'w')",
        "a = open('ran', 'w')",
        "import os\nos.mkdir('ran')",
        "a = __import__('os').mkdir('ran')",
        "a = eval(\"open('ran', 'w')\")",
        "a = ().__class__.__base__",
    ],
)
def test_code_is_not_run(written, code):
    assert written(f"_base_ = 'mmdet_base.py'\n{code}").detector() == load("mmdet_base.py")
    assert not Path("ran").exists()


def test_a_value_that_needs_running_matters_only_where_it_is_used(written, refusal):
    text = "_base_ = 'mmdet_base.py'\nimport os\na = os.mkdir('ran') + '%9999999999d' % 1\n"
    text += "b = ['C:\\data'.upper(), float('inf'), f'{1:9999999999}']\n"
    assert written(text).detector() == load("mmdet_base.py")
    assert not Path("ran").exists()
    used = "model = dict(bbox_head=dict(anchor_generator=dict(ratios=[1, a])))"
    assert "line 3: this cannot be worked out" in refusal(written, text + used)


RATIOS = """_base_ = 'mmdet_base.py'
r = [1, 2]
model = dict(bbox_head=dict(anchor_generator=dict(ratios=r)))
"""


@pytest.mark.parametrize(
    "code",
    [
        "names = {'lr', 'momentum'}",
        "f = lambda x: x",
        "print(model, len(r))",
        "def f(x):\n    return x\nclasses = f(['a'])",
        "with open('a') as f:\n    classes = f.readlines()",
        "import os\nif os.name == 'nt':\n    workers = 0",
        "try:\n    import wandb\nexcept ImportError:\n    pass",
        "model['backbone'] = timm.make()",
        "train_pipeline = [Compose([1])]",
    ],
)
def test_what_the_detector_does_not_need_never_stops_it(written, code):
    assert written(RATIOS + code).detector().recipe.ratios == (1, 2)


@pytest.mark.parametrize(
    "code",
    [
        "r.sort(reverse=True)",
        "alias = r\nshuffle(alias)",
        "a = change(_base_.model)",
        "a = change(head=[model['bbox_head']])",
        "if os.environ:\n    r[0] = 3",
        "if os.environ:\n    r += [3]",
        "while x:\n    model = None",
        "def f():\n    r.append(3)",
        "for head in pick(model):\n    pass",
        "model['bbox_head'].update(load('a.json'))",
    ],
)
def test_code_that_may_change_the_anchors_is_refused(written, refusal, code):
    assert "cannot be worked out" in refusal(written, RATIOS + code)


def test_text_costs_a_step_for_twenty_characters(variables):
    # The text is made once and copied once, within 200,000 steps.
    assert len(variables("a = 'x' * 1_900_000")["a"]) == 1_900_000
    with pytest.raises(InputError, match="200,000 steps"):
        variables("a = 'x' * 2_100_000")


def test_whole_numbers_go_up_to_63_bits(variables):
    found = variables("a = 2**63\nb = a + 1")
    assert (found["a"], "out of range" in str(first_unreadable(found))) == (2**63, True)
