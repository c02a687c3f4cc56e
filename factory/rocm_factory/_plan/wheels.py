"""Picks a cell's wheel set out of one of AMD's flat directories."""

from collections.abc import Iterable, Sequence

from packaging.version import Version

from .._catalog.model import Build, Catalog, Release
from .model import Refusal, Remarks, WheelSet, impossible, unknown


def usable_builds(release: Release, names: Sequence[str]) -> list[Build]:
    """Only builds labelled as ROCm's: nothing says what an unlabelled one was built against."""
    return [b for b in release.builds if b.name in names and (b.version.local or "").startswith("rocm")]


def matches(asked: Version, version: Version) -> bool:
    """`asked` may be a series (2.10), a release (2.10.0), one dev release or one build's full version."""
    if asked.local:
        return asked == version
    if asked.is_prerelease:
        return asked.public == version.public
    return version.release[: len(asked.release)] == asked.release


def choose_wheels(catalog: Catalog, release: Release, python: str, asked: Version) -> WheelSet | Refusal:
    if not release.find_links:
        return impossible(f"AMD published no wheel directory for ROCm {release.version}.")
    every_torch = usable_builds(release, catalog.names["torch"])
    offered = [build for build in every_torch if matches(asked, build.version)]
    if not offered:
        others = _listed(build.version.base_version for build in every_torch)
        return _missing(release, f"torch {asked}", f"it has torch {others}" if others else "")
    newest = max(build.version.release for build in offered)
    offered = [build for build in offered if build.version.release == newest]
    version = offered[0].version.base_version
    candidates = sorted((build for build in offered if python in build.pythons), key=_torch_rank, reverse=True)
    if not candidates:
        return _missing(release, f"torch {version} for Python {python}", _other_pythons(offered))
    if version not in catalog.companions:
        return unknown(f"The catalog does not say which triton, torchvision and torchaudio go with torch {version}.")

    torch, notes = candidates[0], _notes_on_choice(candidates)
    chosen: dict[str, Build] = {}
    refusals = []
    for member, versions in catalog.companions[version].items():
        builds = _first_listed(usable_builds(release, catalog.names[member]), versions)
        if fitting := [build for build in builds if python in build.pythons]:
            chosen[member] = max(fitting, key=lambda build: (len(build.pythons & torch.pythons), build.version))
        elif not builds and release.complete and member != "triton":
            notes.append(f"{member} is absent: ROCm {release.version} has none for torch {version}.")
        else:
            wanted = " ".join([member, *versions[:1]])
            refusals.append(_missing(release, f"{wanted} for Python {python}, which torch {version} needs", ""))
    if refusals:
        return Refusal(refusals[0].verdict, tuple(reason for refusal in refusals for reason in refusal.reasons))
    triton = chosen.pop("triton")
    return WheelSet(torch, triton, tuple(chosen.values()), Remarks(tuple(notes)))


def _torch_rank(build: Build) -> tuple[bool, bool, int, Version]:
    """A final release; then one that uses the image's ROCm, not a second copy; then the commit for most Pythons."""
    return not build.version.is_prerelease, _is_lightweight(build), len(build.pythons), build.version


def _is_lightweight(build: Build) -> bool:
    return "lw" in (build.version.local or "").split(".")


def _notes_on_choice(ranked: Sequence[Build]) -> list[str]:
    chosen, notes = ranked[0], []
    if chosen.version.is_prerelease:
        notes.append(f"torch {chosen.version.public} is a development release.")
    if rivals := [str(build.version) for build in ranked[1:] if _torch_rank(build)[:2] == _torch_rank(chosen)[:2]]:
        notes.append(
            f"There are several builds of this torch; {chosen.version} was chosen. "
            f"To get another, give its full version as `torch`: {', '.join(rivals)}."
        )
    return notes


def _first_listed(builds: Sequence[Build], versions: Sequence[str]) -> list[Build]:
    for version in versions:
        if found := [build for build in builds if build.version.base_version == version]:
            return found
    return []


def _missing(release: Release, what: str, alternatives: str) -> Refusal:
    if release.complete:
        return impossible(f"ROCm {release.version} has no {what}{'; ' * bool(alternatives)}{alternatives}.")
    return unknown(f"The catalog knows only part of {release.find_links}, and that part has no {what}.")


def _other_pythons(builds: Iterable[Build]) -> str:
    return f"that torch is for Python {_listed(python for build in builds for python in build.pythons)}"


def _listed(versions: Iterable[str]) -> str:
    return ", ".join(sorted(set(versions), key=Version))
