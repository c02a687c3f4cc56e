"""What a project's files ask for."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from packaging.markers import Marker, UndefinedComparison, UndefinedEnvironmentName
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet

ReadFile = Callable[[str], bytes]
"""The content of a file; raises ValueError with the next step if there is none."""


class Place(NamedTuple):
    file: str
    line: int

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"


@dataclass(frozen=True)
class Entry:
    requirement: Requirement
    """With its name as pip compares it, and no marker."""
    place: Place
    role: Literal["dependency", "build", "constraint"] = "dependency"
    section: str = ""
    """The extra or group that asks for it, if it is not always installed."""
    index: str = ""
    """The one source that it is bound to."""
    hashes: tuple[str, ...] = ()
    is_locked: bool = False
    askers: tuple[str, ...] = ()

    @property
    def name(self) -> str:
        return self.requirement.name


@dataclass(frozen=True)
class Index:
    kind: Literal["index-url", "extra-index-url", "find-links", "first-index-url"]
    """The last is uv's: PyPI stays, but gets only the names that this index lacks."""
    url: str
    place: Place
    section: str = ""
    package: str | None = None


@dataclass
class Declared:
    python: str
    entries: list[Entry] = field(default_factory=list)
    indexes: list[Index] = field(default_factory=list)
    local: list[tuple[Place, str]] = field(default_factory=list)
    """Folders and files of the project, and other things that an image cannot fetch."""
    unnamed: list[tuple[Place, str]] = field(default_factory=list)
    """Web addresses that name no package."""
    options: list[str] = field(default_factory=list)
    """Those of pip's that bear on the choice of files."""
    requires_python: SpecifierSet = field(default_factory=SpecifierSet)

    def holds(self, marker: Marker | None, extra: str = "") -> bool:
        return holds_in_image(marker, self.python, extra)


def holds_in_image(marker: Marker | None, python: str, extra: str = "") -> bool:
    """Images get the newest patch release of their Python. A marker that cannot be judged counts as true."""
    environment = {
        **{"implementation_name": "cpython", "platform_python_implementation": "CPython", "os_name": "posix"},
        **{"sys_platform": "linux", "platform_system": "Linux", "platform_machine": "x86_64", "extra": extra},
        **{"python_version": python, "python_full_version": f"{python}.99", "implementation_version": f"{python}.99"},
        **{"platform_release": "6.8.0", "platform_version": ""},
    }
    try:
        return not marker or marker.evaluate(environment)
    except (UndefinedComparison, UndefinedEnvironmentName, KeyError):
        return True
