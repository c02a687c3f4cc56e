"""The types of a row's parts: its extensions, and its packages that need more than `pip install`."""

from collections.abc import Mapping
from typing import NamedTuple

from rocm_factory._catalog.fields import parse_version
from rocm_factory._catalog.lock import BUILD_GROUP, Pin
from rocm_factory._catalog.model import Catalog, Extension, OptionValue, Package
from rocm_factory._catalog.recipe import Recipe
from rocm_factory._matrix.recipe_values import is_ssh_repo
from rocm_factory._plan.origins import FULL_COMMIT, Origin
from rocm_factory._plan.remarks import Remarks


class PlannedExtension(NamedTuple):
    facts: Extension
    """Its recipe includes what the matrix adds."""
    version: str
    """Empty if only the build can tell."""
    repo: str
    ref: str
    """This and `repo` are empty unless the source is in git."""
    commit: str | None
    """The commit that a lock pins `ref` to."""
    folders: tuple[str, ...]
    gpus: tuple[str, ...]
    options: Mapping[str, OptionValue]
    wheels: tuple[str, ...]
    """The ready-made wheels to install from the row's own source. Empty if the extension is compiled."""
    libraries: str | None
    probe: str | None
    remarks: Remarks
    origin: Origin = Origin()
    pure_wheel: str | None = None
    """A package to install beside `wheels`. It holds no kernels, so PyPI's copy will do."""
    path: str | None = None
    """The project's folder that holds its source."""
    index_url: str | None = None
    """Where its stage downloads a published wheel from, in place of compiling."""
    is_version_given: bool = False
    """The matrix names the version."""
    own_build_requires: tuple[str, ...] = ()
    """Those of its recipe's that the matrix gives."""
    address: str | None = None
    """Where its source archive or its wheel is, if a line of `packages` says so."""
    specifier: str = ""
    """The versions on PyPI that will do, if `version` is empty."""

    @property
    def recipe(self) -> Recipe:
        return self.facts.recipe

    @property
    def title(self) -> str:
        return f"{self.facts.name} {self.version}".strip()

    def list_unwanted(self, catalog: Catalog) -> list[str]:
        """List the requirements of its own that are not installed. The row has its own torch."""
        return [*catalog.rules.family, *self.facts.without]

    @property
    def is_from_pypi(self) -> bool:
        """Whether it is built from a source archive there."""
        return not (self.ref or self.path or self.wheels or self.index_url or self.address)

    @property
    def downloads_wheel(self) -> bool:
        """Whether its stage downloads a wheel in place of compiling."""
        return bool(self.index_url) or _is_wheel_address(self.address)

    @property
    def is_built_as_wheel(self) -> bool:
        return bool(self.facts.distribution) and not self.wheels

    @property
    def exact_version(self) -> str | None:
        """The version that the result is sure to have. A branch or a folder may give any."""
        if self.facts.template or self.is_from_pypi or self.index_url:
            public_version, _, _ = self.version.partition("+")
            return public_version
        return None

    @property
    def lock_group(self) -> str:
        """Where a locked row has the pin of its archive. The other groups are named for steps, such as `base`."""
        if self.facts.is_package:
            return self.facts.name
        return f"extension.{self.facts.name}"

    @property
    def build_group(self) -> str | None:
        """Where a locked row has the pins of its build requirements. None if its stage installs none."""
        if self.wheels or self.downloads_wheel or not self.recipe.build_requires:
            return None
        return BUILD_GROUP + self.facts.name

    @property
    def is_pinned_as_package(self) -> bool:
        """Whether its line under `packages` names its source, which such a line cannot do for a folder or for ssh."""
        return self.facts.is_package and not self.path and not self.needs_ssh

    @property
    def needs_ssh(self) -> bool:
        return is_ssh_repo(self.repo)

    @property
    def is_ready_made(self) -> bool:
        return bool(self.wheels)

    @property
    def fallback_gpus(self) -> tuple[str, ...]:
        """Always empty, because an extension has no second back end."""
        return ()

    @property
    def has_kernels(self) -> bool:
        if not self.gpus:
            return False  # the row has only its package's other back end
        return not any(option.skips_kernels and self.options[name] for name, option in self.facts.options.items())

    @property
    def compiles(self) -> bool:
        return self.has_kernels and not self.wheels and not self.downloads_wheel

    @property
    def serves_any_python(self) -> bool:
        """Whether one build of it can be installed on every Python."""
        if not self.facts.distribution:
            return True
        if not self.facts.any_python or self.options.get("per_python"):
            return False
        return parse_version(self.version) >= parse_version(self.facts.any_python)

    def follow_pin(self, pin: Pin) -> "PlannedExtension":
        """Take the version or the commit that a lock has for a package."""
        if pin.version:
            return self._replace(version=pin.version)
        if self.ref and pin.url:
            return self._replace(commit=FULL_COMMIT.findall(pin.url.partition("#")[0])[-1])
        return self

    def as_json(self) -> dict[str, object]:
        described: dict[str, object] = {"version": self.version, "gpus": self.gpus, "repo": self.repo, "ref": self.ref}
        if self.path:
            described["path"] = self.path
        return described


class PlannedPackage(NamedTuple):
    facts: Package
    requirement: str
    specifier: str
    url: str | None
    index_url: str | None
    gpus: tuple[str, ...]
    """The GPUs that get its own kernels."""
    fallback_gpus: tuple[str, ...]
    """The GPUs that its other back end serves."""
    env: Mapping[str, str]
    origin: Origin
    remarks: Remarks
    build: PlannedExtension | None = None
    """How its wheel is made, if a preset does that."""

    @property
    def is_ready_made(self) -> bool:
        return self.is_wheel

    @property
    def has_both_back_ends(self) -> bool:
        return bool(self.gpus and self.fallback_gpus)

    @property
    def template(self) -> str | None:
        """The template of the stage that builds it, or None if pip installs it or a preset builds it."""
        if self.facts.only_by_url and not self.url:
            return None
        return self.facts.template

    @property
    def has_own_stage(self) -> bool:
        return bool(self.template or self.build)

    @property
    def is_wheel(self) -> bool:
        return _is_wheel_address(self.url)

    @property
    def has_known_requirements(self) -> bool:
        """False for source code at an address whose requirements can be read only by building it."""
        return not self.url or self.is_wheel or bool(self.facts.requires or self.facts.no_deps)


def _is_wheel_address(address: str | None) -> bool:
    if not address:
        return False
    return address.partition("#")[0].endswith(".whl")
