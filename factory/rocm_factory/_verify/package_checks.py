"""Checks a package that needs care."""

from __future__ import annotations

import os
import shutil
import subprocess
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from . import environment
from .findings import Finding, error, warning
from .kernel_checks import check_kernels


def check_package(name: str, expected: Mapping[str, Any], installed: Mapping[str, str], hip: str) -> list[Finding]:
    fix = f"Allow a version of {name} that supports this ROCm, or remove the step that replaces it."
    if not any(each in installed for each in expected["distributions"]):
        return [error(f"{' or '.join(expected['distributions'])} is not installed.", fix)]
    findings = [error(f"{name} lacks {each}.", fix) for each in expected["files"] if not environment.libraries(each)]
    if expected["libraries"]:
        pattern = expected["libraries"].format(hip="".join(hip.split(".")[:2]))
        findings += [each._replace(fix=fix) for each in check_kernels(name, pattern, expected["gpus"])[0]]
    if expected["compiler"] and (why := _why_hipcc_fails(expected["gpus"][0])):
        findings.append(error(f"{name} compiles kernels at run time, but {why}.", "Use a base with all of ROCm."))
    if expected["probe"] and not findings:
        try:
            environment.probe(expected["probe"], quiet=True)
        except environment.ProbeFailed as failure:
            problem = f"`{expected['probe']}` fails here: {failure}."
            findings.append(warning(problem, "It may only want a GPU; `rocm-factory test` on one decides."))
    return findings


def _why_hipcc_fails(gpu: str) -> str | None:
    root = os.environ.get("ROCM_PATH", "")
    if not root or not shutil.which(f"{root}/bin/hipcc"):
        return "there is no hipcc under ROCM_PATH"
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "k.hip").write_text("#include <hip/hip_runtime.h>\n__global__ void k(int* x) { *x = 1; }\n")
        command = [f"{root}/bin/hipcc", "--genco", f"--offload-arch={gpu}", "k.hip", "-o", "k.co"]
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace")
    return f"hipcc fails: {done.stderr.strip()[-300:]}" if done.returncode else None
