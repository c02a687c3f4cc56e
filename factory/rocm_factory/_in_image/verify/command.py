"""The `rocm-verify` command. Its launcher hands `rocm-verify image` to the verify_image package."""

from __future__ import annotations

import argparse
import json
import sys
from collections.abc import Sequence
from pathlib import Path

from ..basics.environment import list_packages
from ..basics.findings import Finding, has_errors
from .kernels import check_kernel_files, check_kernels, check_package_kernels
from .torch import ExpectedTorch, check_torch


def main() -> int:
    arguments = parse_arguments()
    if arguments.command == "torch":
        findings = check_torch(_read_expected_torch(arguments), list_packages()).findings
    else:
        findings = _check_kernels(arguments.name, arguments.pattern, arguments.gpus.split(","))
    return report(arguments.command, findings)


def _check_kernels(name: str, pattern: str, gpus: Sequence[str]) -> list[Finding]:
    if "{gpu}" in pattern:
        return check_kernel_files(name, pattern, gpus)
    if pattern.endswith("/"):
        return check_package_kernels(name, sorted(Path(pattern).rglob("*")), gpus).findings
    return check_kernels(name, pattern, gpus).findings


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="rocm-verify", description="Check this environment. No GPU is needed.")
    commands = parser.add_subparsers(dest="command", required=True)

    torch = commands.add_parser("torch", help="check that torch is the given ROCm build, with kernels for the GPUs")
    torch.add_argument("--hip", help="the HIP version; only its major and minor numbers must match")
    torch.add_argument("--per-gpu", action="store_true", help="torch keeps its kernels in a package for each GPU")
    gpus = torch.add_mutually_exclusive_group(required=True)
    gpus.add_argument("--gpus", help="comma-separated targets; a missing one is an error")
    gpus.add_argument("--default-gpus", help="comma-separated targets; a missing one is a warning")
    torch.add_argument("wheels", nargs="+", metavar="NAME==VERSION")

    kernels = commands.add_parser("kernels", help="check that libraries hold code for the GPUs")
    kernels.add_argument("--gpus", required=True, help="comma-separated targets")
    kernels.add_argument("name", help="what to call the libraries in messages")
    kernels.add_argument("pattern", help="a glob, absolute or relative to site-packages; or a whole FOLDER/")

    image = commands.add_parser("image", help="check that the whole image is as planned")
    image.add_argument("flavor")
    image.add_argument("--plan", type=json.loads, help="JSON to use in place of /opt/rocm-factory/plan.json")
    image.add_argument(
        "--write-manifest", action="store_true", help="record what is installed in /opt/rocm-factory/manifest.json"
    )
    image.add_argument("--json", action="store_true", help="print the findings and the manifest as JSON")
    return parser.parse_args()


def report(command: str, findings: Sequence[Finding]) -> int:
    """Prints the findings for the build's log, and returns the exit code."""
    for finding in findings:
        print(finding.as_log_line(), file=sys.stderr)
    if has_errors(findings):
        return 1
    print(f"rocm-verify {command}: passed", file=sys.stderr)
    return 0


def _read_expected_torch(arguments: argparse.Namespace) -> ExpectedTorch:
    gpus = arguments.gpus or arguments.default_gpus
    return ExpectedTorch(
        wheels=dict(pin.split("==") for pin in arguments.wheels),
        hip=arguments.hip,
        gpus=gpus.split(","),
        gpus_listed=bool(arguments.gpus),
        per_gpu=arguments.per_gpu,
    )
