"""The catalog's facts about CUDA packages, in the form that an image carries them."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any, NamedTuple


def canonical(name: str) -> str:
    """A distribution's name as pip compares it."""
    return re.sub(r"[-_.]+", "-", name).lower()


class Rule(NamedTuple):
    why: str
    instead: str
    refused: bool = True
    compiled: bool = False
    runtime: bool = False
    placeholder: str | None = None


class Rules:
    def __init__(self, facts: Mapping[str, Any]) -> None:
        """`facts` is cuda.toml, with the distribution names of torch's family under `family`."""
        self.facts = facts
        self.family = {name: member for member, names in facts["family"].items() for name in names}
        self.vendor_builds = _by_name(facts["vendor_builds"])
        self.cuda_only = _by_name(facts["cuda_only"])
        self.cuda_library = re.compile(facts["cuda_libraries"])
        self.rocm_library = re.compile(facts["rocm_libraries"])

    def is_guarded(self, name: str) -> bool:
        return name in self.family or name in self.vendor_builds


def _by_name(entries: Any) -> dict[str, Rule]:
    return {
        name + suffix: Rule(**{key: value for key, value in entry.items() if key in Rule._fields})
        for entry in entries
        for name in entry["names"]
        for suffix in ("", *entry.get("suffixes", ()))
    }
