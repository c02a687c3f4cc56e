"""Checks that torch is the planned ROCm build, with its own companion packages and with kernels for the GPUs."""

from __future__ import annotations

import sys
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from ..basics import environment
from ..basics.findings import Finding, error, warning
from ..basics.targets import list_unserved_gpus

_FIX_REPLACED = "Find the install step that brought it in, and pin or drop the package that asked for it."
_PRINT_TARGETS = "import torch; print(torch._C._cuda_getArchFlags() or '')"
# A mismatched NumPy or torchvision survives the import, and fails only when its compiled parts run.
_COMPANION_PROBES = {
    "numpy": "import numpy, torch; assert torch.from_numpy(numpy.ones(2)).numpy().sum() == 2",
    "triton": "import torch, triton",
    "torchvision": "import torch, torchvision; torchvision.ops.nms(torch.zeros(1, 4), torch.ones(1), 0.5)",
    "torchaudio": "import torch, torchaudio",
}
_ALWAYS_PROBED = ("numpy", "triton")


class ExpectedTorch(NamedTuple):
    """These fields mean the same as in plan.json."""

    wheels: Mapping[str, str]
    hip: str | None
    gpus: Sequence[str]
    gpus_listed: bool
    per_gpu: bool


class TorchBuild(NamedTuple):
    """What torch/version.py says."""

    version: str | None
    hip: str | None
    cuda: str | None


class CheckedTorch(NamedTuple):
    """A field is None if the check stopped before reading it."""

    findings: list[Finding]
    build: TorchBuild | None = None
    targets: list[str] | None = None


def check_torch(expected: ExpectedTorch, installed: Mapping[str, str]) -> CheckedTorch:
    """`installed` has the version of each package."""
    constants = environment.read_torch_constants()
    if constants is None:
        return CheckedTorch([error("torch is not installed.", "Remove the step that uninstalls it.")])
    build = TorchBuild(version=constants.get("__version__"), hip=constants.get("hip"), cuda=constants.get("cuda"))

    findings = judge_build(build, installed.get("torch"), expected.wheels["torch"], expected.hip)
    findings += judge_companions(expected.wheels, installed, environment.list_owners("triton"))
    if findings:
        return CheckedTorch(findings, build)

    try:
        printed, findings = _probe_torch(expected.wheels)
    except environment.ProbeFailed as failure:
        problem = f"torch {build.version} cannot be imported: {failure}."
        fix = "If it lacks a library of ROCm's, use a base image with all of the row's ROCm."
        return CheckedTorch([error(problem, fix)], build)
    targets = printed.replace(";", " ").split()
    if expected.per_gpu:  # such a torch names every GPU that it was built for, whether or not it is installed
        targets = _list_installed_gpus(installed, expected.wheels)

    findings = judge_targets(build, targets, expected.gpus, expected.gpus_listed) + findings
    return CheckedTorch(findings, build, targets)


def judge_build(build: TorchBuild, installed: str | None, planned: str, hip: str | None) -> list[Finding]:
    """`installed` is the version in torch's metadata."""
    version = build.version or installed
    # AMD adds .lw to the wheel's name and metadata after the build, so the module does not have it.
    module_versions = (planned, planned.replace(".lw", ""))
    if build.cuda:
        problem = f"torch {version} is a CUDA build (torch.version.cuda is {build.cuda}), which cannot use an AMD GPU."
    elif not build.hip:
        problem = f"torch {version} is a CPU build (torch.version.hip is not set), which cannot use an AMD GPU."
    elif installed != planned or version not in module_versions:
        problem = f"torch {installed} (torch.__version__ is {version}) is not the planned version."
    elif hip and split_major_minor(str(build.hip)) != split_major_minor(hip):
        problem = f"torch {version} was built with HIP {build.hip}, but the row's ROCm has HIP {hip}."
    else:
        return []
    return [error(f"{problem} The row needs torch {planned}.", _FIX_REPLACED)]


def judge_companions(
    wheels: Mapping[str, str], installed: Mapping[str, str], triton_owners: Sequence[str]
) -> list[Finding]:
    findings = []
    for name, planned in wheels.items():
        version = installed.get(name, "not installed")
        if name != "torch" and version != planned:
            findings.append(error(f"{name} is {version}, but this torch needs {name} {planned}.", _FIX_REPLACED))
    if len(triton_owners) > 1:
        problem = f"{' and '.join(triton_owners)} both own `triton` and overwrite each other."
        findings.append(error(problem, _FIX_REPLACED))
    return findings


def judge_targets(build: TorchBuild, targets: Sequence[str], gpus: Sequence[str], gpus_listed: bool) -> list[Finding]:
    missing = list_unserved_gpus(gpus, targets)
    if not missing:
        return []
    present = ", ".join(targets) or "none"
    problem = f"torch {build.version} has no kernels for {', '.join(missing)}; it has: {present}."
    if gpus_listed or len(missing) == len(gpus):
        return [error(problem, "Choose another torch or ROCm version, or change the row's `gpus`.")]
    return [warning(problem, "List the GPUs that you need under `gpus` to make their absence an error.")]


def split_major_minor(version: str) -> list[str]:
    return version.split(".")[:2]


def _list_installed_gpus(installed: Collection[str], wheels: Collection[str]) -> list[str]:
    """Lists the GPUs for which every package of kernels is installed and whole."""
    prefixes = ["rocm-sdk-device-", "amd-torch-device-"]
    if "torchvision" in wheels:
        prefixes.append("amd-torchvision-device-")
    gpus = []
    for name in installed:
        if not name.startswith("amd-torch-device-"):
            continue
        _, _, gpu = name.rpartition("-")
        if all(environment.is_whole(prefix + gpu) for prefix in prefixes):
            gpus.append(gpu)
    return gpus


def _probe_torch(wheels: Collection[str]) -> tuple[str, list[Finding]]:
    """Returns torch's targets as it prints them, and what is wrong with its companions.

    Importing torch takes seconds, so one interpreter runs all the probes. Only if that fails does each get its own,
    to find the one at fault.
    """
    probes = {name: code for name, code in _COMPANION_PROBES.items() if name in wheels or name in _ALWAYS_PROBED}
    together = "\n".join(["import torch", *probes.values(), _PRINT_TARGETS])
    try:
        return environment.probe(together, quiet=True), []
    except environment.ProbeFailed as failure:
        printed = environment.probe(_PRINT_TARGETS)
        findings = _probe_companions(probes)
        if not findings:
            sys.stderr.write(failure.output)
            problem = f"torch, {', '.join(probes)} each work alone, but not together: {failure}."
            findings.append(error(problem, "The lines above in the log say why. Choose another row."))
        return printed, findings


def _probe_companions(probes: Mapping[str, str]) -> list[Finding]:
    findings = []
    for name, code in probes.items():
        try:
            environment.probe(code)
        except environment.ProbeFailed as failure:
            fix = f"It was built for another torch, or torch for another {name}. Choose another row, or pin {name}."
            findings.append(error(f"{name} does not work with this torch: {failure}.", fix))
    return findings
