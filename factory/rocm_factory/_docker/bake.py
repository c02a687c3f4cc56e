"""The `docker buildx bake` call for a row: the generated bake file, and the builder's own settings on top."""

import csv
import io
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from .._catalog.model import Catalog
from .._plan.model import Plan, Row
from .._render.dockerfile import base_images, mirrored_image, mirrors_argument
from .._render.files import bake_file


@dataclass(frozen=True)
class BuildOptions:
    mirrors: Mapping[str, str] = field(default_factory=dict)
    secrets: Mapping[str, Path] = field(default_factory=dict)
    proxies: Mapping[str, str] = field(default_factory=dict, repr=False)
    network: str = "default"
    jobs: int | None = None
    no_cache: bool = False


def bake_command(plan: Plan, row: Row, flavors: Sequence[str], options: BuildOptions) -> list[str]:
    """It reads `overrides` from standard input, which keeps a proxy's password out of the process list."""
    return [
        *("docker", "buildx", "bake", f"--file=./{bake_file(plan)}", "--file=-", "--progress=plain", "--load"),
        *(["--allow=network.host"] if options.network == "host" else []),
        *(["--no-cache"] if options.no_cache else []),
        *(row.bake_target(flavor) for flavor in flavors),
    ]


def overrides(catalog: Catalog, plan: Plan, row: Row, flavors: Sequence[str], options: BuildOptions) -> str:
    mirrors = {**plan.matrix.mirrors, **options.mirrors}
    # Docker keeps the proxy arguments out of the image's history and the cache key.
    arguments = {"MIRRORS": mirrors_argument(mirrors), **options.proxies}
    if options.jobs:
        arguments["MAX_JOBS"] = str(options.jobs)
    images = {
        mirrored_image(name, plan.matrix.mirrors): mirrored_image(name, mirrors)
        for name in base_images(catalog, row).values()
    }
    target = {
        "args": arguments,
        "contexts": {_familiar(old): f"docker-image://{new}" for old, new in images.items() if old != new},
        "secret": [_csv(f"id={name}", f"src={path}") for name, path in options.secrets.items()],
        **({} if options.network == "default" else {"network": options.network}),
    }
    document = json.dumps({"target": {row.bake_target(flavor): target for flavor in flavors}})
    return document.replace("${", "$${").replace("%{", "%%{")  # bake reads strings as templates


def _familiar(image: str) -> str:
    """The spelling by which BuildKit looks up a named context."""
    return image.removeprefix("docker.io/").removeprefix("library/").removesuffix(":latest")


def _csv(*fields: str) -> str:
    line = io.StringIO()
    csv.writer(line, lineterminator="").writerow(fields)
    return line.getvalue()
