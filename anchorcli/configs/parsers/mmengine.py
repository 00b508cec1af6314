"""MMEngine's Python configs, followed statement by statement with `_base_`, and never run."""

import ast
from collections.abc import Iterator
from typing import Any

from anchorcli.base.errors import InputError
from anchorcli.configs.parsers.python_expressions import Evaluator, LimitError, Names, parse
from anchorcli.configs.parsers.settings import WORD, WORDS, Settings, Unreadable
from anchorcli.configs.reading import Reading
from anchorcli.detector.source import Line

_BASE, _DELETE = "_base_", "_delete_"
# Built-in functions that change none of their arguments.
_HARMLESS = ("print", "len", "str", "repr", "sorted", "set", "range", "min", "max", "sum", "dict")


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
                self._follow(statement, names)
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
            if "::_base_/schedules/" in name or name.endswith("::_base_/default_runtime.py"):
                continue  # These set only how long it trains, and what it logs.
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

    def value(self, node: ast.expr, names: Names) -> Any:
        """A value that cannot be worked out is an error only once the detector needs it."""
        try:
            with self.guard(node):
                return super().value(node, names)
        except LimitError:
            raise
        except InputError as error:
            self._forget(node, names, error)
            return Unreadable(error)

    def _follow(self, node: ast.stmt, names: Names) -> None:
        if isinstance(node, ast.With | ast.ImportFrom) and any(
            isinstance(part, ast.alias) and part.name == "*" for part in ast.walk(node)
        ):
            raise self.refusal(node, "an import of * could set anything")
        try:
            with self.guard(node):
                self._statement(node, names)
        except LimitError:
            raise
        except InputError as error:
            self._forget(node, names, error)

    def _forget(self, code: ast.AST, names: Names, error: InputError) -> None:
        """Make whatever `code`, which is not followed, could have changed unreadable."""
        unknown, reached, rebound = Unreadable(error), [], []
        for node in ast.walk(code):
            self.spend(1)
            match node:
                case (
                    ast.Name(name, ast.Store() | ast.Del())
                    | ast.FunctionDef(name)
                    | ast.ClassDef(name)
                ):
                    rebound.append(name)
                case ast.alias(name, alias):
                    rebound.append((alias or name).partition(".")[0])
                case ast.Attribute(owner, _, ast.Store() | ast.Del()) | ast.Subscript(
                    owner, _, ast.Store() | ast.Del()
                ):
                    reached.append(owner)
                case ast.AugAssign(owner) | ast.For(iter=owner) | ast.Assign(value=owner):
                    reached.append(owner)
                case ast.Call(function, arguments, words) if (
                    getattr(function, "id", "") not in _HARMLESS
                ):
                    reached += [
                        function.value if isinstance(function, ast.Attribute) else function,
                        *arguments,
                        *(w.value for w in words),
                    ]
        for node in reached:
            self._spoil(self._container(node, names), unknown)
        # The names that an expression binds, as in a comprehension, are its own.
        if isinstance(code, ast.stmt):
            names.update(dict.fromkeys(rebound, unknown))

    def _container(self, node: ast.expr, names: Names) -> Any:
        """What `node` refers to. Where a key is not a constant, it is the whole container."""
        match node:
            case ast.Name(name):
                return names.get(name)
            case ast.Attribute(inner, key) | ast.Subscript(inner, ast.Constant(key)):
                owner = self._container(inner, names)
                return owner.get(key, owner) if isinstance(owner, Settings) else owner
            case ast.Subscript(inner) | ast.Starred(inner):
                return self._container(inner, names)
        self.spend(1)
        return tuple(
            self._container(n, names) for n in ast.iter_child_nodes(node) if isinstance(n, ast.expr)
        )

    def _spoil(self, value: Any, unknown: Unreadable) -> None:
        """Replace everything in a list or dict, in place, since other names may share it."""
        waiting = [value]
        while waiting:
            self.spend(1)
            value = waiting.pop()
            if isinstance(value, list | tuple | Settings):
                waiting += value.values() if isinstance(value, Settings) else value
            if isinstance(value, list):
                value[:] = [unknown]
            elif isinstance(value, Settings):
                value.update(dict.fromkeys([*value, "type"], unknown))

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
            case ast.Expr(value):
                self.value(value, names)
            case _:
                for statement in self._body(node, names):
                    self._statement(statement, names)

    def _body(self, node: ast.stmt, names: Names) -> Iterator[ast.stmt]:
        """The statements that an `if` or a `for` runs, in order."""
        match node:
            case ast.If(test, body, otherwise):
                yield from body if self._truth(test, names) else otherwise
            case ast.For(target, items, body, []):
                for item in self.value(items, names):
                    self.bind(target, item, names)
                    yield from body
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
        if ast.unparse(node.func) in ("deepcopy", "copy.deepcopy") and len(node.args) == 1:
            return self.copy(self.value(node.args[0], names))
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
            elif isinstance(inherited, Unreadable):
                continue
            elif not isinstance(inherited, Settings):
                raise own.line(key).error(
                    f"{key} is a dict here, but not in the base.",
                    "Add _delete_=True to replace it.",
                )
            value = _merged(value, inherited)
        base.put(key, value, own.line(key))
    return base
