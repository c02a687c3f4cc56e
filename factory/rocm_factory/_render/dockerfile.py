"""One row's Dockerfile, and the plan that its image is checked against."""

import json
from typing import Any

from .._catalog.model import Catalog
from .._matrix.model import Matrix
from .._plan.model import PlannedPackage, Resolved, Row
from .devcontainer import image_metadata
from .jinja import template
from .places import base_images, mirrored_image, mirrors_argument, row_folder, support_folder


def dockerfile(catalog: Catalog, matrix: Matrix, row: Row) -> str:
    resolved, additions = row.resolved, row.additions
    images = base_images(catalog, row)
    pins = [f"{name}=={version}" for name, version in resolved.wheels.versions.items()]
    built = [f"{each.facts.distribution}=={each.version}" for each in resolved.extensions if each.facts.distribution]
    build_env = {"HIP_PLATFORM": "amd", "PYTORCH_ROCM_ARCH": ";".join(resolved.gpus)}
    facts = row.as_json() | {role: mirrored_image(name, matrix.mirrors) for role, name in images.items()}
    return template("Dockerfile.j2").render(
        facts,
        folder=row_folder(matrix, row),
        support=support_folder(matrix),
        mirrors=mirrors_argument(matrix.mirrors),
        custom_base=bool(additions.base or additions.runtime_base),
        copies_rocm=images["runtime_base"] != images["base"],
        find_links=resolved.release.find_links,
        hip=resolved.release.hip,
        torch_pins=pins[:2],
        companion_pins=pins[2:],
        numpy=resolved.numpy,
        constraints=[*pins, *built, resolved.numpy],
        gpus_listed=resolved.gpus_listed,
        build_env={name: value for name, value in build_env.items() if name not in additions.env},
        extensions=resolved.extensions,
        additions=additions,
        packages=resolved.packages,
        installs=row.installs,
        requirement_files=list(requirement_files(row)),
        allowed=sorted(
            {*additions.allow, *(name for each in resolved.packages if each.template for name in _names(each))}
        ),
        guard_on=f"rocm-guard allow --only {' '.join(additions.allow)}" if additions.allow else "rocm-guard on",
        keeps_compiler=any(each.facts.compiler for each in resolved.packages),
        image_env={name: value for each in resolved.packages for name, value in each.env.items()} | dict(additions.env),
        devcontainer_metadata=json.dumps([image_metadata()], separators=(",", ":")),
    )


def _names(package: PlannedPackage) -> list[str]:
    """Those of its wheels."""
    return [name for name in (package.facts.name, *package.facts.aliases) if name.startswith(package.facts.name)]


def requirement_files(row: Row) -> dict[str, str]:
    """The row's requirements files in one, less what the row supplies."""
    installs = row.installs
    files = {"requirements.txt": installs.plain, "hashed.txt": installs.hashed, "limits.txt": installs.limits}
    return {name: "".join(f"{line}\n" for line in lines) for name, lines in files.items() if lines}


def torch_source(resolved: Resolved) -> list[str]:
    """pip's options for torch's family."""
    return ["--find-links", str(resolved.release.find_links)]


def image_plan(catalog: Catalog, row: Row) -> dict[str, Any]:
    """What `rocm-verify image` holds an image to."""
    described = row.as_json()
    return {key: described[key] for key in ("id", "rocm", "python", "wheels", "gpus")} | {
        "hip": row.resolved.release.hip,
        "integrated_gpus": catalog.integrated_gpus,
        "gpus_listed": row.resolved.gpus_listed,
        "torch_source": torch_source(row.resolved),
        "packages": {
            each.facts.name: {
                "gpus": each.gpus,
                "distributions": each.facts.distributions or [each.facts.name],
                "files": each.facts.files,
                "libraries": each.facts.libraries if each.gpus else None,
                "compiler": each.facts.compiler,
                "probe": None if each.facts.probe_needs_gpu else each.facts.probe,
                "gpu_probe": each.facts.probe,
            }
            for each in row.resolved.packages
        },
        "extensions": {
            each.facts.name: {
                "version": each.version,
                "gpus": each.gpus,
                "flavors": each.facts.flavors,
                "distribution": each.facts.distribution,
                "libraries": each.facts.libraries if each.compiles else None,
                "files": each.facts.files,
                "probe": each.facts.probe,
            }
            for each in row.resolved.extensions
        },
    }
