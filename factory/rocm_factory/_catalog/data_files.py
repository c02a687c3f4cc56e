"""Reads a TOML data file into typed values, and refuses whatever the types do not allow.

A file's shape is an ordinary annotation: a NamedTuple for a table with fixed keys, a Mapping for a table of names, a
tuple for a list, and Literal for a choice. fields.py has the annotations for special kinds of text.
"""

import tomllib
from collections.abc import Collection, Mapping
from functools import cache
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, NamedTuple, TypeVar, Union, get_args, get_origin, get_type_hints

from rocm_factory._catalog.fields import NameIn, NamesTemplate, ParsedBy, TableName
from rocm_factory._errors import FactoryError
from rocm_factory._shipped import find_shipped

DATA = Path(__file__).parent / "data"

_TOML_TYPES = {str: "text in quotes", bool: "true or false", int: "a whole number", list: "a list", dict: "a table"}

Record = TypeVar("Record")


class Key(NamedTuple):
    """Where a value is in a data file."""

    file: Path
    path: str = ""
    name: str = ""
    """The last name in the path."""

    def join(self, name: str) -> "Key":
        if not self.path:
            return Key(self.file, name, name)
        return Key(self.file, f"{self.path}.{name}", name)

    def join_index(self, index: int) -> "Key":
        return Key(self.file, f"{self.path}[{index}]", self.name)


class CatalogError(FactoryError):
    """One of rocm-factory's own data files is wrong."""

    def __init__(self, key: Key, problem: str, fix: str) -> None:
        subject = key.path or "the file"
        super().__init__(f"{key.file}: {subject} {problem}.", fix)


def require_choice(key: Key, value: str, choices: Collection[str]) -> None:
    if value not in choices:
        raise CatalogError(key, f"cannot be {value!r}", f"Use one of: {', '.join(choices)}.")


class DataFolder:
    """A folder of data files, which may refer to names in each other."""

    def __init__(self, path: Path = DATA) -> None:
        self.path = path
        self._documents: dict[str, dict[str, Any]] = {}

    def locate(self, file: str, path: str = "") -> Key:
        return Key(self.path / file, path)

    def parse(self, file: str) -> dict[str, Any]:
        """Return a file's content as it is written, without checking it."""
        if file not in self._documents:
            try:
                self._documents[file] = tomllib.loads((self.path / file).read_text(encoding="utf-8"))
            except tomllib.TOMLDecodeError as error:
                raise CatalogError(self.locate(file), f"is not valid TOML: {error}", "Fix that line.") from None
        return self._documents[file]

    def read(self, file: str, shape: type[Record]) -> Record:
        """Read a file whose keys are the fields of the NamedTuple `shape`."""
        record: Record = self._convert(self.parse(file), shape, self.locate(file))
        return record

    def read_tables(self, file: str, shape: type[Record]) -> dict[str, Record]:
        """Read a file that is a series of named tables, each with the fields of the NamedTuple `shape`."""
        top = self.locate(file)
        return {name: self._convert(table, shape, top.join(name)) for name, table in self.parse(file).items()}

    def _convert(self, value: Any, shape: Any, key: Key) -> Any:
        shape = _choose_shape(value, shape, key)
        if shape in (str, bool, int):
            return value
        origin = get_origin(shape)
        arguments = get_args(shape)
        if origin is Annotated:
            self._check_text(value, arguments[1], key)
        elif origin is Literal:
            require_choice(key, value, arguments)
        elif origin is tuple:
            return tuple(self._convert(item, arguments[0], key.join_index(index)) for index, item in enumerate(value))
        elif origin is Mapping:
            return self._convert_mapping(value, arguments[0], arguments[1], key)
        elif isinstance(value, dict):
            return self._convert_record(value, shape, key)
        return value

    def _convert_mapping(self, table: dict[str, Any], name_shape: Any, item_shape: Any, key: Key) -> dict[str, Any]:
        converted = {}
        for name, item in table.items():
            item_key = key.join(name)
            self._convert(name, name_shape, item_key)
            converted[name] = self._convert(item, item_shape, item_key)
        return converted

    def _convert_record(self, table: dict[str, Any], shape: Any, key: Key) -> Any:
        fields = _list_written_fields(shape)
        values = {}
        for name, item in table.items():
            if name not in fields:
                raise CatalogError(key.join(name), "is not a known key", f"Use one of: {', '.join(fields)}.")
            values[name] = self._convert(item, fields[name], key.join(name))
        for name in shape._fields:
            if name not in fields:
                values[name] = key.name
            elif name not in values and name not in shape._field_defaults:
                raise CatalogError(key.join(name), "is missing", "Add it. The comments in the file explain it.")
        return shape(**values)

    def _check_text(self, text: str, kind: ParsedBy | NameIn | NamesTemplate, key: Key) -> None:
        if isinstance(kind, NameIn):
            names = self.parse(kind.file)
            if kind.table:
                names = names.get(kind.table, {})
            require_choice(key, text, names)
        elif isinstance(kind, NamesTemplate):
            require_template(key, text, kind)
        else:
            try:
                kind.parse(text)
            except ValueError:
                raise CatalogError(key, f"cannot be {text!r}", f"Use {kind.wanted}.") from None


def require_template(key: Key, name: str, kind: NamesTemplate) -> None:
    templates = find_shipped("templates")
    path = f"{kind.prefix}{name}{kind.suffix}"
    if (templates / path).is_file():
        return
    choices = []
    for neighbour in sorted((templates / path).parent.glob("*.j2")):
        relative = neighbour.relative_to(templates).as_posix()
        choices.append(relative.removeprefix(kind.prefix).removesuffix(kind.suffix))
    fix = "Write that template."
    if choices:
        fix = f"Write that template, or use one of: {', '.join(choices)}."
    raise CatalogError(key, f"needs templates/{path}, which does not exist", fix)


@cache
def _list_written_fields(shape: Any) -> dict[str, Any]:
    """Return the shape of each field of a NamedTuple that its table may have."""
    hints = get_type_hints(shape, include_extras=True)
    return {name: hint for name, hint in hints.items() if hint != TableName}


def _choose_shape(value: object, shape: Any, key: Key) -> Any:
    """Return the member of a union, or else `shape` itself, that takes this type of value."""
    choices = _index_by_toml_type(shape)
    if type(value) not in choices:
        wanted = " or ".join(_TOML_TYPES[toml_type] for toml_type in choices)
        raise CatalogError(key, f"cannot be {value!r}", f"Use {wanted}.")
    return choices[type(value)]


@cache
def _index_by_toml_type(shape: Any) -> dict[type, Any]:
    members = (shape,)
    if get_origin(shape) in (Union, UnionType):
        members = get_args(shape)
    return {_find_toml_type(member): member for member in members if member is not NoneType}


def _find_toml_type(shape: Any) -> type:
    origin = get_origin(shape)
    if origin in (Annotated, Literal):
        return str
    if origin is tuple:
        return list
    if shape is str:
        return str
    if shape is bool:
        return bool
    if shape is int:
        return int
    return dict
