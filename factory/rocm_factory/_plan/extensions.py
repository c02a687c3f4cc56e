"""Picks an extension's version and GPUs. What differs between extensions is in the catalog."""

from collections.abc import Sequence

from packaging.version import Version

from .._catalog.model import Catalog, Extension, ExtensionVersion
from .._matrix.model import ExtensionRequest
from .gpus import described
from .model import PlannedExtension, Refusal, Remarks, covers, impossible, unknown


def extension_gpus(
    catalog: Catalog, request: ExtensionRequest, row_gpus: Sequence[str], listed: bool
) -> tuple[str, ...] | Refusal:
    facts = catalog.extensions[request.name]
    if strangers := [gpu for gpu in request.gpus if gpu not in row_gpus]:
        return impossible(f"{facts.name} is asked for {', '.join(strangers)}, which the row lacks. Add it to `gpus`.")
    wanted = request.gpus or row_gpus
    allowed = facts.gpus + (facts.untested_gpus if listed or request.gpus else ())
    return tuple(gpu for gpu in wanted if gpu in allowed) or impossible(
        f"{facts.name} cannot be built for {', '.join(described(catalog.gpus[gpu]) for gpu in wanted)}: "
        f"{facts.why_not}. It supports {', '.join(facts.gpus)}.",
        f"Instead, {facts.instead}.",
    )


def plan_extension(
    facts: Extension,
    request: ExtensionRequest,
    rocm: Version,
    torch: str,
    gpus: tuple[str, ...],
    row_gpus: Sequence[str],
) -> PlannedExtension | Refusal:
    entry = _entry(facts, request, rocm, torch)
    if entry is None:
        subject = f"torch {torch}" if facts.follows == "torch" else f"ROCm {rocm}"
        return unknown(
            f"The catalog has no {facts.name} for {subject}: {facts.no_version}. "
            f"To try one anyway, give it a `version` or a `ref`."
        )
    notes, doubts = [], []
    if request.ref:
        doubts.append(f"{facts.name} is built from {request.ref} of {request.repo or entry.repo or facts.repo}.")
    elif not _upstream_builds(entry, rocm, torch):
        pairing = f"ROCm {' and '.join(entry.rocm)}" + (f" with torch {entry.torch}" if entry.torch else "")
        doubts.append(f"Upstream builds {facts.name} {entry.version} only for {pairing}.")
    if untested := [gpu for gpu in gpus if gpu not in facts.gpus]:
        doubts.append(f"Upstream does not build {facts.name} for {', '.join(untested)}.")
    if left_out := [gpu for gpu in row_gpus if gpu not in gpus]:
        notes.append(f"{facts.name} is built for {', '.join(gpus)}; left out: {', '.join(left_out)}.")
    # The catalog's pins describe upstream's commit, so they do not carry over to another one.
    pins = {} if request.ref else entry.options
    return PlannedExtension(
        facts,
        version=entry.version,
        repo=request.repo or entry.repo or facts.repo,
        ref=request.ref or entry.ref,
        folders=entry.folders,
        gpus=gpus,
        options={key: option.default for key, option in facts.options.items()} | dict(pins) | dict(request.options),
        remarks=Remarks(tuple(notes), tuple(doubts)),
    )


def _entry(facts: Extension, request: ExtensionRequest, rocm: Version, torch: str) -> ExtensionVersion | None:
    """The catalog lists versions oldest first."""
    newest_first = facts.versions[::-1]
    if request.version:
        return next(entry for entry in newest_first if entry.version == request.version)
    if facts.follows == "rocm":
        fitting = [entry for entry in newest_first if covers(entry.rocm, str(rocm))]
    else:
        series = torch.rpartition(".")[0]
        fitting = [entry for entry in newest_first if entry.torch == torch]
        fitting += [entry for entry in newest_first if covers([series], entry.torch or "")]
    return next(iter(fitting), newest_first[0] if request.ref else None)


def _upstream_builds(entry: ExtensionVersion, rocm: Version, torch: str) -> bool:
    return covers(entry.rocm, str(rocm)) and entry.torch in (None, torch)
