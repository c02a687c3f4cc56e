"""Resolves requests, with as many runs of uv as it takes to get past what cannot be read."""

import os
import re
import subprocess
import tempfile
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from packaging.requirements import Requirement

from rocm_factory._cache import make_cache_folder
from rocm_factory._http import Session
from rocm_factory._requirements.model import guess_full_python_version
from rocm_factory._resolve.model import Conflict, Line, Outcome, Request, Skipped, Tree, Unchecked
from rocm_factory._resolve.network import Indexes, Network
from rocm_factory._resolve.no_builds import forbid_builds
from rocm_factory._resolve.uv_inputs import make_index_variables, write_inputs
from rocm_factory._resolve.uv_outputs import (
    find_archive_to_build,
    find_unreadable_wheel,
    read_failure,
    read_packages,
    read_wheel_names,
)
from rocm_factory._resolve.uv_process import LIKE_PIP, Uv, UvCall, find_pypi

_NOT_CACHED = re.compile("cache|offline|network", re.IGNORECASE)
_TIMEOUT_SECONDS = 90
_MOST_RUNS = 60
# With no network, these make uv give up within seconds. The user's own values win.
_PATIENCE = {"UV_HTTP_RETRIES": "1", "UV_HTTP_CONNECT_TIMEOUT": "3", "UV_HTTP_TIMEOUT": "10"}


class Resolver:
    """`open_resolver` makes one."""

    def __init__(self, folder: Path, uv: Uv, network: Network, user_indexes: Indexes) -> None:
        self.folder = folder
        self._uv = uv
        self.network = network
        self._user_indexes = user_indexes
        self._no_build_options = forbid_builds(folder / "python")
        self._unread: dict[str, set[str]] = {}
        """The versions of each package whose requirements only its build script knows."""

    def resolve(self, request: Request) -> Outcome:
        if not request.lines:
            return Tree(request, {})
        outcome = self._resolve(request)
        if isinstance(outcome, Conflict) and "pre-release" in outcome.doubt:
            return self.confirm(outcome)
        return outcome

    def confirm(self, conflict: Conflict) -> Outcome:
        """Try again as leniently as pip might, and without trusting the cache for the packages that take part."""
        names = sorted({edge.name for edge in conflict.edges})
        refresh = [f"--refresh-package={name}" for name in names]
        options = tuple(dict.fromkeys([*conflict.request.options, "--prerelease=allow"]))
        return self._resolve(replace(conflict.request, options=options), refresh)

    def find_files(self, tree: Tree, pythons: Collection[str]) -> Tree:
        """Add each package's wheel. For those that have none, add which of these Pythons they have one for."""
        request = tree.request
        from_index = [package.name for package in tree.packages.values() if not package.file_name]
        wheels = self._find_wheels(tree, from_index, request.python)
        if wheels is None:
            return tree
        source_only = [name for name in from_index if name not in wheels and name not in request.refused]
        other_wheels = {}
        for python in pythons:
            if python != request.python:
                other_wheels[python] = self._find_wheels(tree, source_only, python) or {}

        packages = dict(tree.packages)
        for name, file_name in wheels.items():
            packages[name] = packages[name]._replace(file_name=file_name)
        for name in source_only:
            better_pythons = tuple(python for python, found in other_wheels.items() if name in found)
            packages[name] = packages[name]._replace(better_pythons=better_pythons)
        return Tree(request, packages)

    def has_newest_versions(self, tree: Tree) -> bool:
        """Whether each of the user's lines got the version that it would get on its own."""
        run = self._run(tree.request, ["--no-deps", "--annotation-style=line", "--offline"])
        if isinstance(run, Unchecked) or run.returncode:
            return False
        alone = read_packages(run.stdout)
        return all(package.version == alone.get(name, package).version for name, package in tree.packages.items())

    def find_index(self, request: Request, name: str) -> str:
        """Return the address of the index that a package most likely comes from."""
        line = request.find_line(name)
        if line and line.tie:
            return line.tie.url
        return request.indexes.default or self.find_pypi()

    def find_pypi(self) -> str:
        return find_pypi(self.network, self._user_indexes.default)

    def _resolve(self, request: Request, options: Sequence[str] = ()) -> Outcome:
        for _ in range(_MOST_RUNS):
            run = self._run(request, ["--annotation-style=line", *options])
            if isinstance(run, Unchecked):
                return run
            if run.returncode == 0:
                return self._make_tree(request, run.stdout)

            archive = find_archive_to_build(run.stderr)
            wheel_line = request.find_line(find_unreadable_wheel(run.stderr) or "")
            if archive and archive.version not in self._unread.get(archive.name, ()):
                self._unread.setdefault(archive.name, set()).add(archive.version)
            elif wheel_line:
                request = _skip_line(request, wheel_line)
            else:
                failure = read_failure(request, run.stderr)
                if isinstance(failure, Conflict):
                    return self._find_closed_index(failure) or failure
                return failure
        return Unchecked("too many of the packages can be read only by building them")

    def _find_closed_index(self, conflict: Conflict) -> Unchecked | None:
        """When uv looks in every index, as pip does, it takes one that wants a password for one that has nothing."""
        request = conflict.request
        has_own_indexes = request.indexes.extra or any(line.tie for line in conflict.lines)
        if not has_own_indexes and "not found in the package registry" not in conflict.explanation:
            return None
        run = self._run(request, [], index_strategy="first-index")
        if isinstance(run, Unchecked):
            return run
        failure = read_failure(request, run.stderr)
        if isinstance(failure, Unchecked) and failure.is_network_fault:
            return failure
        return None

    def _make_tree(self, request: Request, output: str) -> Tree:
        packages = read_packages(output)
        for name, package in packages.items():
            if package.version in self._unread.get(name, ()):
                packages[name] = package._replace(is_unread=True)
        return Tree(request, packages)

    def _find_wheels(self, tree: Tree, names: Sequence[str], python: str) -> dict[str, str] | None:
        """Return the file name of each of these packages that has a wheel for the Python, or None if uv fails."""
        if not names:
            return {}
        lines = []
        for name in names:
            own_line = tree.request.find_line(name) or tree.request.lines[0]._replace(tie=None)
            # As a hashed line, it has no requirements for uv to read.
            pin = Requirement(f"{name}=={tree.packages[name].version}")
            lines.append(own_line._replace(requirement=pin, is_hashed=True))
        request = replace(tree.request, python=python, lines=tuple(lines))
        options = ["--no-deps", "--format=pylock.toml"]
        run = self._run(request, [*options, "--offline"])  # uv has just fetched all that this needs
        if not isinstance(run, Unchecked) and _NOT_CACHED.search(run.stderr):
            run = self._run(request, options)
        if isinstance(run, Unchecked):
            return None
        if run.returncode == 0:
            return read_wheel_names(run.stdout)

        failure = read_failure(request, run.stderr)
        if isinstance(failure, Unchecked) or not failure.lines:
            return None
        not_for_this_python = {line.name for line in failure.lines}
        return self._find_wheels(tree, [name for name in names if name not in not_for_this_python], python)

    def _run(
        self, request: Request, options: Sequence[str], index_strategy: str = LIKE_PIP
    ) -> subprocess.CompletedProcess[str] | Unchecked:
        inputs = write_inputs(self.folder, request, self.network, self._unread)
        variables = {name: os.environ.get(name, value) for name, value in _PATIENCE.items()}
        variables.update(make_index_variables(request.indexes, self._user_indexes, self.network))
        call = UvCall(
            folder=self.folder,
            release=request.release,
            python=guess_full_python_version(request.python),
            arguments=[*inputs, *self._no_build_options, *options, "--quiet"],
            variables=variables,
            timeout_seconds=_TIMEOUT_SECONDS,
            index_strategy=index_strategy,
        )
        try:
            return self._uv.compile(call)
        except subprocess.TimeoutExpired:
            return Unchecked(f"uv did not finish in {_TIMEOUT_SECONDS} seconds", is_network_fault=True)
        except OSError as error:
            return Unchecked(f"uv could not be run: {error}")


def _skip_line(request: Request, line: Line) -> Request:
    skipped = Skipped(line.name, line.place, line.name, "its wheel cannot be read from here")
    return replace(
        request,
        lines=tuple(other for other in request.lines if other.name != line.name),
        skipped=(*request.skipped, skipped),
        ignored=request.ignored | {line.name},
    )


@contextmanager
def open_resolver(network: Network, user_indexes: Indexes) -> Iterator[Resolver]:
    ca_bundle = network.secrets.get("ca-bundle") or user_indexes.ca_bundle
    if ca_bundle:
        network = replace(network, secrets={**network.secrets, "ca-bundle": ca_bundle})
    with (
        tempfile.TemporaryDirectory(prefix="rocm-factory-", ignore_cleanup_errors=True) as scratch,
        Session(ca_bundle, network.proxies) as session,
    ):
        folder = Path(scratch)
        cache = Path(make_cache_folder("uv") or folder / "cache")
        yield Resolver(folder, Uv(network, session.ca_file, cache), network, user_indexes)
