"""The JSON files that pass between the host and an image. Old images keep theirs, so a key's meaning is fixed."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Literal, TypedDict, cast

HOME = Path("/opt/rocm-factory")
PLAN_PATH = HOME / "plan.json"
MANIFEST_PATH = HOME / "manifest.json"
OMIT_PATH = HOME / "omit.txt"
"""The packages that installers leave out, one on each line. An image that omits none has no such file."""
EXTENSIONS_PATH = HOME / "extensions.txt"
"""A line `DISTRIBUTION  # NAME` for each extension whose wheel the build has made. pip can read it too."""

RocmPlace = Literal["image", "torch", "packages"]
"""Where ROCm's libraries are: in the image's /opt/rocm, in torch's own wheel, or in Python packages of their own."""


class PackagePlan(TypedDict):
    """What is checked of a package that has an entry in packages.toml."""

    gpus: Sequence[str]
    distributions: Sequence[str]
    """One of these must be installed."""
    files: Sequence[str]
    libraries: str | None
    """A glob of the libraries that must hold kernels for the GPUs."""
    compiler: bool
    """Whether it compiles kernels at run time."""
    probe: str | None
    """Python code that must run without a GPU."""
    gpu_probe: str
    """Python code that must run with one."""


class RecipePlan(TypedDict):
    """What is checked of an extension that has no steps of its own."""

    module: str | None
    kernel_files: str | None
    """A glob that must match for each GPU, for which {gpu} stands. Without it, its libraries must hold kernels."""


class _OptionalChecks(TypedDict, total=False):
    compiler: bool
    """It compiles kernels at run time."""
    recipe: RecipePlan


class ExtensionPlan(_OptionalChecks):
    """What is checked of an extension."""

    version: str | None
    gpus: Sequence[str]
    flavors: Sequence[str]
    distribution: str | None
    libraries: str | None
    files: Sequence[str]
    probe: str | None


class _KernelChoices(TypedDict, total=False):
    kernel_choices: Mapping[str, Mapping[str, object]]
    """The options that leave kernels out, by the extension that has any. Without this key, all are whole."""


class ThinningPlan(TypedDict):
    gpus: Sequence[str]
    flavors: Sequence[str]


class _PlannedThinning(TypedDict, total=False):
    thin: ThinningPlan
    """Without this key, no flavor is thinned."""


class ImagePlan(_KernelChoices, _PlannedThinning):
    """plan.json: what `render` expects a row's images to hold."""

    id: str
    rocm: str
    python: str
    wheels: Mapping[str, str]
    """The version of torch and of each package that comes with it."""
    gpus: Sequence[str]
    hip: str | None
    rocm_in: RocmPlace
    per_gpu: bool
    """Whether torch keeps its kernels in a package for each GPU."""
    integrated_gpus: Sequence[str]
    gpus_listed: bool
    """Whether the matrix names the GPUs, which makes a missing one an error."""
    torch_source: Sequence[str]
    """The options that make pip look where torch came from."""
    packages: Mapping[str, PackagePlan]
    extensions: Mapping[str, ExtensionPlan]
    omit: Sequence[str]
    """The packages that must be absent. The plans of older images lack this key and the next."""
    named: Sequence[str]
    """The packages that the row asks for by name, and so must be able to import."""


class TorchRecord(TypedDict, total=False):
    """What was read from torch. It is empty if torch is missing, and has no `gpus` if torch is the wrong build."""

    version: str | None
    hip: str | None
    cuda: str | None
    gpus: list[str]


class ExtensionRecord(TypedDict, total=False):
    commit: str | None
    libraries: dict[str, list[str]]
    """The GPU targets in each library, by its path."""
    version: str | None


class PackageSet(TypedDict):
    """The versions that an environment should have, and the options that make pip find torch's among them."""

    torch_source: Sequence[str] | None
    packages: Mapping[str, str]


class ThinningRecord(TypedDict):
    gpus: Sequence[str]
    libraries: dict[str, dict[str, int]]
    """The sizes `before` and `after` of each thinned library, by its path."""
    left: dict[str, str]
    """Why each of the others still has other GPUs' code, by its path."""


class _RecordedThinning(TypedDict, total=False):
    thinned: ThinningRecord
    """Without this key, the image is not thinned."""


class Manifest(PackageSet, _KernelChoices, _RecordedThinning):
    """manifest.json: what the build's final check found in the image."""

    format: int
    id: str
    flavor: str
    rocm: str | None
    python: str
    torch: TorchRecord
    extensions: dict[str, ExtensionRecord]
    stack: bool
    """Whether torch is in the stack. An older image lacks this key, and has torch in /opt/venv."""


class GuardState(TypedDict):
    """guard/state.json: what the guard holds while it is on."""

    pins: dict[str, str]
    placeholders: dict[str, str]
    refused: list[str]
    limits: list[str]
    allowed: list[str]


def read_plan() -> ImagePlan:
    """Reads the plan of the image that this runs in."""
    return cast("ImagePlan", json.loads(PLAN_PATH.read_bytes()))


def read_installed_extensions() -> dict[str, str]:
    """Returns the distribution of each extension in the image that this runs in, by the extension's name."""
    if not EXTENSIONS_PATH.exists():
        return {}
    distributions = {}
    for line in EXTENSIONS_PATH.read_text().splitlines():
        distribution, _, name = line.partition("  # ")
        distributions[name] = distribution
    return distributions


def parse_manifest(data: bytes) -> Manifest | None:
    """Returns None for a file that is not a manifest."""
    try:
        manifest = json.loads(data)
    except ValueError:
        return None
    if not isinstance(manifest, dict) or not isinstance(manifest.get("packages"), dict):
        return None
    return cast("Manifest", manifest)
