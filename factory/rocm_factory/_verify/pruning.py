"""The `rocm-prune` command, which puts a runtime image together from parts, and the check of its result."""

from __future__ import annotations

import argparse
import json
import os
import re
import shutil
import stat
import subprocess
from collections.abc import Collection, Iterator
from pathlib import Path

from . import environment
from .findings import Finding, error, warning
from .gpu_files import is_needless, owners

RECORD = "/opt/rocm-factory/gpu-files.json"


def main() -> int:
    parser = argparse.ArgumentParser(prog="rocm-prune", description="Leave other GPUs' kernel files out of an image.")
    parser.add_argument("--keep", type=lambda text: text.split(","), help="these GPUs' files; default: every GPU's")
    parser.add_argument("action", choices=["drop", "extract", "follow"])
    parser.add_argument("folder", help="drop: deletes what is not kept from it")
    parser.add_argument(
        "other", nargs="?", help="extract: copies the kept GPUs' files under it; follow: makes it match"
    )
    given = parser.parse_args()
    known, folder = environment.rules().facts["targets"], os.path.realpath(given.folder)
    if given.action == "drop":
        for path in _files(folder):
            if is_needless(path, given.keep, known):
                os.unlink(path)
    elif given.action == "extract":
        extract(folder, given.other, given.keep, known)
    else:
        follow(folder, given.other, given.keep, known)
    return 0


def _files(folder: str) -> Iterator[str]:
    """Also links to folders, which are not followed."""
    for parent, folders, names in os.walk(folder):
        links = [name for name in folders if os.path.islink(os.path.join(parent, name))]
        yield from (os.path.join(parent, name) for name in (*names, *links))


def _copy(source: str, target: str) -> None:
    os.makedirs(os.path.dirname(target), exist_ok=True)
    if os.path.lexists(target):
        os.unlink(target)
    shutil.copy2(source, target, follow_symlinks=False)


def extract(folder: str, into: str, keep: Collection[str], known: Collection[str]) -> None:
    """Also records what the finished image must have: these files, and no more unresolved libraries than now."""
    sizes = {path: os.lstat(path).st_size for path in _files(folder) if owners(path, known) & set(keep)}
    for path in sizes:
        _copy(path, into + path)
    record = Path(into + RECORD)
    record.parent.mkdir(parents=True, exist_ok=True)
    record.write_text(
        json.dumps({"files": sizes, "folder": folder, "unresolved": sorted(unresolved(folder))}, sort_keys=True)
    )


def follow(source: str, target: str, keep: Collection[str] | None, known: Collection[str]) -> None:
    """Writes only what differs, so that the layer holds no second copy of torch."""
    for path in list(_files(target)):
        if not os.path.lexists(source + path[len(target) :]):
            os.unlink(path)
    for parent, _, _ in os.walk(target, topdown=False):
        if not os.path.isdir(source + parent[len(target) :]):
            os.rmdir(parent)
    copied: dict[int, str] = {}
    for path in _files(source):
        there, facts = target + path[len(source) :], os.lstat(path)
        if is_needless(there, keep, known) or (os.path.lexists(there) and _is_same(path, there)):
            continue
        _copy(path, there) if facts.st_ino not in copied else _link(copied[facts.st_ino], there)
        if facts.st_nlink > 1:  # the SDK's compiler is mostly hard links
            copied[facts.st_ino] = there


def _link(existing: str, target: str) -> None:
    os.makedirs(os.path.dirname(target), exist_ok=True)
    Path(target).unlink(missing_ok=True)
    os.link(existing, target)


def _is_same(one: str, other: str) -> bool:
    first, second = os.lstat(one), os.lstat(other)
    if stat.S_ISLNK(first.st_mode) and stat.S_ISLNK(second.st_mode):
        return os.readlink(one) == os.readlink(other)
    return (first.st_mode, first.st_size, int(first.st_mtime)) == (second.st_mode, second.st_size, int(second.st_mtime))


def unresolved(folder: str) -> set[str]:
    """`library: what it lacks` for each of ROCm's libraries, and each link within ROCm that leads nowhere."""
    paths = sorted(Path(folder, "lib").glob("*.so*"))
    lacking = {
        f"{path.name}: its target" for path in paths if not path.exists() and path.resolve().is_relative_to(folder)
    }
    for path in (each for each in paths if not each.is_symlink()):
        output = subprocess.run(["ldd", str(path)], capture_output=True, text=True, errors="replace").stdout
        lacking |= {f"{path.name}: {name}" for name in re.findall(r"(\S+) => not found", output)}
    return lacking


def check_pruned(gpus: Collection[str], known: Collection[str], record_path: str = RECORD) -> list[Finding]:
    if not os.path.exists(record_path):
        return []
    record, fix = json.loads(Path(record_path).read_bytes()), "Remove the step that deletes it, or set `prune: false`."
    files = record["files"]
    lost = [path for path, size in files.items() if not os.path.lexists(path) or os.lstat(path).st_size != size]
    findings = (
        [error(f"{len(lost)} kernel files of the row's GPUs are missing, such as {lost[0]}.", fix)] if lost else []
    )
    if broken := sorted(unresolved(record["folder"]) - set(record["unresolved"])):
        findings.append(error(f"libraries of ROCm no longer find what they need: {', '.join(broken[:5])}.", fix))
    served = {gpu for path in files if "/rocblas/" in path for gpu in owners(path, known)}
    if bare := [gpu for gpu in gpus if gpu not in served]:
        problem = f"this ROCm's rocBLAS has no kernel files for {', '.join(bare)}."
        findings.append(warning(problem, "Matrix products will fail there; choose another ROCm version."))
    return findings
