"""Takes the omitted packages out of the two places where pip learns what is required.

pip has no setting for that, and these are its internals. If a new pip moves them, it installs the package again, and
the build's final check says so.
"""

from __future__ import annotations

import re
import sys
from collections.abc import Collection, Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from types import ModuleType
from typing import Any


def patch_when_loaded(name: str, path: Sequence[str] | None, omit_file: str, *, is_resolver: bool) -> ModuleSpec | None:
    spec = PathFinder.find_spec(name, path)
    if spec is None or not isinstance(spec.loader, SourceFileLoader):
        return None
    omitted = Path(omit_file).read_text().split()

    class PatchingLoader(SourceFileLoader):
        def exec_module(self, module: ModuleType) -> None:
            super().exec_module(module)
            if is_resolver:
                _skip_requests(module.Resolver, omitted, omit_file)
            else:
                _hide_dependencies(module.Distribution, omitted)

    spec.loader = PatchingLoader(name, spec.loader.path)
    return spec


def _hide_dependencies(distribution_class: Any, omitted: Collection[str]) -> None:
    """This covers packages that are installed and those that are about to be, and so `pip check` too."""
    list_all = distribution_class.iter_dependencies

    def list_others(*arguments: Any, **options: Any) -> list[Any]:
        return [needed for needed in list_all(*arguments, **options) if _normalize(needed.name) not in omitted]

    distribution_class.iter_dependencies = list_others


def _skip_requests(resolver_class: Any, omitted: Collection[str], omit_file: str) -> None:
    """This covers the command line and requirements files."""
    resolve_all = resolver_class.resolve

    def resolve_others(resolver: Any, requests: list[Any], *arguments: Any, **options: Any) -> Any:
        kept = []
        for request in requests:
            if _normalize(request.name or "") not in omitted:
                kept.append(request)
            elif not request.constraint:
                print(
                    f"rocm-factory warning: {request.name} is not installed, because the row omits it. "
                    f"To have it, take it out of the matrix's `omit`, or out of {omit_file} in this container.",
                    file=sys.stderr,
                )
        return resolve_all(resolver, kept, *arguments, **options)

    resolver_class.resolve = resolve_others


def _normalize(name: str) -> str:
    """This module is copied out of its package, so it cannot import the shared function."""
    return re.sub(r"[-_.]+", "-", name).lower()
