"""File names of a wheel listing -> the builds in it."""

import re
from collections import defaultdict
from collections.abc import Iterable

from packaging.utils import InvalidWheelFilename, parse_wheel_filename
from packaging.version import Version

from .model import Build


def builds_in(filenames: Iterable[str]) -> tuple[Build, ...]:
    """Listings also hold archives and wheels with invalid names. pip ignores those, and so does this."""
    pythons: dict[tuple[str, Version], set[str]] = defaultdict(set)
    for filename in filenames:
        try:
            name, version, _, tags = parse_wheel_filename(filename)
        except InvalidWheelFilename:
            continue
        for tag in tags:
            if (abi := re.fullmatch(r"cp3(\d+)", tag.abi)) and re.search("linux.*x86_64", tag.platform):
                pythons[name, version].add(f"3.{abi[1]}")
    return tuple(Build(name, version, frozenset(found)) for (name, version), found in sorted(pythons.items()))
