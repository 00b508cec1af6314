"""MMEngine's Python configs, followed statement by statement with `_base_`, and never run."""

import ast
from typing import Any

from anchorcli.configs.parsers.python_expressions import Evaluator, Names, parse
from anchorcli.configs.parsers.settings import WORD, WORDS, Settings, Unreadable
from anchorcli.configs.reading import Reading
from anchorcli.detector.source import Line

_BASE, _DELETE = "_base_", "_delete_"


class _Inherited(Settings):
    """A dict reached through `_base_`: it copies what is put in, and `update` merges deeply."""


def read_variables(reading: Reading) -> Settings:
    """The config's variables, merged into those of its bases."""
    return _Interpreter(reading).file(reading.path, reading.text)


def type_of(block: Settings, default: str = "") -> str:
    """The class that a block builds, without the scope or module that may come before it."""
    return block.read("type", WORD, default).rpartition(".")[2]


class _Interpreter(Evaluator):
    """Adds assignments, `del`, and the methods with which configs edit what they inherit."""

    def __init__(self, reading: Reading) -> None:
        super().__init__(reading.start)
        self._reading = reading

    def file(self, path: str, text: str) -> Settings:
        start = Line(path)
        statements = parse(text, start)
        own, base = Settings(start), _Inherited(start)
        if bases := [s for s in statements if isinstance(s, ast.Assign) and _names_bases(s)]:
            self._inherit(bases[0], base)
        self.start = start
        names: dict[str, Any] = {_BASE: base}
        for statement in statements:
            if not _names_bases(statement):
                with self.guard(statement):
                    self._statement(statement, names)
                for name in _assigned(statement):
                    own.lines[name] = self.line(statement)
        own.update((name, value) for name, value in names.items() if name != _BASE)
        with self.guard(statements[-1] if statements else ast.Pass()):
            return _merged(self.copy(own), self.copy(base))

    def _inherit(self, statement: ast.Assign, base: Settings) -> None:
        self.start = base.start
        line, holder = self.line(statement), Settings(base.start)
        with self.guard(statement):
            holder.put(_BASE, self.copy(self.value(statement.value, {})) or None, line)
        for name in holder.read(_BASE, WORDS, []):
            if "::" in name or not name.endswith(".py"):
                cause = "is in an installed package" if "::" in name else "is not a .py file"
                raise line.error(
                    f"the base {name:.200} {cause}.",
                    "Give the path of a .py file, or pass the whole config that training saved.",
                )
            with self._reading.inherit(name, line) as inherited:
                variables = self.file(*inherited)
            if twice := sorted(base.keys() & variables.keys()):
                raise line.error(f"two bases both set {twice[0]}.", "MMEngine allows only one to.")
            self.start = base.start
            with self.guard(statement):
                self._update(base, variables)

    def _statement(self, node: ast.stmt, names: Names) -> None:
        match node:
            case ast.Assign(targets, value):
                result = self.value(value, names)
                for target in targets:
                    self.bind(target, result, names)
            case ast.AugAssign(target, operator, value):
                before = self.value(target, names)
                result = self.value(
                    ast.copy_location(ast.BinOp(target, operator, value), node), names
                )
                if isinstance(before, list) and isinstance(result, list):
                    before[:] = result
                else:
                    self.bind(target, result, names)
            case ast.Delete(targets):
                for target in targets:
                    owner, key = self._slot(target, names)
                    del owner[key]
            case ast.Import(aliases) | ast.ImportFrom(names=aliases) if aliases[0].name != "*":
                for alias in aliases:
                    name = (alias.asname or alias.name).partition(".")[0]
                    names[name] = Unreadable(self.refusal(node))
            case ast.Expr(value):
                if isinstance(result := self.value(value, names), Unreadable):
                    raise result.error
            case _:
                raise self.refusal(node)

    def _slot(self, target: ast.expr, names: Names) -> tuple[Any, Any]:
        """The container and the key that `target` stands for."""
        if isinstance(target, ast.Name):
            return names, target.id
        if isinstance(target, ast.Attribute | ast.Subscript):
            owner, key = self.value(target.value, names), self.key(target, names)
            if isinstance(owner, list | Settings) and not isinstance(key, slice | Unreadable):
                return owner, key
        raise self.refusal(target)

    def bind(self, target: ast.expr, value: Any, names: Names) -> None:
        if not isinstance(target, ast.Attribute | ast.Subscript):
            super().bind(target, value, names)
            return
        owner, key = self._slot(target, names)
        if isinstance(owner, Settings):
            self._put(owner, key, value, self.line(target))
        else:
            owner[key] = value

    def call(self, node: ast.Call, names: Names) -> Any:
        methods = ("update", "pop", "copy", "append", "insert")
        if not (isinstance(node.func, ast.Attribute) and node.func.attr in methods):
            return super().call(node, names)
        owner, method = self.value(node.func.value, names), node.func.attr
        if isinstance(owner, Settings) and method == "update":
            return self._update(owner, self.keywords(node, names))
        values = [self.value(argument, names) for argument in node.args]
        if not isinstance(owner, list | Settings) or node.keywords or not hasattr(owner, method):
            raise self.refusal(node)
        self.spend(len(owner))
        if isinstance(owner, Settings) and method == "copy":
            copied = type(owner)(owner.start)
            self._update(copied, owner)
            return copied
        if isinstance(owner, Settings) and values and isinstance(values[0], tuple):
            raise self.refusal(node)
        return getattr(owner, method)(*values)

    def _put(self, owner: Settings, key: Any, value: Any, line: Line) -> None:
        inherited = isinstance(owner, _Inherited)
        owner.put(key, self.copy(value, _Inherited) if inherited else value, line)

    def _update(self, owner: Settings, other: Settings) -> None:
        for key, value in list(other.items()):
            self.spend(1)
            deep = isinstance(owner, _Inherited) and isinstance(owner.get(key), Settings)
            if deep and isinstance(value, Settings):
                self._update(owner[key], value)
            else:
                self._put(owner, key, value, other.line(key))


def _names_bases(statement: ast.stmt) -> bool:
    return _assigned(statement)[:1] == [_BASE]


def _assigned(statement: ast.stmt) -> list[str]:
    targets = statement.targets if isinstance(statement, ast.Assign) else []
    return [target.id for target in targets if isinstance(target, ast.Name)]


def _merged(own: Settings, base: Settings) -> Settings:
    """`base` with `own` put into it: dicts merge, unless they say `_delete_=True`."""
    for key, value in own.items():
        if isinstance(value, Settings):
            inherited = base.get(key, Settings(value.start))
            if value.pop(_DELETE, False):
                inherited = Settings(value.start)
            elif not isinstance(inherited, Settings):
                raise own.line(key).error(
                    f"{key} is a dict here, but not in the base.",
                    "Add _delete_=True to replace it.",
                )
            value = _merged(value, inherited)
        base.put(key, value, own.line(key))
    return base
