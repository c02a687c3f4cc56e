"""Follows the variables of a setup.py: which statements may have made the value that each has where it is used."""

import ast
from collections.abc import Iterator
from typing import NamedTuple

_MOST_STEPS = 20_000  # names can refer to each other so that following them all would never end
_ADDING_METHODS = ("append", "extend", "add")
CHANGING_METHODS = (*_ADDING_METHODS, "insert", "remove", "pop", "clear", "update", "setdefault", "discard")
_BRANCHES = (ast.If, ast.Try, ast.For, ast.While, ast.Match)


class Change(NamedTuple):
    """A statement that gives a variable a value, or adds to it."""

    value: ast.expr | None
    """None for any change that cannot be followed."""
    replaces: bool
    line: int
    branches: tuple[ast.stmt, ...]
    key: ast.expr | None = None
    """As in `extras["test"] = ...`."""


class Variables:
    def __init__(self, tree: ast.Module, setup_call: ast.Call | None) -> None:
        self._call = setup_call
        self._steps = 0
        self._changes: dict[str, list[Change]] = {}
        self._collect_changes(tree.body, branches=())

    @property
    def has_given_up(self) -> bool:
        return self._steps > _MOST_STEPS

    def _collect_changes(self, statements: list[ast.stmt], branches: tuple[ast.stmt, ...]) -> None:
        for statement in statements:
            leads_to_setup = any(node is self._call for node in ast.walk(statement))
            if isinstance(statement, ast.FunctionDef | ast.ClassDef) and not leads_to_setup:
                self._note_changes_from_afar(statement)
                continue
            self._note_change(statement, branches)
            inner_branches = branches
            if isinstance(statement, _BRANCHES) and not leads_to_setup:
                inner_branches = (*branches, statement)
            self._collect_changes(list(_list_inner_statements(statement)), inner_branches)

    def _note_changes_from_afar(self, function: ast.stmt) -> None:
        """A function may change a variable of the script, unless it has one of its own by that name."""
        names = [node for node in ast.walk(function) if isinstance(node, ast.Name)]
        own = {name.id for name in names if isinstance(name.ctx, ast.Store)}
        for node in ast.walk(function):
            changed = []
            if isinstance(node, ast.Global):
                changed = node.names
            elif isinstance(node, ast.Call) and name_callee(node) in CHANGING_METHODS:
                changed = [name for name in [_name_root(node.func)] if name not in own]
            for name in changed:
                self._changes.setdefault(name, []).append(Change(None, False, 0, ()))

    def _note_change(self, statement: ast.stmt, branches: tuple[ast.stmt, ...]) -> None:
        def note(target: ast.expr, value: ast.expr | None, replaces: bool) -> None:
            change = Change(value, replaces, statement.end_lineno or statement.lineno, branches)
            if isinstance(statement, ast.With | ast.For):
                change = change._replace(line=statement.lineno)
            if isinstance(target, ast.Tuple):
                for part in target.elts:
                    note(part, None, replaces)
                return
            if isinstance(target, ast.Subscript) and isinstance(target.value, ast.Name) and replaces:
                change = change._replace(replaces=False, key=target.slice)
            elif not isinstance(target, ast.Name):
                change = change._replace(value=None, replaces=False)
            self._changes.setdefault(_name_root(target), []).append(change)

        match statement:
            case ast.Assign(targets=targets, value=value):
                for target in targets:
                    note(target, value, replaces=True)
            case ast.AnnAssign(target=target, value=ast.expr() as value) | ast.For(target=target, iter=value):
                note(target, value, replaces=True)
            case ast.AugAssign(target=target, op=ast.Add(), value=value):
                note(target, value, replaces=False)
            case ast.AugAssign(target=target) | ast.Delete(targets=[target]):
                note(target, None, replaces=False)
            case ast.With(items=items):
                for item in items:
                    if item.optional_vars:
                        note(item.optional_vars, item.context_expr, replaces=True)
            case ast.Expr(value=ast.Call(func=ast.Attribute(value=target, attr=method), args=arguments)):
                if method in _ADDING_METHODS and len(arguments) == 1:
                    note(target, arguments[0], replaces=False)
                elif method in CHANGING_METHODS:
                    note(target, None, replaces=False)

    def list_changes(self, name: ast.Name) -> list[Change]:
        """Return the changes that may have made the value that the variable has where it is used."""
        self._steps += 1
        if self.has_given_up:
            return []
        changes: list[Change] = []
        for change in self._changes.get(name.id, []):
            if change.line >= name.lineno:
                continue
            if change.replaces and not change.branches:
                changes = [earlier for earlier in changes if earlier.line == 0]
            changes.append(change)
        return changes


def name_callee(call: ast.Call) -> str:
    if isinstance(call.func, ast.Attribute):
        return call.func.attr
    if isinstance(call.func, ast.Name):
        return call.func.id
    return ""


def _name_root(node: ast.expr) -> str:
    """Return the variable that `a.b` or `a["b"]` starts from."""
    while isinstance(node, ast.Attribute | ast.Subscript):
        node = node.value
    if isinstance(node, ast.Name):
        return node.id
    return ""


def _list_inner_statements(statement: ast.AST) -> Iterator[ast.stmt]:
    for child in ast.iter_child_nodes(statement):
        if isinstance(child, ast.stmt):
            yield child
        elif isinstance(child, ast.ExceptHandler | ast.match_case):
            yield from child.body
