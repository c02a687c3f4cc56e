"""Checks a whole image against its row's plan, and describes what is really in it."""

from __future__ import annotations

import platform
import sys
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from .. import inventory
from ..audit.checks import judge
from ..basics import environment
from ..basics.findings import Finding, error, has_errors, warning
from ..basics.targets import list_served_gpus
from ..formats import ImagePlan, Manifest, TorchRecord
from ..guard.state import list_allowed
from ..rules import read_rules
from ..stack.folder import STACK
from ..thin_image.record import RECORDS_IN_IMAGE, read_records
from ..verify.torch import CheckedTorch, ExpectedTorch, check_torch, split_major_minor
from .extensions import check_extension
from .links import check_links
from .packages import check_omitted, check_package
from .pruning import check_pruned
from .thinning import check_thinning

_SYSTEM_LIBSTDCXX = Path("/usr/lib/x86_64-linux-gnu/libstdc++.so.6")


class CheckedImage(NamedTuple):
    findings: list[Finding]
    manifest: Manifest


def check_image(plan: ImagePlan, flavor: str) -> CheckedImage:
    """The manifest takes only the row's id and torch's source from the plan. The rest is read from the image."""
    expected_torch = ExpectedTorch(
        wheels=plan["wheels"],
        hip=plan["hip"],
        gpus=plan["gpus"],
        gpus_listed=plan["gpus_listed"],
        per_gpu=plan.get("per_gpu", False),
    )
    listed_gpus: Sequence[str] = []
    if plan["gpus_listed"]:
        listed_gpus = plan["gpus"]
    packages = environment.list_packages()
    # torch is imported by another process, and meanwhile this one reads the files.
    with ThreadPoolExecutor() as pool:
        checking_torch = pool.submit(check_torch, expected_torch, packages)
        pruning_findings = check_pruned(listed_gpus)
        contents = inventory.read_with_stack(environment.find_site_packages(), with_targets=False)
    checked_torch = checking_torch.result()
    manifest: Manifest = {
        "format": 1,
        "id": plan["id"],
        "flavor": flavor,
        "rocm": _read_rocm_version(plan, packages),
        "python": platform.python_version(),
        "torch": _record_torch(checked_torch),
        "torch_source": plan.get("torch_source"),
        "extensions": {},
        "packages": packages,
        "stack": STACK.exists(),
    }

    if "kernel_choices" in plan:
        manifest["kernel_choices"] = plan["kernel_choices"]

    findings = list(checked_torch.findings)
    findings += judge_platform(plan, manifest["python"], manifest["rocm"])
    findings += _check_libstdcxx()
    for name, extension in plan["extensions"].items():
        if flavor in extension["flavors"]:
            checked = check_extension(name, extension, packages)
            findings += checked.findings
            manifest["extensions"][name] = checked.record
    hip = str(manifest["torch"].get("hip"))
    for name, package in plan.get("packages", {}).items():
        findings += check_package(name, package, packages, hip)
    findings += pruning_findings
    findings += _check_and_record_thinning(plan, manifest)
    findings += check_omitted(plan.get("omit", ()), packages)
    if not has_errors(findings):
        findings += check_links(read_rules(), contents, plan.get("named", ()), exempt=plan.get("packages", {}))
        findings += _look_for_cuda(contents, manifest)
    return CheckedImage(findings, manifest)


def _check_and_record_thinning(plan: ImagePlan, manifest: Manifest) -> list[Finding]:
    planned_gpus: Sequence[str] = ()
    if "thin" in plan and manifest["flavor"] in plan["thin"]["flavors"]:
        planned_gpus = plan["thin"]["gpus"]
    checked = check_thinning(planned_gpus, read_records(RECORDS_IN_IMAGE))
    if checked.record:
        manifest["thinned"] = checked.record
        torch = manifest["torch"]
        if "gpus" in torch:  # torch still names every target that it was compiled for
            kept = set(checked.record["gpus"])
            torch["gpus"] = [target for target in torch["gpus"] if kept.intersection(list_served_gpus(target))]
    return checked.findings


def _record_torch(checked: CheckedTorch) -> TorchRecord:
    if checked.build is None:
        return {}
    record: TorchRecord = {"version": checked.build.version, "hip": checked.build.hip, "cuda": checked.build.cuda}
    if checked.targets is not None:
        record["gpus"] = checked.targets
    return record


def _read_rocm_version(plan: ImagePlan, packages: Mapping[str, str]) -> str | None:
    if plan.get("rocm_in") == "packages":
        return packages.get("rocm")
    try:
        text = Path("/opt/rocm/.info/version").read_text()
    except OSError:
        return None
    version, _, _build_number = text.strip().partition("-")
    return version


def judge_platform(plan: ImagePlan, python: str, rocm: str | None) -> list[Finding]:
    findings = []
    if not python.startswith(f"{plan['python']}."):
        findings.append(error(f"Python is {python}, not {plan['python']}.", "Remove the step that replaces it."))

    rocm_in = plan.get("rocm_in")
    needs_opt_rocm = rocm_in != "torch"
    if rocm_in == "packages":
        if split_major_minor(rocm or "") != split_major_minor(plan["rocm"]):
            problem = f"the package rocm is {rocm or 'not installed'}, not AMD's for ROCm {plan['rocm']}."
            findings.append(error(problem, "PyPI's is an empty placeholder; remove the step that installs it."))
    elif (rocm or needs_opt_rocm) and rocm != plan["rocm"]:
        problem = f"/opt/rocm is {rocm or 'of unknown version'}, but torch was built for ROCm {plan['rocm']}."
        findings.append(warning(problem, "Use a base image with the row's ROCm."))
    return findings


def _check_libstdcxx() -> list[Finding]:
    own = Path(sys.base_prefix, "lib/libstdc++.so.6")
    return judge_libstdcxx(_resolve_if_present(own), _resolve_if_present(_SYSTEM_LIBSTDCXX))


def _resolve_if_present(path: Path) -> Path | None:
    if not path.exists():
        return None
    return path.resolve()


def judge_libstdcxx(own: Path | None, system: Path | None) -> list[Finding]:
    """Python searches its own folder first, so its copy must not be older than the system's."""
    if own and system and _parse_library_version(own) < _parse_library_version(system):
        problem = f"{own} hides the newer {system}, so ROCm's libraries may fail with `GLIBCXX_... not found`."
        return [error(problem, f"Delete {own.parent}/libstdc++.so*.")]
    return []


def _parse_library_version(path: Path) -> list[int]:
    return [int(part) for part in path.name.split(".") if part.isdigit()]


def _look_for_cuda(contents: inventory.Inventory, manifest: Manifest) -> list[Finding]:
    """Audits the environment, because a name is not enough to tell a CUDA build."""
    # The libraries whose targets matter have been read in full already. So the audit reads only headers, is not told
    # of the extensions' targets, and does not report other files that it cannot read.
    contents.unreadable.clear()
    contents.manifest = manifest.copy()
    contents.manifest["extensions"] = {}
    contents.manifest["torch_source"] = None
    findings = judge(read_rules(), contents, list_allowed())
    return [finding for finding in findings if finding.severity != "info"]
