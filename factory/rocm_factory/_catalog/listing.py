"""File names of a wheel listing -> the builds in it."""

import re
from collections import defaultdict
from collections.abc import Iterable
from functools import cache
from typing import NamedTuple

from packaging.version import InvalidVersion, Version

# name, version, [build,] Pythons, ABI, platforms
_WHEEL = re.compile(r"(\w[\w.]*)-([^-]+)(?:-\d[^-]*)?-([^-]+)-([^-]+)-([^-]+)\.whl")
_ARCHIVE = re.compile(r"(\w[\w.-]*?)-(\d[^-]*)\.tar\.gz")


class Build(NamedTuple):
    """One version of one distribution in a listing, with the Pythons that it has a wheel for."""

    name: str
    version: Version
    pythons: frozenset[str]
    expected: frozenset[str] = frozenset()
    """Those of the Pythons whose file has not been seen."""


@cache
def named(filename: str) -> tuple[str, Version] | None:
    """A wheel's or source archive's distribution and version. Listings also hold files that pip ignores."""
    if not (match := _WHEEL.fullmatch(filename) or _ARCHIVE.fullmatch(filename)):
        return None
    try:
        return re.sub(r"[-_.]+", "-", match[1]).lower(), _version(match[2])
    except InvalidVersion:
        return None


_version = cache(Version)


def serves(filename: str, python: str) -> bool:
    """Whether the file can be installed on x86-64 Linux with this CPython."""
    if not (match := _WHEEL.fullmatch(filename)):
        return bool(_ARCHIVE.fullmatch(filename))
    minor, tags = int(python.partition(".")[2]), match[3].split(".")
    if match[4] in ("abi3", "none"):
        fits = any((floor := re.fullmatch(r"(?:cp|py)3(\d*)", tag)) and int(floor[1] or 0) <= minor for tag in tags)
    else:
        fits = match[4] == f"cp3{minor}"
    return fits and bool(re.search(r"(^|\.)(any$|(many)?linux\w*x86_64)", match[5]))


def builds_in(filenames: Iterable[str]) -> tuple[Build, ...]:
    """Of wheels that are each for one Python, as those of torch's family are."""
    pythons: dict[tuple[str, Version], set[str]] = defaultdict(set)
    for filename in filenames:
        abi = re.search(r"-cp3(\d+)-[\w.]*(?<!musl)linux\w*x86_64[\w.]*\.whl$", filename)
        if abi and (key := named(filename)):
            pythons[key].add(f"3.{abi[1]}")
    return tuple(Build(name, version, frozenset(found)) for (name, version), found in sorted(pythons.items()))
