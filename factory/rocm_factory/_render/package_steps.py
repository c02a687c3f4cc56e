"""Decides how pip installs the packages from PyPI and the project's own, with a lock and without."""

import posixpath
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import replace

from packaging.requirements import Requirement

from rocm_factory._catalog.flavors import Flavor
from rocm_factory._catalog.model import Catalog
from rocm_factory._plan.model import FileRequirement, Row, Tie
from rocm_factory._plan.sources import PROJECT_MOUNT
from rocm_factory._render.pip_steps import (
    INSTALL,
    PipStep,
    install_from_pypi,
    list_locked_requirements,
    list_torch_requirements,
)
from rocm_factory._requirements.model import Computed

_ROW_FILES = "/opt/rocm-factory/row"
_TIED_VERSIONS = "/opt/rocm-factory/tied.txt"
_EXTENSIONS = "--requirement /opt/rocm-factory/extensions.txt"
_PROJECT_MOUNT = f"type=bind,from=project-files,target={PROJECT_MOUNT},rw"
_SSH_MOUNTS = ("type=ssh,required=true", "type=secret,id=known-hosts,target=/etc/ssh/ssh_known_hosts")
_CANNOT_INSTALL = "error: a requirement of this row cannot be installed. Run rocm-factory render, which says why."
_COMPLETE_LOCKED_EXTENSIONS = PipStep(
    [
        "pip list --format=freeze > /tmp/held",
        f"&& {INSTALL}",
        _EXTENSIONS,
        "--constraint /tmp/held",
        "&& rm /tmp/held",
    ],
    comment="If an extension needs more than `lock` could find out, this adds it. No pinned package changes.",
)


def install_base_packages(row: Row) -> list[PipStep]:
    """Installs what torch and its companions need from PyPI."""
    resolved = row.resolved
    if row.locked:
        return _install_locked_group(row, "base")
    requirements = [resolved.numpy]
    if resolved.locked or resolved.release.source.is_flat:
        requirements = list_torch_requirements(row, resolved.python)
    step = install_from_pypi([*requirements, "pillow"])
    return [replace(step, comment="This is what torch and torchvision still need from PyPI.")]


def _install_tied_packages(row: Row, pins_by_name: Mapping[str, str]) -> list[PipStep]:
    """Installs those of the pins that may come from only one index, with a step for each index."""
    pins_by_tie: dict[Tie, list[str]] = {}
    for name, tie in row.installs.ties.items():
        if name in pins_by_name:
            pins_by_tie.setdefault(tie, []).append(pins_by_name[name])

    options = [option for option in row.installs.options if "://" not in option]
    comment = "These come from this address alone, since anyone could take their names on PyPI."
    steps = []
    for tie, pins in pins_by_tie.items():
        source = f"--index-url {shlex.quote(tie.url)}"
        if tie.is_flat:
            source = f"--find-links {shlex.quote(tie.url)}"
        steps.append(PipStep(["pip-tied", source], options + pins, helpers=["pip-locked", "pip-tied"], comment=comment))
    return steps


def install_own_packages(row: Row) -> list[PipStep]:
    """Installs the packages and requirements files that the matrix lists for the row."""
    if row.installs.obstacles:
        # The Dockerfile may be built without rocm-factory, and PyPI must not fill the gap.
        return [PipStep([f"echo {shlex.quote(_CANNOT_INSTALL)} >&2", "&& exit 1"])]
    if row.locked:
        steps = _install_locked_group(row, "environment")
        # A lock does not pin the project's own files, but it pins what they need.
        local = [requirement.text for requirement in row.installs.from_files if requirement.path]
        if local:
            steps.append(PipStep([INSTALL, "--no-deps"], local))
        if _builds_wheels(row):
            steps.append(_COMPLETE_LOCKED_EXTENSIONS)
    else:
        steps = _install_unlocked_files(row)
    for project in row.installs.computed:
        steps.append(_install_computed_dependencies(row, project))

    mounts = _list_project_mounts(row)
    if row.installs.needs_ssh:
        mounts += _SSH_MOUNTS
    return [replace(step, mounts=mounts) for step in steps]


def _builds_wheels(row: Row) -> bool:
    return any(extension.is_built_as_wheel for extension in row.builds)


def _install_unlocked_files(row: Row) -> list[PipStep]:
    installs = row.installs
    steps = []
    if installs.hashed:
        steps.append(PipStep([INSTALL, "--no-deps", f"--requirement {_ROW_FILES}/hashed.txt"]))
    if installs.words or installs.plain or _builds_wheels(row):
        command = _start_resolving_install(row)
        comment = ""
        if _builds_wheels(row):
            command.append(_EXTENSIONS)
            comment = "The extensions are installed already, so asking for them brings only what they need at run time."
        if installs.plain:
            command.append(f"--requirement {_ROW_FILES}/requirements.txt")
        if installs.limits:
            command.append(f"--constraint {_ROW_FILES}/limits.txt")
        steps.append(PipStep(command, installs.words, comment=comment))
    if steps:
        steps[0] = replace(steps[0], files=list(_list_unlocked_files(row)))
    pins = {name: _merge_lines(name, installs.from_files) for name in installs.ties}
    return [*_install_tied_packages(row, pins), *steps]


def _merge_lines(name: str, requirements: Sequence[FileRequirement]) -> str:
    """Several files or extras may name one package. A line with hashes is exact, so it stands for them all."""
    lines = [wanted for wanted in requirements if wanted.name == name]
    for line in lines:
        if line.hashes:
            return " --hash=".join([line.text, *line.hashes])
    merged = Requirement(name)
    for line in lines:
        requirement = Requirement(line.text)
        merged.specifier &= requirement.specifier
        merged.extras |= requirement.extras
    return str(merged)


def _install_computed_dependencies(row: Row, project: Computed) -> PipStep:
    """Installs what a project's build script asks for, and not the project."""
    target = posixpath.normpath(f"{PROJECT_MOUNT}/{project.folder}")
    if project.extras:
        target += f"[{','.join(project.extras)}]"
    supplied = dict.fromkeys([*row.resolved.wheels.versions, "triton"])
    listing = ["list-dependencies", shlex.quote(target), *supplied, "> /tmp/dependencies.txt"]
    install, *options = _start_resolving_install(row)
    command = [*listing, f"&& {install}", *options, "--requirement /tmp/dependencies.txt"]
    return PipStep([*command, "&& rm /tmp/dependencies.txt"], helpers=["list-dependencies"])


def _start_resolving_install(row: Row) -> list[str]:
    """pip may choose versions here, so it must be kept from replacing a tied package with a public one."""
    if row.installs.ties:
        return [INSTALL, f"--constraint {_TIED_VERSIONS}"]
    return [INSTALL]


def _list_project_mounts(row: Row) -> list[str]:
    if row.installs.project_files:
        return [_PROJECT_MOUNT]
    return []


def install_flavor_packages(row: Row, flavor: Flavor) -> list[PipStep]:
    if not flavor.packages:
        return []
    if row.locked:
        return _install_locked_group(row, flavor.name)
    return [PipStep(_start_resolving_install(row), flavor.packages)]


def fetch_flavor_packages(row: Row, flavor: Flavor) -> PipStep | None:
    """Installs them into a Python that has nothing of the row's. Those that are tied to an index are left out."""
    if not flavor.packages:
        return None
    if not row.locked:
        return install_from_pypi(flavor.packages)
    if not list_locked_requirements(row, flavor.name):
        return None
    return _install_locked_group(row, flavor.name)[0]


def render_requirement_files(catalog: Catalog, row: Row) -> dict[str, str]:
    """Returns the text of each file that the steps read, by its name in the row's folder."""
    files = _list_unlocked_files(row)
    if row.locked:
        files = _list_locked_files(catalog, row)
    return {name: "\n".join(lines) + "\n" for name, lines in files.items()}


def _list_unlocked_files(row: Row) -> dict[str, Sequence[str]]:
    """Returns the lines of the user's requirements files, less what the row supplies."""
    installs = row.installs
    files = {"requirements.txt": installs.plain, "hashed.txt": installs.hashed, "limits.txt": installs.limits}
    return {name: lines for name, lines in files.items() if lines}


def _list_locked_files(catalog: Catalog, row: Row) -> dict[str, Sequence[str]]:
    """Returns the lock's pins for each step, below the options of the user's requirements files."""
    distinct_lines = dict.fromkeys([*row.installs.plain, *row.installs.hashed])
    options = [line for line in distinct_lines if line.startswith("-")]
    files: dict[str, Sequence[str]] = {}
    for group in ("base", "environment", *catalog.flavors.added_packages):
        requirements = list_locked_requirements(row, group)
        if requirements:
            files[_name_locked_file(group)] = [*options, *requirements]
    return files


def _install_locked_group(row: Row, group: str) -> list[PipStep]:
    if not row.locked:
        return []
    steps = []
    if list_locked_requirements(row, group):
        name = _name_locked_file(group)
        command = ["pip-locked install --no-cache-dir --"]
        steps.append(PipStep(command, [f"{_ROW_FILES}/{name}"], files=[name], mounts=_list_project_mounts(row)))
    pins = {name: pin.format_requirement(name) for name, pin in row.locked.groups.get(group, {}).items()}
    return steps + _install_tied_packages(row, pins)


def _name_locked_file(group: str) -> str:
    return f"locked-{group}.txt"
