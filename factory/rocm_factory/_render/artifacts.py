"""The name under which a compiled part is kept, which changes with everything that affects it."""

import hashlib
import json
from collections.abc import Collection, Iterable
from functools import cache
from pathlib import Path

from .._catalog.model import Catalog
from .._plan.artifacts import Artifact, artifacts
from .._plan.model import PlannedExtension, Row
from .._shipped import shipped
from .places import base_images

_SHARED_RECIPES = (
    "macros.j2",
    *(f"stages/{name}.j2" for name in ("start", "loader", "toolchain", "wheels")),
    "bin/ck-operators",
    "bin/fetch-source",
)
_WHERE_TO_BUILD = ("from_source", "per_python")


def artifact_id(catalog: Catalog, row: Row, artifact: Artifact) -> str:
    """Mirrors are left out: they serve the same files. So are the checks, which do not change what is built."""
    resolved, part, before = row.resolved, artifact.part, row.additions.before
    if isinstance(part, PlannedExtension):
        options = {
            key: sorted(value) if isinstance(value, tuple | list) else value
            for key, value in part.options.items()
            if key not in _WHERE_TO_BUILD
        }
        own: list[object] = [part.version, part.repo, part.commit or part.ref, part.folders, options]
        recipe = f"extensions/{part.facts.name}.j2"
    else:
        own = [part.requirement, row.locked and row.locked.groups.get(part.facts.name)]
        recipe = f"packages/{part.template}.j2"
    inputs = [
        *(_recipe(name) for name in (recipe, *_SHARED_RECIPES)),
        base_images(catalog, row)["base"],
        before and before.text,
        str(resolved.release.version),
        sorted(resolved.locked.groups.get("compiler", ())) if resolved.locked else [],
        artifact.python and [artifact.python, resolved.source, str(resolved.wheels.torch)],
        sorted(part.gpus),
        own,
    ]
    return f"{artifact.name}-{hashlib.sha256(json.dumps(inputs, sort_keys=True).encode()).hexdigest()[:16]}"


def distinct_artifacts(
    catalog: Catalog, rows: Iterable[Row], flavors: Collection[str]
) -> dict[str, tuple[Artifact, list[Row]]]:
    """By id, each with the rows that need it."""
    found: dict[str, tuple[Artifact, list[Row]]] = {}
    for row in rows:
        for each in artifacts(catalog, row, flavors):
            found.setdefault(artifact_id(catalog, row, each), (each, []))[1].append(row)
    return found


def artifact_tag(catalog: Catalog, row: Row, artifact: Artifact, folder: Path) -> str:
    """The id, and what the user's own first steps copy in."""
    from .inputs import context_digest

    name, before = artifact_id(catalog, row, artifact), row.additions.before
    return f"{name}-{context_digest(before.sources, folder)[:8]}" if before and before.sources else name


@cache
def _recipe(name: str) -> str:
    lines = shipped(f"templates/{name}").read_text(encoding="utf-8").splitlines()
    return hashlib.sha256("\n".join(line for line in lines if not line.startswith("#")).encode()).hexdigest()
