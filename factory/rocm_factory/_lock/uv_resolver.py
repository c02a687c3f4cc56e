"""Pins a row's other Python packages: collects its requirements, has uv resolve them, and assigns them to steps."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from packaging.requirements import Requirement

from rocm_factory._addresses import remove_credentials
from rocm_factory._catalog.lock import LockedRow, Pin
from rocm_factory._catalog.model import Catalog
from rocm_factory._errors import FactoryError
from rocm_factory._in_image.guard.policy import Decision, decide
from rocm_factory._lock.demands import DemandReader, keep_wanted
from rocm_factory._lock.git_refs import pin_git_requirement
from rocm_factory._lock.remote_files import hash_download
from rocm_factory._lock.staged_packages import StagePinner
from rocm_factory._lock.uv_runner import Setting, UvRunner
from rocm_factory._lock.web import Web
from rocm_factory._plan.artifacts import choose_builder_python
from rocm_factory._plan.lock_drift import hash_package_inputs
from rocm_factory._plan.model import Installs, PlannedExtension, Row
from rocm_factory._plan.sources import format_mounted_address
from rocm_factory._resolve.network import Network
from rocm_factory._resolve.request import list_supplied_versions
from rocm_factory._resolve.uv_process import PylockPackage, PylockSource, find_pypi

# The version that uv is told for a package that is built from an address, whose real version is not known yet.
_UNKNOWN_VERSION = "9999"
_PYTHONS_WITH_SETUPTOOLS = ("3.9", "3.10", "3.11")


@dataclass
class _Collected:
    """What is known of a row's packages before uv runs."""

    supplied: dict[str, str]
    """The version of each package that does not come from PyPI, such as torch."""
    steps: dict[str, list[str]] = field(default_factory=dict)
    """The requirements of each install step, in the order in which the steps run."""
    staged: dict[str, dict[str, Pin]] = field(default_factory=dict)
    """The pins of each package that has a stage of its own."""
    staged_from_pypi: dict[str, Sequence[str]] = field(default_factory=dict)
    """The requirements of each such package that comes from PyPI, and so is left for uv to pin."""
    build_requirements: dict[str, Sequence[Requirement]] = field(default_factory=dict)
    """Those that each extension's own files name."""
    unread: list[str] = field(default_factory=list)

    @property
    def requirements(self) -> list[str]:
        requirements = []
        for step in self.steps.values():
            requirements += step
        return requirements


class Resolver:
    def __init__(
        self, web: Web, catalog: Catalog, hash_all: bool, project_folder: Path, old_rows: Mapping[str, LockedRow]
    ) -> None:
        self._old_rows = old_rows
        self._project_folder = project_folder
        self._web = web
        self._catalog = catalog
        self._hash_all = hash_all
        self._uv = UvRunner(web)
        pypi = find_pypi(Network(web.mirrors, web.secrets))
        self._reader = DemandReader(web, catalog, project_folder, pypi)

    def stop(self) -> None:
        self._uv.stop()

    def resolve(self, row: Row, old_pins: Mapping[str, Pin]) -> LockedRow:
        """Stay with the old pins wherever they still fit."""
        collected = self._collect(row, old_pins)
        decision = decide(self._catalog.rules, [], collected.supplied, row.additions.allow)
        supplied = collected.supplied | decision.placeholders
        setting = Setting(supplied, collected.staged_from_pypi, row.installs.limits, row.additions.omit)
        with self._uv.prepare_folder(setting) as folder:
            pins = self._run_uv(folder, row, collected, decision, old_pins)
            groups = self._assign_to_steps(folder, row, collected, pins)
        for extension in row.resolved.builds:
            if extension.build_group:
                declared = collected.build_requirements.get(extension.facts.name, ())
                groups[extension.build_group] = self._pin_build_requirements(row, extension, declared)
        return LockedRow(hash_package_inputs(row), groups, tuple(collected.unread))

    def _collect(self, row: Row, old_pins: Mapping[str, Pin]) -> _Collected:
        collected = _Collected(list_supplied_versions(row.resolved))
        environment = []
        for extension in row.resolved.builds:
            if extension.is_pinned_as_package:
                continue
            environment += _get_locked_requirements(row, extension.facts.name)
            if extension.facts.distribution:
                collected.supplied.setdefault(extension.facts.distribution, _UNKNOWN_VERSION)
            environment += self._collect_extension(collected, row, extension, old_pins)

        pinner = StagePinner(self._web, self._catalog, row, old_pins, self._hash_all)
        for package in row.resolved.packages:
            if package.build and not package.build.is_pinned_as_package:
                environment += package.facts.requires
                continue
            if not package.has_own_stage:
                continue
            pins, requirements = pinner.pin(package)
            environment += requirements
            if pins:
                collected.staged[package.facts.name] = pins
            else:
                collected.staged_from_pypi[package.facts.name] = package.facts.requires
            for name, pin in pins.items():
                collected.supplied[name] = pin.version or _UNKNOWN_VERSION

        installs = row.installs
        from_files = [requirement.text for requirement in installs.from_files]
        for line in (*installs.words, *installs.options, *from_files, *installs.addresses):
            requirement = line.replace(format_mounted_address(""), f"{self._project_folder.as_uri()}/")
            environment.append(pin_git_requirement(self._web, requirement, old_pins.values()))

        collected.steps["base"] = _list_base_requirements(row)
        collected.steps["environment"] = environment
        for flavor, names in self._catalog.flavors.added_packages.items():
            collected.steps[flavor] = list(names)
        return collected

    def _collect_extension(
        self, collected: _Collected, row: Row, extension: PlannedExtension, old_pins: Mapping[str, Pin]
    ) -> list[str]:
        """Return what it needs at run time. A repository's commit is pinned with the sources, and not here."""
        python = row.resolved.python
        file = self._reader.find_file(extension, python)
        if file:
            name = str(extension.facts.distribution)
            pin = self._get_old_group(row.id, extension.lock_group).get(name)
            if not pin or pin.version != extension.version or not pin.hashes:
                pin = Pin(extension.version, hashes=(file.hash or hash_download(self._web, file.url),))
            collected.staged[extension.lock_group] = {name: pin}

        demands = self._reader.read(extension, python)
        collected.build_requirements[extension.facts.name] = demands.build
        if not demands.is_whole:
            collected.unread.append(extension.facts.name)
        unwanted = {*extension.list_unwanted(self._catalog), *row.additions.omit}
        requirements = keep_wanted(demands.run_time, python, unwanted)
        return [pin_git_requirement(self._web, text, old_pins.values()) for text in requirements]

    def _pin_build_requirements(
        self, row: Row, extension: PlannedExtension, declared: Sequence[Requirement]
    ) -> dict[str, Pin]:
        """Its stage has a Python of its own, so these are resolved apart from the row's other packages."""
        python = choose_builder_python(self._catalog, row, extension) or row.resolved.python
        stage = row._replace(resolved=row.resolved._replace(python=python), installs=Installs())
        present = set(self._catalog.rules.family)
        present.update(str(needed.facts.distribution) for needed in row.list_needed_extensions(extension))
        group = str(extension.build_group)
        old_pins = self._get_old_group(row.id, group)
        asked = [Requirement(text) for text in extension.recipe.build_requires]
        wanted = keep_wanted([*asked, *declared], python, present)
        requirements = [pin_git_requirement(self._web, text, old_pins.values()) for text in wanted]

        # A new row takes the versions of the others, so that it can share their artifact.
        old_versions = {}
        for row_id in (*self._old_rows, row.id):
            for name, old in self._get_old_group(row_id, group).items():
                if old.version:
                    old_versions[name] = old.version
        limits = [row.resolved.numpy, *_get_locked_requirements(row, "torch")]
        with self._uv.prepare_folder(Setting({}, {}, limits, sorted(present))) as folder:
            self._uv.choose_versions(folder, stage, requirements, old_versions)
            packages = self._uv.list_packages(folder, stage, requirements)
        pins = {}
        for package in packages:
            name = package["name"]
            pins[name] = _choose_hashes(self._make_pin(package, requirements), (), old_pins.get(name))
        return pins

    def _get_old_group(self, row_id: str, group: str) -> Mapping[str, Pin]:
        if row_id not in self._old_rows:
            return {}
        return self._old_rows[row_id].groups.get(group, {})

    def _run_uv(
        self, folder: Path, row: Row, collected: _Collected, decision: Decision, old_pins: Mapping[str, Pin]
    ) -> dict[str, Pin]:
        """Return a pin for every package that the row does not supply itself."""
        requirements = collected.requirements
        old_versions = {name: pin.version for name, pin in old_pins.items() if pin.version}
        self._uv.choose_versions(folder, row, requirements, old_versions)

        local = {requirement.name for requirement in row.installs.from_files if requirement.path}
        pins = {}
        for package in self._uv.list_packages(folder, row, requirements):
            name = package["name"]
            if name in collected.supplied or name in local:
                continue
            if name in decision.refused:
                rule = decision.refused[name]
                raise FactoryError(
                    f"{row.id} would get {name}: {rule.why}.", f"{rule.instead} To have it anyway, add it to `allow`."
                )
            if name in decision.placeholders:
                pin = Pin(decision.placeholders[name])
            else:
                pin = self._make_pin(package, requirements)
            pins[name] = _choose_hashes(pin, _find_project_hashes(row, name), old_pins.get(name))
        return pins

    def _assign_to_steps(
        self, folder: Path, row: Row, collected: _Collected, pins: Mapping[str, Pin]
    ) -> dict[str, dict[str, Pin]]:
        """Give each step the pins that it needs and that no step before it installs."""
        groups = dict(collected.staged)
        for name in collected.staged_from_pypi:
            groups[name] = {name: pins[name]}

        for step in collected.steps:
            requirements = []
            installed = set(collected.staged_from_pypi)
            for earlier in self._list_earlier_steps(step):
                requirements += collected.steps.get(earlier, [])
                installed.update(groups.get(earlier, {}))
            requirements += collected.steps[step]
            if requirements == collected.requirements:
                needed = list(pins)
            else:
                needed = [package["name"] for package in self._uv.list_packages(folder, row, requirements)]
            groups[step] = {name: pins[name] for name in needed if name in pins and name not in installed}
        return groups

    def _list_earlier_steps(self, step: str) -> list[str]:
        """Return the steps that have run in an image by the time that this one does."""
        if step == "base":
            return []
        if step == "environment":
            return ["base"]
        return ["base", "environment", *self._catalog.flavors.list_included(step)]

    def _make_pin(self, package: PylockPackage, requirements: Sequence[str]) -> Pin:
        source = package.get("vcs") or package.get("archive")
        if not source:
            files = package.get("wheels") or [package["sdist"]]
            return Pin(package["version"], hashes=self._list_hashes(files))

        url = self._web.undo_mirror(remove_credentials(source.get("url", "")))
        subdirectory = source.get("subdirectory")
        if "commit-id" in source:
            return Pin(url=_find_git_address(f"git+{url}@{source['commit-id']}", subdirectory, requirements))
        return Pin(url=_add_subdirectory(url, subdirectory), hashes=self._list_hashes([source]))

    def _list_hashes(self, files: Sequence[PylockSource]) -> tuple[str, ...]:
        hashes = []
        for file in files:
            digits = file.get("hashes", {}).get("sha256")
            if digits:
                hashes.append(f"sha256:{digits}")
        if not hashes and self._hash_all:
            for file in files:
                url = file.get("url", "")
                if url.startswith("http"):
                    hashes.append(hash_download(self._web, self._web.undo_mirror(url)))
        return tuple(sorted(hashes))


def _list_base_requirements(row: Row) -> list[str]:
    resolved = row.resolved
    requirements = ["pip"]
    if not resolved.release.source.is_flat:
        requirements += ["packaging", "setuptools", "wheel"]  # to build the source archives of an index
    elif resolved.python in _PYTHONS_WITH_SETUPTOOLS:
        requirements.append("setuptools")  # a new venv has it, so it needs a pin
    requirements += [resolved.numpy, "pillow"]
    requirements += _get_locked_requirements(row, "torch")
    requirements += _get_locked_requirements(row, "compiler")
    return requirements


def _get_locked_requirements(row: Row, group: str) -> list[str]:
    """Return what a group of the locked wheels needs from PyPI."""
    if not row.resolved.locked:
        return []
    return list(row.resolved.locked.requires.get(group, ()))


def _find_project_hashes(row: Row, name: str) -> tuple[str, ...]:
    """Return the hashes that the project's own requirements give for a package."""
    for requirement in row.installs.from_files:
        if requirement.name == name and requirement.hashes:
            return tuple(sorted(requirement.hashes))
    return ()


def _choose_hashes(pin: Pin, project_hashes: tuple[str, ...], old: Pin | None) -> Pin:
    """A build is held to the project's own hashes, or else to those that the file had when it was first locked."""
    if project_hashes:
        return replace(pin, hashes=project_hashes)
    if old and old.target == pin.target and old.hashes:
        return old
    return pin


def _find_git_address(address: str, subdirectory: str | None, requirements: Sequence[str]) -> str:
    """uv drops the `ref` that `pin_git_requirement` put in the fragment, so take the address from the requirement."""
    pattern = re.escape(address) + r"#\S+"
    for candidate in re.findall(pattern, "\n".join(requirements)):
        candidate_subdirectory = "".join(re.findall("subdirectory=([^&]+)", candidate))
        if candidate_subdirectory == (subdirectory or ""):
            return str(candidate)
    return _add_subdirectory(address, subdirectory)


def _add_subdirectory(url: str, subdirectory: str | None) -> str:
    if not subdirectory:
        return url
    return f"{url}#subdirectory={subdirectory}"
