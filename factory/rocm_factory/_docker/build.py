"""Builds one row."""

import json
import re
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal, TextIO

from .._catalog.model import Catalog
from .._plan.model import Row
from .._project import Project
from .._render.inputs import inputs_digest
from .._render.places import base_images, mirrored_image
from .builders import BuildOptions, Call, Job, bake, podman_build
from .engine import Engine
from .process import Child
from .progress import Failure, PodmanProgress, Progress
from .records import opened, remember, without_passwords

_QUIET_SECONDS = 15
Say = Callable[[str], None]


@dataclass(frozen=True)
class Built:
    row: Row
    seconds: float
    log: Path | None
    failure: Failure | None
    images: Sequence[str] = ()


def attestation_route(engine: Engine) -> Literal["local", "by-digest"] | None:
    """Docker's classic image store drops attestations, and its built-in builder cannot push by digest."""
    if engine.is_podman:
        return None
    if not re.search(r"^Driver:\s+docker$", engine.ask("buildx", "inspect"), re.MULTILINE):
        return "by-digest"
    return "local" if engine.has_containerd_store else None


def require_disk(
    catalog: Catalog, engine: Engine, project: Project, row: Row, flavors: Sequence[str], options: BuildOptions
) -> None:
    base, mirrors = base_images(catalog, row)["base"], project.plan.matrix.mirrors
    # A base that a build pulled has no tag of its own, but what was built on it names it.
    label = f"org.opencontainers.image.base.name={mirrored_image(base, mirrors)}"
    is_here = engine.inspect("image", mirrored_image(base, {**mirrors, **options.mirrors})) or engine.ask(
        "images", "--quiet", f"--filter=label={label}"
    )
    estimate = catalog.disk["row"] + (0 if is_here else catalog.disk["base_image"])
    estimate += catalog.disk["runtime"] if "runtime" in flavors else 0
    engine.require_disk(estimate if options.min_free_gb is None else options.min_free_gb)


def build_row(
    catalog: Catalog,
    engine: Engine,
    project: Project,
    row: Row,
    flavors: Sequence[str],
    options: BuildOptions,
    say: Say,
) -> Built:
    require_disk(catalog, engine, project, row, flavors, options)
    path, started = project.state("logs", f"{row.id}.log"), time.monotonic()
    with opened(path) as log, tempfile.TemporaryDirectory() as scratch:
        # Through links, because a comma in a secret's path would end it.
        links = {name: Path(scratch, name) for name in options.secrets}
        for name, link in links.items():
            link.symlink_to(options.secrets[name])
        inputs = inputs_digest(catalog, project.plan.matrix, row, project.folder)
        job, metadata = (
            Job(catalog, project, row, flavors, replace(options, secrets=links), inputs),
            Path(scratch, "built"),
        )
        for call in podman_build(job, engine.program) if engine.is_podman else bake(job, metadata):
            progress = PodmanProgress() if engine.is_podman else Progress()
            if _follow(call, project.folder, log, progress, say, started):
                return Built(row, time.monotonic() - started, path, progress.failure())
        images = []
        for flavor in flavors:
            staged = ""
            if options.attest == "by-digest":
                digest = json.loads(metadata.read_bytes())[row.bake_target(flavor)]["containerimage.digest"]
                staged = f"{project.image}@{digest}"
            remember(project, "staged", f"{row.id}-{flavor}", staged)
            images.append(staged or project.tag(row.id, flavor))
    return Built(row, time.monotonic() - started, path, None, images)


def _follow(call: Call, folder: Path, log: TextIO, progress: Progress, say: Say, started: float) -> int:
    last_said = time.monotonic()
    with Child(call.command, folder, call.env, call.stdin) as child:
        for line in map(without_passwords, child.lines()):
            print(line, file=log)
            news, now = progress.feed(line), time.monotonic()
            if news or (progress.latest and now - last_said > _QUIET_SECONDS):
                say(f"{clock(now - started):>8}  {news or '    ' + progress.latest[:100]}")
                last_said = now
        return child.wait()


def clock(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{rest:02}" if minutes >= 60 else f"{minutes}:{rest:02}"
