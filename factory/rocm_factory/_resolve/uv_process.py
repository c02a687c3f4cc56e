"""Runs `uv pip compile` for an image's Python and platform, with the user's mirrors, proxies and passwords."""

import json
import re
import subprocess
import sys
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple, NotRequired, TypedDict

import uv

from rocm_factory._catalog.releases import Release
from rocm_factory._in_image.guard.archives import make_empty_wheel
from rocm_factory._plan.model import Tie
from rocm_factory._resolve.model import PROJECT
from rocm_factory._resolve.network import Network

LIKE_PIP = "unsafe-best-match"
"""The strategy that takes the best version of all the indexes."""
NETWORK_FAULT = re.compile(
    r"Failed to (fetch|download `)|Request failed|error sending request|could not be queried|Git operation failed"
    r"|returned a 403"
)
_INDEX_NAME = re.compile(r"^[\w.-]+=")
_INDEX_LOGIN_VARIABLE = re.compile(r"UV_INDEX_\w+_(USERNAME|PASSWORD)")

PylockSource = TypedDict(
    "PylockSource",
    {"url": str, "path": str, "subdirectory": str, "commit-id": str, "hashes": dict[str, str]},
    total=False,
)


class PylockPackage(TypedDict):
    """What we read of a package's table in pylock.toml (PEP 751)."""

    name: str
    version: NotRequired[str]
    vcs: NotRequired[PylockSource]
    archive: NotRequired[PylockSource]
    wheels: NotRequired[list[PylockSource]]
    sdist: NotRequired[PylockSource]


class UvCall(NamedTuple):
    folder: Path
    """uv runs here, and takes its settings from this folder's uv.toml alone."""
    release: Release
    python: str
    arguments: Sequence[str]
    variables: Mapping[str, str]
    timeout_seconds: float
    stdin: str = ""
    index_strategy: str = LIKE_PIP


def find_pypi(network: Network, users_default: str | None = None) -> str:
    """Return the address of PyPI, or of the mirror or the index that takes its place."""
    address = network.find_pypi_mirror() or users_default or find_default_index()
    return _INDEX_NAME.sub("", address)


@cache
def find_default_index() -> str:
    """Ask uv which index it uses when nothing names one. That takes no network."""
    options = ["--emit-index-url", "--no-header", "--no-config", "--no-cache", "--offline"]
    command = [uv.find_uv_bin(), "pip", "compile", "-", *options, f"--python={sys.executable}"]
    output = subprocess.run(command, input="", env={}, capture_output=True, text=True).stdout
    return output.removeprefix("--index-url").strip()


class Uv:
    """Runs uv from several threads, and can stop all those runs."""

    def __init__(self, network: Network, ca_file: Path, cache_folder: Path) -> None:
        self._network = network
        self._ca_file = ca_file
        self._cache = cache_folder
        self._running: set[subprocess.Popen[str]] = set()

    def stop(self) -> None:
        for process in list(self._running):
            process.kill()

    def compile(self, call: UvCall) -> subprocess.CompletedProcess[str]:
        """Raises subprocess.TimeoutExpired."""
        with subprocess.Popen(
            self._make_command(call),
            cwd=call.folder,
            env=self._make_environment(call),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            encoding="utf-8",
            errors="replace",
        ) as process:
            self._running.add(process)
            try:
                output, error_output = process.communicate(call.stdin, call.timeout_seconds)
            finally:
                process.kill()
                self._running.discard(process)
        return subprocess.CompletedProcess(process.args, process.returncode, output, error_output)

    def _make_command(self, call: UvCall) -> list[str]:
        glibc = "2_39"
        if "22.04" in call.release.runtime_base:
            glibc = "2_35"
        return [
            uv.find_uv_bin(),
            "pip",
            "compile",
            *call.arguments,
            "--config-file=uv.toml",
            f"--python-version={call.python}",
            f"--python-platform=x86_64-manylinux_{glibc}",
            f"--index-strategy={call.index_strategy}",
            "--no-header",
            "--color=never",
            "--no-progress",
            f"--cache-dir={self._cache}",
        ]

    def _make_environment(self, call: UvCall) -> dict[str, str]:
        environment = {}
        for name, value in self._network.prepare_environment(call.folder, self._ca_file).items():
            if not name.startswith("UV_") or _INDEX_LOGIN_VARIABLE.fullmatch(name):
                environment[name] = value
        environment.update(
            UV_HTTP_TIMEOUT="60",
            UV_NO_GITHUB_FAST_PATH="1",
            UV_NO_WRAP="1",
            UV_PYTHON=sys.executable,
            UV_PYTHON_DOWNLOADS="never",
        )
        pypi_mirror = self._network.find_pypi_mirror()
        if pypi_mirror:
            environment["UV_DEFAULT_INDEX"] = pypi_mirror
        return {**environment, **call.variables}


def write_empty_wheels(folder: Path, versions: Mapping[str, str]) -> list[str]:
    """Return the constraints that make uv take an empty wheel for each package, and so not ask an index for it."""
    constraints = []
    for name, version in versions.items():
        filename, content = make_empty_wheel(name, version)
        wheel = folder / filename
        wheel.write_bytes(content)
        constraints.append(f"{name} @ {wheel.as_uri()}")
    return constraints


def format_project(requirements: Sequence[str], ties: Mapping[str, Tie], network: Network) -> str:
    """Only a pyproject.toml can tell uv that a package comes from one index alone."""
    index_names = {tie: f"tied-{number}" for number, tie in enumerate(ties.values())}
    lines = ["[project]", f"name = '{PROJECT}'", "version = '0'", f"dependencies = {json.dumps(requirements)}"]
    lines.append("[tool.uv.sources]")
    lines += [f"{name} = {{ index = '{index_names[tie]}' }}" for name, tie in ties.items()]
    for tie, name in index_names.items():
        url = json.dumps(network.apply_mirror(tie.url))
        lines += ["[[tool.uv.index]]", f"name = '{name}'", f"url = {url}", "explicit = true"]
        if tie.is_flat:
            lines.append("format = 'flat'")
    return "\n".join(lines)


def format_overrides(names: Iterable[str], unversioned: Iterable[str] = ()) -> str:
    """Return the first line of a uv.toml that drops every requirement on `names`, and every pin of `unversioned`."""
    # An override replaces every requirement on its name, and this one never applies.
    overrides = [f"{name}; sys_platform == 'never'" for name in sorted(names)]
    return f"override-dependencies = {json.dumps(overrides + sorted(unversioned))}\n"
