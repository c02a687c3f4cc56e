"""One row's Dockerfile, and the plan that its image is checked against."""

import re
import shlex
import textwrap
from collections.abc import Mapping
from functools import cache
from typing import Any

import jinja2

from .._catalog.model import Catalog
from .._matrix.model import Matrix
from .._matrix.values import MIRROR_ALIASES
from .._plan.model import Row
from .._shipped import shipped


def row_folder(matrix: Matrix, row: Row) -> str:
    return f"{matrix.images_folder}/{row.id}"


def support_folder(matrix: Matrix) -> str:
    return f"{matrix.images_folder}/_factory"


def mirrors_argument(mirrors: Mapping[str, str]) -> str:
    """The MIRRORS build argument: all but the mirrors of images."""
    return " ".join(f"{old}={new}" for old, new in sorted(mirrors.items()) if "://" in old or old in MIRROR_ALIASES)


def mirrored_image(name: str, mirrors: Mapping[str, str]) -> str:
    first, slash, _ = name.partition("/")
    has_registry = slash and (first == "localhost" or "." in first or ":" in first)
    full = name if has_registry else f"docker.io/{name}" if slash else f"docker.io/library/{name}"
    prefixes = [prefix for prefix in mirrors if re.match(rf"{re.escape(prefix)}(/|[:@][^/]*$|$)", full)]
    return mirrors[prefix] + full[len(prefix) :] if (prefix := max(prefixes, key=len, default="")) else name


def base_images(catalog: Catalog, row: Row) -> dict[str, str]:
    """The images that a row starts from, before any mirror."""
    additions, release = row.additions, row.resolved.release
    return {
        "base": additions.base or release.base,
        # Which plain system matches a user's own base is not known.
        "runtime_base": additions.runtime_base or additions.base or release.runtime_base,
        "micromamba_image": catalog.micromamba_image,
    }


def dockerfile(catalog: Catalog, matrix: Matrix, row: Row) -> str:
    resolved, additions = row.resolved, row.additions
    images = base_images(catalog, row)
    pins = [f"{name}=={version}" for name, version in resolved.wheels.versions.items()]
    built = [f"{each.facts.distribution}=={each.version}" for each in resolved.extensions if each.facts.distribution]
    build_env = {"HIP_PLATFORM": "amd", "PYTORCH_ROCM_ARCH": ";".join(resolved.gpus)}
    facts = row.as_json() | {role: mirrored_image(name, matrix.mirrors) for role, name in images.items()}
    return _template().render(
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
    )


def image_plan(row: Row) -> dict[str, Any]:
    """What `rocm-verify image` holds an image to."""
    described = row.as_json()
    return {key: described[key] for key in ("id", "rocm", "python", "wheels", "gpus")} | {
        "hip": row.resolved.release.hip,
        "gpus_listed": row.resolved.gpus_listed,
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


def _quoted(text: str) -> str:
    """Text for ENV, ARG or LABEL, in which nothing is expanded."""
    return '"' + re.sub(r'([\\"$])', r"\\\1", text) + '"'


@cache
def _comment(text: str) -> str:
    return textwrap.fill(text, 116, initial_indent="# - ", subsequent_indent="#   ", break_long_words=False)


@cache
def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(shipped("templates")),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
        auto_reload=False,
    )
    environment.filters |= {"shell": shlex.quote, "quoted": _quoted, "comment": _comment}
    return environment.get_template("Dockerfile.j2")
