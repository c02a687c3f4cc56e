"""Real kernels on the host's GPUs, against the CPU's result."""

import shlex
from collections.abc import Callable
from typing import Any

import pytest

Shell = Callable[[str], str]


def _compare(shell: Shell, subject: Any, operation: str, built_for: list[str]) -> None:
    if not subject["gpus"]:
        pytest.skip(subject["why_no_gpu"])
    targets = [gpu for gpu in subject["gpus"] if gpu in built_for]
    if not targets:
        pytest.skip(f"not built for this host's {', '.join(subject['gpus'])}")
    for target in targets:
        assert shell(f"python against_cpu.py {operation} {target}").endswith("agrees")


def test_gpu_matmul(shell: Shell, subject: Any) -> None:
    _compare(shell, subject, "matmul", subject["plan"]["gpus"])


def test_gpu_convolution(shell: Shell, subject: Any) -> None:
    _compare(shell, subject, "convolution", subject["plan"]["gpus"])


@pytest.mark.extension("xformers")
def test_gpu_xformers_attention(shell: Shell, subject: Any) -> None:
    _compare(shell, subject, "attention", subject["plan"]["extensions"]["xformers"]["gpus"])


@pytest.mark.with_packages
def test_gpu_packages_import(shell: Shell, subject: Any) -> None:
    """The build only warns of these, since it has no GPU."""
    if not subject["gpus"]:
        pytest.skip(subject["why_no_gpu"])
    for package in subject["plan"]["packages"].values():
        shell(f"python -c {shlex.quote(package['gpu_probe'])}")
