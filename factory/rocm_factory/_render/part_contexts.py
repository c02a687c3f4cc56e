"""What the templates in extensions/ and packages/ can ask about the part that they build."""

import posixpath
from collections.abc import Sequence
from dataclasses import dataclass, replace

from rocm_factory._catalog.model import Catalog
from rocm_factory._plan.kernel_choice import find_kernel_choice
from rocm_factory._plan.model import PlannedExtension, PlannedPackage, Row
from rocm_factory._plan.recipes import fill_variables
from rocm_factory._render import pip_steps
from rocm_factory._render.pip_steps import BuildArgument, PipStep

# A build that is told no version asks git, but the copy of a folder has no history.
_UNKNOWN_VERSION = "0+unknown"


@dataclass(frozen=True)
class BuildStage:
    """The start of the stage that builds a part."""

    name: str
    """The part's stages are called <name>-build, <name>-checked and <name>-built."""
    parent: str
    requirements: PipStep | None
    """Installs what the parent's torch still needs in order to be imported."""

    def name_result(self, *, is_checked: bool) -> str:
        """Returns the stage that the result is copied from. Copying from the check is what makes the check run."""
        if is_checked:
            return f"{self.name}-checked"
        return f"{self.name}-build"


def _make_build_stage(row: Row, name: str, python: str | None) -> BuildStage:
    """`python` is that of the torch to build against, or None for a part that needs no torch."""
    if python is None and row.resolved.release.sdk_url:
        return BuildStage(name, "sdk", None)
    if python is None:
        return BuildStage(name, "toolchain", None)
    requirements = pip_steps.list_torch_requirements(row, python)
    if not requirements:
        return BuildStage(name, f"wheels-{python}", None)
    return BuildStage(name, f"wheels-{python}", pip_steps.install_from_pypi(requirements))


class ExtensionContext:
    """The value of `extension` in a template."""

    def __init__(self, catalog: Catalog, row: Row, planned: PlannedExtension, builder_python: str | None) -> None:
        self._row = row
        self._planned = planned
        self.name = planned.facts.name
        self.summary = f"Builds {planned.title} from its source."
        if not planned.gpus:
            self.summary = f"Makes the wheel of {planned.title}, with no compiled kernels."
        if planned.downloads_wheel:
            self.summary = f"Downloads the published wheel of {self.name}."
        self.template = f"extensions/{planned.facts.template or 'recipe'}.j2"
        self.path = planned.path
        self.needs_ssh = planned.needs_ssh
        self.is_from_archive = planned.is_from_pypi or bool(planned.address)
        self.kernel_files = planned.facts.kernel_files
        self.python_path = planned.facts.python_path
        self.unwanted = planned.list_unwanted(catalog)
        self.stage = _make_build_stage(row, self.name.replace("_", "-"), builder_python)
        self.version = planned.version
        self.repo = planned.repo
        self.revision = planned.commit or planned.ref
        self.folders = planned.folders
        self.gpus = planned.gpus
        self.libraries = planned.libraries
        self.has_kernels = planned.has_kernels
        self.result_stage = self.stage.name_result(is_checked=self.has_kernels)
        self.is_ready_made = planned.is_ready_made
        self.needs_build_tools = planned.facts.needs_build_tools
        self.more_steps = planned.facts.more_steps
        self.options = planned.options
        self.kernel_choice = find_kernel_choice(planned)
        self.gb_per_job = planned.recipe.job_size_gb
        self.apt_packages = planned.recipe.apt
        self.build_requires = planned.recipe.build_requires
        self.needed = [ExtensionContext(catalog, row, needed, None) for needed in row.list_needed_extensions(planned)]
        """The extensions to install before it is compiled."""

    @property
    def variables(self) -> dict[str, str]:
        version = self.version
        if self.path and not version:
            version = _UNKNOWN_VERSION
        return fill_variables(self._planned.recipe, self.gpus, version)

    @property
    def source_folder(self) -> str:
        """Where its top build file is, once `fetch-source` has run."""
        return "/".join(["/src", self.name, *self.folders[:1]])

    @property
    def build_folder(self) -> str:
        """The folder that pip builds."""
        return posixpath.join(self.source_folder, self._planned.recipe.subdirectory or "").rstrip("/")

    @property
    def repo_argument(self) -> BuildArgument:
        return BuildArgument(self.name.replace("-", "_").upper() + "_REPO", self.repo)

    @property
    def archive(self) -> list[str]:
        """Its name, the address or version of its source archive, and the hashes that a lock has for that."""
        planned = self._planned
        words = [str(planned.facts.distribution), planned.address or self.version or planned.specifier]
        if self._row.locked:
            for pin in self._row.locked.groups.get(self._planned.lock_group, {}).values():
                words += pin.hashes
        return words

    @property
    def download_published(self) -> PipStep | None:
        planned = self._planned
        if not planned.downloads_wheel:
            return None
        options = ["download --no-cache-dir --only-binary :all: --dest /wheels"]
        requirement = f"{planned.facts.distribution} @ {planned.address}"
        address = None
        if planned.index_url:
            address = BuildArgument(self.name.replace("-", "_").upper() + "_INDEX", planned.index_url)
            options.append(f"--index-url {address.reference}")
            requirement = f"{planned.facts.distribution}=={self.version}"
        pins = pip_steps.list_locked_requirements(self._row, self._planned.lock_group)
        if pins:
            return PipStep(["pip-locked", *options, "--"], pins, address)
        return PipStep(["online pip", *options, "--no-deps"], [requirement], address)

    @property
    def install_locked_build_requirements(self) -> PipStep | None:
        group = self._planned.build_group
        if not self._row.locked or not group or not self._row.locked.groups.get(group):
            return None
        pins = [pin.format_requirement(name) for name, pin in self._row.locked.groups[group].items()]
        comment = "The lock's versions of what the next step asks for."
        return PipStep(["pip-locked install --no-cache-dir --"], pins, comment=comment)

    @property
    def has_one_gpu(self) -> bool:
        return len(self.gpus) == 1

    def has_gpu_of(self, family: str) -> bool:
        """Whether a GPU's name starts like this, as in gfx10."""
        return any(gpu.startswith(family) for gpu in self.gpus)

    def list_option(self, name: str) -> Sequence[str]:
        """Returns an option's values as the arguments of a command. One that is not set has none."""
        value = self.options[name]
        if not value:
            return []
        if isinstance(value, tuple):
            return [str(item) for item in value]
        return [str(value)]

    def list_kernel_option(self, name: str) -> Sequence[str]:
        """Returns the values of an option that chooses kernels, or none if no kernels are built."""
        if not self.has_kernels:
            return []
        return self.list_option(name)

    def is_narrowed_by(self, name: str) -> bool:
        """Whether a list option asks for less than `all`."""
        return "all" not in self.list_option(name)

    @property
    def install_ready_made(self) -> PipStep:
        pins = pip_steps.list_locked_pins(self._row, self.name) or self._planned.wheels
        return pip_steps.install_from_source(self._row, pins)

    @property
    def install_pure_wheel(self) -> PipStep | None:
        if not self._planned.pure_wheel:
            return None
        return pip_steps.install_pure_wheel(self._row, self._planned.pure_wheel)


class PackageContext:
    """The value of `package` in a template."""

    def __init__(self, row: Row, planned: PlannedPackage) -> None:
        self._row = row
        self._planned = planned
        self.name = planned.facts.name
        self.template = f"packages/{planned.template}.j2"
        self.stage = _make_build_stage(row, self.name, row.resolved.python)
        self.gpus = planned.gpus
        self.has_kernels = False
        """The finished image's check looks at those, since the stage compiles little or nothing."""
        self.result_stage = self.stage.name_result(is_checked=False)
        self.has_url = bool(planned.url)
        self.has_url_of_source = self.has_url and not planned.is_wheel
        self.is_locked = bool(pip_steps.list_locked_requirements(row, self.name))
        self.name_sets = planned.facts.names or ((self.name,),)
        """The names of its wheels. A package that was renamed has several sets, the newest first."""
        self.install = pip_steps.install_built_package(row, planned)

    def list_requirements(self, names: Sequence[str]) -> list[str]:
        """Asks for each of these wheels at the version that the row wants."""
        return [name + self._planned.specifier for name in names]

    def fetch(self, options: Sequence[str]) -> PipStep:
        """Runs pip for the package. `options` starts with `wheel` or `download`."""
        return pip_steps.fetch_package(self._row, self._planned, options)

    def fetch_from_own_index(self, options: Sequence[str]) -> PipStep:
        variable = self.name.replace("-", "_").upper() + "_INDEX"
        address = BuildArgument(variable, str(self._planned.index_url))
        return replace(self.fetch([*options, f"--index-url {address.reference}"]), address=address)
