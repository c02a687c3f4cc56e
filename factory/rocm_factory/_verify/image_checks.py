"""Checks a whole image against its row's plan, and describes what is really in it."""

from __future__ import annotations

import platform
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from . import environment
from .findings import Finding, error, warning
from .kernel_checks import check_kernels
from .torch_checks import check_torch

HOME = Path("/opt/rocm-factory")
MANIFEST = HOME / "manifest.json"


def check_image(plan: Mapping[str, Any], flavor: str) -> tuple[list[Finding], dict[str, Any]]:
    """The findings, and the manifest. Only the row's id and the flavor are copied from the plan."""
    findings, torch = check_torch(plan["wheels"], plan["hip"], plan["gpus"], plan["gpus_listed"])
    manifest: dict[str, Any] = {
        "format": 1,
        "id": plan["id"],
        "flavor": flavor,
        "rocm": environment.rocm_version(),
        "python": platform.python_version(),
        "torch": torch,
        "extensions": {},
        "packages": environment.packages(),
    }
    findings += judge_platform(plan, manifest["python"], manifest["rocm"])
    findings += judge_libstdcxx(*environment.libstdcxx_copies())
    for name, expected in plan["extensions"].items():
        if flavor in expected["flavors"]:
            more, manifest["extensions"][name] = _check_extension(name, expected, manifest["packages"])
            findings += more
    return findings, manifest


def judge_platform(plan: Mapping[str, Any], python: str, rocm: str | None) -> list[Finding]:
    findings = []
    if not python.startswith(f"{plan['python']}."):
        findings.append(error(f"Python is {python}, not {plan['python']}.", "Remove the step that replaces it."))
    if rocm != plan["rocm"]:
        problem = f"/opt/rocm is {rocm or 'of unknown version'}, but torch was built for ROCm {plan['rocm']}."
        findings.append(warning(problem, "Use a base image with the row's ROCm."))
    return findings


def judge_libstdcxx(own: Path | None, system: Path | None) -> list[Finding]:
    def age(path: Path) -> list[int]:
        return [int(part) for part in path.name.split(".") if part.isdigit()]

    if own and system and age(own) < age(system):
        problem = f"{own} hides the newer {system}, so ROCm's libraries may fail with `GLIBCXX_... not found`."
        return [error(problem, f"Delete {own.parent}/libstdc++.so*.")]
    return []


def _check_extension(
    name: str, expected: Mapping[str, Any], packages: Mapping[str, str]
) -> tuple[list[Finding], dict[str, Any]]:
    source = HOME / "sources" / name
    facts: dict[str, Any] = {"commit": source.read_text().strip() if source.exists() else None, "libraries": {}}
    fix = "Remove the step that replaces or deletes it."
    findings = [error(f"{name} lacks {file}.", fix) for file in expected["files"] if not Path(file).exists()]
    if expected["distribution"]:
        facts["version"] = packages.get(expected["distribution"])
        if facts["version"] != expected["version"]:
            findings.append(error(f"{name} is {facts['version'] or 'not installed'}, not {expected['version']}.", fix))
    if expected["libraries"]:
        more, facts["libraries"] = check_kernels(name, expected["libraries"], expected["gpus"])
        findings += more
    if expected["probe"] and not findings:
        try:
            environment.probe(expected["probe"])
        except environment.ProbeFailed as failure:
            fix = "Its library does not load with this torch; the lines above in the log say why."
            findings.append(error(f"{name} is installed but does not work: {failure}.", fix))
    return findings, facts
