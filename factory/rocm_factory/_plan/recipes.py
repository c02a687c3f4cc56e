"""Joins what a matrix says of an extension with the catalog's preset, if there is one."""

import re
from collections.abc import Sequence

from packaging.version import Version

from rocm_factory._catalog.fields import parse_specifier, parse_version
from rocm_factory._catalog.model import Catalog, Extension, ExtensionVersion, PublishedWheel
from rocm_factory._catalog.recipe import Recipe
from rocm_factory._in_image.project.versions import VERSION_VARIABLES
from rocm_factory._matrix.model import ExtensionRequest
from rocm_factory._plan.model import PlannedExtension, Refusal, Remarks, is_in_series, refuse_as_impossible

# With no GPU present, many a setup.py builds only for the CPU unless FORCE_CUDA is set. It does so on ROCm too.
_PLAIN_RECIPE = Recipe(
    env=("FORCE_CUDA=1", "HIP_PLATFORM=amd", "PYTORCH_ROCM_ARCH={gpus:;}"),
    build_requires=("packaging", "setuptools", "wheel"),
)
# The copy of the source has no tags, from which setuptools-scm and its like would take the version.
_GIVEN_VERSION = Recipe(env=tuple(f"{name}={{version}}" for name in VERSION_VARIABLES))
_RELEASE_TAG = re.compile(r"v(?P<version>[0-9]+(\.[0-9]+)+((a|b|rc|\.post)[0-9]+)?)")
_GPUS = re.compile(r"\{gpus(:(?P<separator>[^{}]+))?\}")


def find_extension(catalog: Catalog, request: ExtensionRequest) -> Extension:
    extension = catalog.presets.get(request.name) or _describe_own_extension(request)
    recipe = extension.recipe.amend(request.recipe)
    if not extension.template:
        recipe = _PLAIN_RECIPE.amend(recipe)
    if not extension.template and request.version and (request.ref or request.path):
        recipe = _GIVEN_VERSION.amend(recipe)
    return extension._replace(recipe=recipe)


def add_release_variables(extension: Extension, release: ExtensionVersion, request: ExtensionRequest) -> Extension:
    """They mend the source of that one release, so a matrix's own source does not get them."""
    if request.ref or request.path:
        return extension
    return extension._replace(recipe=Recipe(env=release.env).amend(extension.recipe))


def name_version(extension: Extension, release: ExtensionVersion, request: ExtensionRequest) -> str:
    """The catalog's release says nothing of a matrix's own source. A preset's release tag, such as v0.26.0, does."""
    if extension.template or not (request.ref or request.path):
        return release.version
    if request.version:
        return request.version
    tag = _RELEASE_TAG.fullmatch(request.ref or "")
    if tag and extension.repo:
        return str(Version(tag["version"]))
    return ""


def _describe_own_extension(request: ExtensionRequest) -> Extension:
    return Extension(
        request.name,
        cost="the time depends on its source",
        versions=(ExtensionVersion(request.version or ""),),
        gpus=request.gpus,
        why_not="its recipe's `gpus` has none of them",
        instead="add them there, or give it a block of its own",
        doubt="its recipe is the matrix's own, so only a build can tell whether it works",
        distribution=request.name,
    )


def fit_to_row(
    planned: PlannedExtension, request: ExtensionRequest, python: str, torch: Version
) -> PlannedExtension | Refusal:
    """Take a published wheel if one is made for this very torch. Otherwise check that the release suits the row."""
    name = planned.facts.name
    wheel = _find_published_wheel(planned.facts, request, python, torch)
    if wheel:
        doubt = (
            f"{name} is the wheel at {wheel.index_url}, which is made for this torch, but the catalog has not seen it."
        )
        return planned._replace(
            facts=planned.facts._replace(without=planned.facts.without + wheel.without),
            version=wheel.version,
            repo="",
            ref="",
            commit=None,
            index_url=wheel.index_url,
            remarks=Remarks(planned.remarks.notes, doubts=(f"{doubt} `from_source: true` compiles it instead.",)),
        )
    if planned.facts.template or request.ref or request.path:
        return planned

    releases = [release for release in planned.facts.versions if release.version == planned.version]
    for release in releases:
        if python not in parse_specifier(release.python):
            return refuse_as_impossible(f"{planned.title} needs Python {release.python}.")
    if releases and not any(suits_torch(release, torch) for release in releases):
        doubt = f"{planned.title} is made for torch {releases[-1].torch}."
        return planned._replace(remarks=planned.remarks + Remarks(doubts=(doubt,)))
    return planned


def suits_torch(release: ExtensionVersion, torch: Version) -> bool:
    return not release.torch or is_in_series(release.torch, [f"{torch.major}.{torch.minor}"])


def _find_published_wheel(
    extension: Extension, request: ExtensionRequest, python: str, torch: Version
) -> PublishedWheel | None:
    changes_the_build = request.recipe.env or request.recipe.build_requires or request.recipe.needs
    names_a_source = request.version or request.ref or request.path
    if changes_the_build or names_a_source or dict(request.options).get("from_source"):
        return None
    for wheel in extension.published:
        if parse_version(wheel.torch) == torch and wheel.python == python:
            return wheel
    return None


def fill_variables(recipe: Recipe, gpus: Sequence[str], version: str) -> dict[str, str]:
    """Put in {version} and {gpus}. The GPUs are joined by commas, or by what follows a colon, as in {gpus:;}.

    A variable is left out if there is nothing to put in, so that the source's own default holds.
    """

    def join_gpus(placeholder: re.Match[str]) -> str:
        separator = placeholder["separator"] or ","
        return separator.join(gpus)

    variables = {}
    for name, value in recipe.variables.items():
        if not gpus and _GPUS.search(value):
            continue
        if not version and "{version}" in value:
            continue
        with_gpus = _GPUS.sub(join_gpus, value)
        variables[name] = with_gpus.replace("{version}", version)
    return variables
