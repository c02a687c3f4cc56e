"""Reads the nodes of a YAML tree as mappings, lists and values, and collects every problem on the way."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import TypeVar

from rocm_factory._errors import InputError, quote_value, suggest_name
from rocm_factory._matrix.model import Problem
from rocm_factory._matrix.values import parse_flag
from rocm_factory._yaml_tree import Empty, Items, Node, Pair, Pairs, Text, UnreadableError

MAX_PROBLEMS = 200
T = TypeVar("T")


class Walker:
    """Its methods report a bad node and return an empty result, so that one run finds all the problems of a file.

    Their `label` is how a message refers to the node.
    """

    def __init__(self) -> None:
        self.problems: list[Problem] = []

    def report(self, node: Node, problem: str, fix: str) -> None:
        self.problems.append(Problem(node.line, f"{problem} {fix}"))
        if len(self.problems) == MAX_PROBLEMS:
            raise UnreadableError(node.line, f"stopped after {MAX_PROBLEMS} problems.", "Fix these first.")

    def read_pairs(self, node: Node | None, label: str, normalise: Callable[[str], str] = str) -> dict[str, Pair]:
        """Read a mapping with any keys, and apply its `<<` merges. Two keys are the same if they normalise alike."""
        if node is None or isinstance(node, Empty):
            return {}
        if not isinstance(node, Pairs):
            self.report(node, f"{label} must be a mapping, not {_describe(node)}.", "Write it as `key: value` pairs.")
            return {}

        own: dict[str, Pair] = {}
        merged: dict[str, Pair] = {}
        for pair in node.pairs:
            key = pair.key
            if not isinstance(key, Text):
                self.report(key, f"a key in {label} must be a name, not {_describe(key)}.", "Write `name: value`.")
                continue
            if key.text == "<<":
                for source in list_items(pair.value):
                    merged = self.read_pairs(source, "a `<<` merge", normalise) | merged
                continue
            name = normalise(key.text.strip())
            if name in own:
                problem = f"duplicate key {quote_value(name)}, first on line {own[name].key.line}."
                self.report(key, problem, "Keep one of them.")
            else:
                own[name] = pair
        return merged | own

    def read_fields(
        self,
        node: Node | None,
        label: str,
        known: Collection[str],
        user_prefix: str = "",
        misplaced: Mapping[str, str] | None = None,
    ) -> "Fields":
        """Read a mapping with fixed keys. Keys that start with `user_prefix` are the user's own, and are left out.

        `misplaced` has the advice for each key that belongs at another level.
        """
        nodes = {}
        for spelling, pair in self.read_pairs(node, label, str.lower).items():
            name = spelling.replace("-", "_")
            is_users_own = bool(user_prefix) and spelling.startswith(user_prefix)
            if name in nodes:
                self.report(pair.key, f"duplicate key {quote_value(spelling)}.", "Keep one of them.")
            elif name in known:
                nodes[name] = pair.value
            elif not is_users_own:
                problem = f"unknown key {quote_value(spelling)} in {label}."
                advice = (misplaced or {}).get(name) or suggest_name(spelling, known)
                self.report(pair.key, problem, advice)
        return Fields(self, nodes)

    def read_value(self, node: Node | None, label: str, parse: Callable[[str], T], strip: bool = True) -> T | None:
        """Read a single value. `parse` raises InputError if the text is bad."""
        if node is None:
            return None
        if not isinstance(node, Text):
            self.report(node, f"{label} must be a single value, not {_describe(node)}.", "Give one, or remove it.")
            return None
        text = node.text
        if strip:
            text = text.strip()
        try:
            return parse(text)
        except InputError as error:
            self.report(node, f"{label}: {error.problem}", error.fix)
            return None


@dataclass(frozen=True)
class Fields:
    """The values of a mapping with fixed keys. A key that is absent reads as None, or as an empty list."""

    walker: Walker
    nodes: dict[str, Node]

    def get(self, key: str) -> Node | None:
        return self.nodes.get(key)

    def read_value(self, key: str, parse: Callable[[str], T]) -> T | None:
        return self.walker.read_value(self.get(key), key, parse)

    def read_flag(self, key: str, default: bool) -> bool:
        flag = self.read_value(key, parse_flag)
        if flag is None:
            return default
        return flag

    def read_list(self, key: str, parse: Callable[[str], T]) -> tuple[T, ...]:
        values = []
        for item in list_items(self.get(key)):
            value = self.walker.read_value(item, key, parse)
            if value is not None:
                values.append(value)
        return tuple(values)

    def read_distinct(self, key: str, parse: Callable[[str], T]) -> tuple[T, ...]:
        """Read a list, and keep the first of any values that are equal."""
        return tuple(dict.fromkeys(self.read_list(key, parse)))


def list_items(node: Node | None) -> list[Node]:
    """Wherever a list is expected, a single value stands for a list of one."""
    if node is None or isinstance(node, Empty):
        return []
    if isinstance(node, Items):
        return node.items
    return [node]


def _describe(node: Node) -> str:
    if isinstance(node, Text):
        return quote_value(node.text)
    if isinstance(node, Pairs):
        return "a mapping"
    if isinstance(node, Items):
        return "a list"
    return "nothing"
