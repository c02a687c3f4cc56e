"""The verdict on one cell, and the nearest cells that work."""

from bisect import bisect_left
from functools import cache

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from .._catalog.model import Catalog
from .._matrix.model import Cell, Needs
from .extensions import extension_gpus, plan_extension
from .gpus import judge_gpu, official_gpus, seen_in_a_wheel
from .model import PlannedExtension, PlannedPackage, Refusal, Remarks, Resolved, WheelSet, unknown
from .packages import plan_package
from .wheels import choose_wheels, matches, usable_builds


def resolve(catalog: Catalog, cell: Cell, needs: Needs) -> Resolved | Refusal:
    """Every reason against the cell is given, not only the first."""
    source = needs.source or catalog.default_source(cell.rocm)
    wheels = _wheels(catalog, cell, source)
    torch = wheels.torch.version.base_version if isinstance(wheels, WheelSet) else None
    gpus = tuple(gpu for gpu in catalog.gpus if gpu in needs.gpus) or official_gpus(catalog, cell.rocm)

    parts: list[WheelSet | Remarks | PlannedExtension | PlannedPackage | Refusal] = [wheels]
    if source == "radeon":
        parts += [judge_gpu(catalog, cell.rocm, torch, catalog.gpus[gpu]) for gpu in needs.gpus]
    for request in needs.extensions if gpus else ():
        targets = extension_gpus(catalog, request, gpus, listed=bool(needs.gpus))
        if isinstance(targets, Refusal):
            parts.append(targets)
        elif torch:
            parts.append(plan_extension(catalog.extensions[request.name], request, cell.rocm, torch, targets, gpus))
    parts += [plan_package(catalog, each, cell, torch, gpus, bool(needs.gpus)) for each in needs.packages if gpus]

    refusals = [part for part in parts if isinstance(part, Refusal)]
    if refusals or isinstance(wheels, Refusal):
        certain = any(refusal.verdict == "impossible" for refusal in refusals)
        reasons = tuple(reason for refusal in refusals for reason in refusal.reasons)
        return Refusal("impossible" if certain else "unknown", reasons)
    release = catalog.releases[cell.rocm]
    remarks = Remarks(doubts=(f"ROCm {release.version}: {release.doubt}.",) if release.doubt else ())
    for part in parts:
        if not isinstance(part, Refusal):
            remarks += part if isinstance(part, Remarks) else part.remarks
    extensions = tuple(part for part in parts if isinstance(part, PlannedExtension))
    packages = tuple(part for part in parts if isinstance(part, PlannedPackage))
    numpy = _numpy(catalog, cell.rocm, cell.python)
    return Resolved(release, cell.python, source, wheels, numpy, gpus, bool(needs.gpus), extensions, packages, remarks)


def _wheels(catalog: Catalog, cell: Cell, source: str) -> WheelSet | Refusal:
    if source != "radeon":
        return unknown(f"torch for ROCm {cell.rocm} from the {source} source is not in the catalog; only radeon is.")
    if cell.rocm not in catalog.releases:
        return unknown(f"ROCm {cell.rocm} is not among the catalog's radeon releases.")
    return choose_wheels(catalog, catalog.releases[cell.rocm], cell.python, cell.torch)


@cache
def _numpy(catalog: Catalog, rocm: Version, python: str) -> str:
    for rule in catalog.numpy:
        if rocm in SpecifierSet(rule.rocm) and python in SpecifierSet(rule.python):
            return rule.requirement
    return "numpy"


def nearest(catalog: Catalog, cell: Cell, needs: Needs, most: int = 3) -> tuple[Cell, ...]:
    """The closest working cell for each way of changing this one, fewest changes first."""
    ranks = _ranks(catalog)
    asked = _position(ranks, cell)
    best: dict[tuple[bool, ...], tuple[tuple[int, ...], Cell]] = {}
    for other, position in _working_cells(catalog, needs):
        changed = (other.rocm != cell.rocm, other.python != cell.python, not matches(cell.torch, other.torch))
        steps = sum(max(1, abs(a - b)) for a, b, moved in zip(asked, position, changed, strict=True) if moved)
        # On a tie, changing Python is the least trouble and changing ROCm the most; then the newer cell wins.
        score = (sum(changed), steps, changed[0], changed[2], *(-index for index in position))
        if changed not in best or score < best[changed][0]:
            best[changed] = score, other
    return tuple(other for _, other in sorted(best.values(), key=lambda pair: pair[0])[:most])


@cache
def published_cells(catalog: Catalog) -> tuple[Cell, ...]:
    cells = {
        Cell(release.version, python, Version(build.version.base_version)): None
        for release in catalog.releases.values()
        for build in usable_builds(release, catalog.names["torch"])
        for python in sorted(build.pythons)
    }
    return tuple(cells)


@cache
def _working_cells(catalog: Catalog, needs: Needs) -> tuple[tuple[Cell, tuple[int, ...]], ...]:
    """A GPU that no wheel is known to hold has no cell to recommend, though a user may try one."""
    if not all(seen_in_a_wheel(catalog, gpu) for gpu in needs.gpus):
        return ()
    results = (resolve(catalog, cell, needs) for cell in published_cells(catalog))
    return tuple((each.cell, _position(_ranks(catalog), each.cell)) for each in results if isinstance(each, Resolved))


@cache
def _ranks(catalog: Catalog) -> tuple[list[Version], ...]:
    axes = zip(*map(_versions, published_cells(catalog)), strict=True)
    return tuple(sorted(set(axis)) for axis in axes)


def _versions(cell: Cell) -> tuple[Version, Version, Version]:
    return cell.rocm, Version(cell.python), Version(cell.torch.base_version)


def _position(ranks: tuple[list[Version], ...], cell: Cell) -> tuple[int, ...]:
    return tuple(bisect_left(axis, version) for axis, version in zip(ranks, _versions(cell), strict=True))
