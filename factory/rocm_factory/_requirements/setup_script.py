"""Finds the arguments of `setup()` in a setup.py, from its syntax alone. The script is never run."""

import ast
import posixpath
import warnings
from dataclasses import dataclass, field

from rocm_factory._errors import InputError
from rocm_factory._requirements.model import Mention, Place, ReadFile
from rocm_factory._requirements.setup_variables import CHANGING_METHODS, Variables, name_callee
from rocm_factory._requirements.text import read_project_text

_LIST_ENDINGS = (".txt", ".in", ".pip")
_COPYING_FUNCTIONS = ("list", "tuple", "set", "sorted")


@dataclass
class Listed:
    """What an expression is known to list."""

    requirements: list[Mention] = field(default_factory=list)
    files: list[Mention] = field(default_factory=list)
    is_whole: bool = True
    """False if running the script may give something else."""

    def add(self, other: "Listed") -> None:
        self.requirements += other.requirements
        self.files += other.files
        self.is_whole = self.is_whole and other.is_whole


class SetupScript:
    def __init__(self, path: str, read_file: ReadFile) -> None:
        self.path = path
        self._tree = _parse(path, read_project_text(path, read_file))
        calls = [node for node in ast.walk(self._tree) if isinstance(node, ast.Call) and name_callee(node) == "setup"]
        self._call: ast.Call | None = None
        self.place = Place(path, 1)
        if len(calls) == 1:
            self._call = calls[0]
            self.place = Place(path, calls[0].lineno)
        self._functions = {node.name: node for node in self._tree.body if isinstance(node, ast.FunctionDef)}
        self._variables = Variables(self._tree, self._call)
        self.arguments: dict[str, ast.expr] = {}
        self.has_all_arguments = self._call is not None and self._add_keywords(self.arguments, self._call.keywords)

    def _add_keywords(self, mapping: dict[str, ast.expr], keywords: list[ast.keyword]) -> bool:
        """Return whether all of them are known."""
        is_whole = True
        for keyword in keywords:
            if keyword.arg:
                mapping[keyword.arg] = keyword.value
            elif not self.add_mapping(mapping, keyword.value):
                is_whole = False
        return is_whole

    def add_mapping(self, mapping: dict[str, ast.expr], node: ast.expr) -> bool:
        """Add the items of a dictionary to `mapping`. Return whether all of them are known."""
        if isinstance(node, ast.Call) and name_callee(node) == "dict":
            return self._add_keywords(mapping, node.keywords) and not node.args
        results = []
        if isinstance(node, ast.Dict):
            results = [self._add_item(mapping, key, value) for key, value in zip(node.keys, node.values, strict=True)]
            return all(results)
        if isinstance(node, ast.Name):
            for change in self._variables.list_changes(node):
                if change.branches or change.value is None:
                    results.append(False)
                else:
                    results.append(self._add_item(mapping, change.key, change.value))
        return bool(results) and all(results)

    def _add_item(self, mapping: dict[str, ast.expr], key: ast.expr | None, value: ast.expr) -> bool:
        if key is None:
            return self.add_mapping(mapping, value)
        text = self.find_text(key)
        if text is None:
            return False
        mapping[text] = value
        return True

    def find_text(self, node: ast.expr) -> str | None:
        if isinstance(node, ast.Constant) and isinstance(node.value, str):
            return node.value
        if isinstance(node, ast.Name):
            changes = self._variables.list_changes(node)
            if len(changes) == 1 and changes[0].value and not changes[0].branches:
                return self.find_text(changes[0].value)
        return None

    def find_list(self, node: ast.expr) -> Listed:
        match node:
            case ast.Constant(value=str() as text):
                return self._split_text(node, text)
            case ast.Constant(value=None):
                return Listed()
            case ast.List(elts=parts) | ast.Tuple(elts=parts) | ast.Set(elts=parts):
                return self._join_lists(parts)
            case ast.BinOp(left=left, op=ast.Add(), right=right) if self._are_lists(left, right):
                return self._join_lists([left, right])
            case ast.Starred(value=inner):
                return self.find_list(inner)
            case ast.Call(func=ast.Name(id=function), args=[inner]) if function in _COPYING_FUNCTIONS:
                return self.find_list(inner)
            case ast.Name():
                return self._find_variable(node)
            case ast.Subscript(value=container, slice=key) if self.find_text(key) is not None:
                mapping: dict[str, ast.expr] = {}
                name = self.find_text(key)
                if self.add_mapping(mapping, container) and name in mapping:
                    return self.find_list(mapping[name])
            case ast.Call() | ast.ListComp() | ast.GeneratorExp():
                return self._find_file_read_by(node)
        return Listed(is_whole=False)

    def _are_lists(self, left: ast.expr, right: ast.expr) -> bool:
        """Two texts that are added make one requirement, and not two."""
        return self.find_text(left) is None and self.find_text(right) is None

    def _split_text(self, node: ast.expr, text: str) -> Listed:
        listed = Listed()
        for offset, line in enumerate(text.split("\n")):
            requirement = f" {line}".partition(" #")[0].strip()
            number = min(node.lineno + offset, node.end_lineno or node.lineno)
            if requirement:
                listed.requirements.append(Mention(Place(self.path, number), requirement))
        return listed

    def _join_lists(self, parts: list[ast.expr]) -> Listed:
        listed = Listed()
        for part in parts:
            listed.add(self.find_list(part))
        return listed

    def _find_variable(self, name: ast.Name) -> Listed:
        changes = self._variables.list_changes(name)
        listed = Listed(is_whole=bool(changes))
        for change in changes:
            if change.value is None or change.key:
                return Listed(is_whole=False)  # it may have lost what it had
            part = self.find_list(change.value)
            if all(self._only_serves_reading(branch, part) for branch in change.branches):
                listed.add(part)
            elif change.replaces:
                return Listed(is_whole=False)
            else:
                listed.is_whole = False
        return listed

    def _only_serves_reading(self, branch: ast.stmt, part: Listed) -> bool:
        """A loop over a file's lines, or a test of the file or of a line, does not make the list a matter of choice."""
        if part.requirements or not part.is_whole:
            return False
        if isinstance(branch, ast.If) and part.files:
            tested = self._find_file_read_by(branch.test)
            return [file.text for file in tested.files] == [file.text for file in part.files]
        return True

    # Scripts read a requirements file in countless ways, but all of them name the file.

    def _find_file_read_by(self, node: ast.expr) -> Listed:
        """Take an expression for a file's lines if it leads to the name of one such file, and to no other package."""
        nodes = self._list_reached(node)
        paths = {}
        for reached in nodes:
            if _adds_own_text(reached):
                return Listed(is_whole=False)
            path = self._format_path(reached)
            if path.endswith(_LIST_ENDINGS) and posixpath.splitext(posixpath.basename(path))[1]:
                paths[path] = Place(self.path, getattr(reached, "lineno", node.lineno))
        # The pieces of a joined path are reached too.
        whole_paths = [path for path in paths if not any(other.endswith(f"/{path}") for other in paths)]
        if len(whole_paths) != 1 or self._variables.has_given_up:
            return Listed(is_whole=False)
        path = posixpath.normpath(posixpath.join(posixpath.dirname(self.path), whole_paths[0]))
        return Listed(files=[Mention(paths[whole_paths[0]], path)])

    def _list_reached(self, start: ast.expr) -> list[ast.AST]:
        """Return the parts of an expression, and of the variables and functions that it uses."""
        reached: dict[ast.AST, None] = {}
        pending: list[ast.AST] = [start]
        while pending:
            node = pending.pop()
            if node in reached:
                continue
            reached[node] = None
            if isinstance(node, ast.Call) and node.args and name_callee(node) in self._functions:
                # An argument takes the place of the function's default.
                pending += [*node.args, *node.keywords, *self._functions[name_callee(node)].body]
                continue
            pending += ast.iter_child_nodes(node)
            if isinstance(node, ast.Name) and node.id in self._functions:
                pending.append(self._functions[node.id])
            elif isinstance(node, ast.Name):
                pending += [change.value for change in self._variables.list_changes(node) if change.value]
        return list(reached)

    def _format_path(self, node: ast.AST) -> str:
        """Join the plain texts of `here / "a" / "b"` or `os.path.join(here, "a", "b")`."""
        parts: list[ast.expr] = []
        if isinstance(node, ast.Constant) and isinstance(node.value, str) and not any(map(str.isspace, node.value)):
            return node.value
        if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Div):
            parts = [node.left, node.right]
        elif isinstance(node, ast.Call) and name_callee(node) in ("join", "joinpath", "Path"):
            parts = node.args
        texts = [self._format_path(part) for part in parts]
        return "/".join(text for text in texts if text)


def _parse(path: str, text: str) -> ast.Module:
    try:
        with warnings.catch_warnings(action="ignore"):  # about the script's own escape sequences
            return ast.parse(text)
    except SyntaxError as error:
        raise InputError(f"{path}:{error.lineno or 1}: not valid Python: {error.msg}.", "Fix that line.") from None
    except (ValueError, RecursionError, MemoryError):
        raise InputError(f"{path} is nested too deeply to be read.", "Simplify it.") from None


def _adds_own_text(node: ast.AST) -> bool:
    """Whether code that reads a file also lists a package by itself, as `lines.append("triton")` does."""
    values: list[ast.expr] = []
    if isinstance(node, ast.List):
        values = node.elts
    elif isinstance(node, ast.Call) and name_callee(node) in CHANGING_METHODS:
        values = node.args
    for value in values:
        if isinstance(value, ast.JoinedStr):
            return True
        if isinstance(value, ast.Constant) and isinstance(value.value, str) and value.value[:1].isalpha():
            return True
    return False
