"""YAML files, read as plain data within fixed limits. Nothing in them is ever run."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, TypeAlias

import yaml

from anchorcli.base.errors import InputError
from anchorcli.base.files import PathLike

if TYPE_CHECKING or not yaml.__with_libyaml__:
    from yaml import SafeLoader
else:
    from yaml import CSafeLoader as SafeLoader

MAX_DEPTH = 64
MAX_VALUES = 200_000
"""Values are counted as if every alias were written out."""
MAX_PLAIN_LENGTH = 4_096
"""The longest unquoted value. Parsing one of YAML's base-60 integers takes quadratic time."""

# PyYAML lets Python's own errors through for values such as `!!int x` or `2024-13-45`.
_VALUE_ERRORS = (yaml.YAMLError, ValueError, TypeError, LookupError, AttributeError, OverflowError)

_Entries: TypeAlias = dict[str, tuple[yaml.Node, yaml.Node]]
"""For each key or list position, the node where the entry starts and the node of its value."""


@dataclass(frozen=True)
class Tagged:
    """A value under a tag that is not plain YAML, such as `python/object/apply:eval`."""

    tag: str
    value: Any


@dataclass(frozen=True)
class YamlFile:
    """A file's dicts, lists, scalars and `Tagged` values, and where each was written."""

    data: Any
    _root: yaml.Node | None
    _indexes: dict[yaml.Node | None, _Entries] = field(default_factory=dict)

    def line(self, *keys: str | int) -> int | None:
        """The line of the entry that `keys` (names, and positions in lists) lead to, if any."""
        node, line = self._root, None
        for key in keys:
            if node not in self._indexes:
                self._indexes[node] = _entries(node)
            if (entry := self._indexes[node].get(str(key))) is None:
                return None
            start, node = entry
            line = start.start_mark.line + 1
        return line


def _entries(node: yaml.Node | None) -> _Entries:
    if isinstance(node, yaml.MappingNode):
        return {str(name.value): (name, value) for name, value in node.value}
    if isinstance(node, yaml.SequenceNode):
        return {str(i): (item, item) for i, item in enumerate(node.value)}
    return {}


class _Loader(SafeLoader):
    """The safe loader, except that it keeps values with unknown tags instead of refusing them."""


def _keep_tagged(loader: _Loader, node: yaml.Node) -> Tagged:
    tag = node.tag.removeprefix("tag:yaml.org,2002:")
    if isinstance(node, yaml.SequenceNode):
        return Tagged(tag, loader.construct_sequence(node, deep=True))
    if isinstance(node, yaml.MappingNode):
        return Tagged(tag, loader.construct_mapping(node, deep=True))
    return Tagged(tag, node.value)


_Loader.add_multi_constructor("", lambda loader, _, node: _keep_tagged(loader, node))


def parse_yaml(text: str, path: PathLike | None = None, *, as_text: str = "") -> YamlFile:
    """The single document in `text`. `path` is for error messages.

    The items under the top-level key `as_text` stay as they are written: `no` is not False.
    """
    try:
        _check_bounds(yaml.parse(text, _Loader))
        loader = _Loader(text)
        root = loader.get_single_node()
        if as_text in (top := _entries(root)):
            for _, item in _entries(top[as_text][1]).values():
                item.tag = (
                    "tag:yaml.org,2002:str" if isinstance(item, yaml.ScalarNode) else item.tag
                )
        return YamlFile(root and loader.construct_document(root), root)
    except yaml.MarkedYAMLError as error:
        cause = ", ".join(filter(None, (error.context, error.problem)))
        line = error.problem_mark.line + 1 if error.problem_mark else None
    except _VALUE_ERRORS as error:
        cause, line = str(error).partition("\n")[0], None
    raise InputError(
        f"it cannot be read as YAML: {cause}.", "Correct the file.", path=path, line=line
    )


def _check_bounds(events: Iterable[yaml.Event]) -> None:
    """Refuse a document that would be too large or too deep once its aliases were written out."""
    values = 0
    anchored: dict[str | None, tuple[int, int]] = {}  # Each anchor's values and depth.
    opened: list[tuple[str | None, int]] = []  # Each open collection's anchor and first value.
    deepest = [0]  # For the document and each open collection, the depth reached inside it.
    for event in events:
        if isinstance(event, yaml.CollectionStartEvent):
            # An alias inside its own anchor has no end.
            anchored[event.anchor] = (MAX_VALUES + 1, 0)
            opened.append((event.anchor, values))
            deepest.append(len(opened))
            values += 1
        elif isinstance(event, yaml.CollectionEndEvent):
            (anchor, first), depth = opened.pop(), deepest.pop()
            anchored[anchor] = (values - first, depth - len(opened))
            deepest[-1] = max(deepest[-1], depth)
        elif isinstance(event, yaml.AliasEvent):
            size, depth = anchored.get(event.anchor, (1, 0))
            values += size
            deepest[-1] = max(deepest[-1], len(opened) + depth)
        elif isinstance(event, yaml.ScalarEvent):
            values += 1
            if len(event.value) > MAX_PLAIN_LENGTH and (event.tag or not event.style):
                raise _past_limit(f"a value is over {MAX_PLAIN_LENGTH:,} characters long", event)
        if deepest[-1] > MAX_DEPTH:
            raise _past_limit(f"it is nested more than {MAX_DEPTH} deep", event)
        if values > MAX_VALUES:
            raise _past_limit(f"it holds over {MAX_VALUES:,} values, counting aliases", event)


def _past_limit(problem: str, event: Any) -> yaml.MarkedYAMLError:
    return yaml.MarkedYAMLError(problem=problem, problem_mark=event.start_mark)
