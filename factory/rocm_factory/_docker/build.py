"""Builds one row."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from .._catalog.model import Catalog
from .._plan.model import Plan, Row
from .._project import Project
from .._render.dockerfile import base_images, mirrored_image
from .bake import BuildOptions, bake_command, overrides
from .engine import Engine
from .logs import log_path, opened_log, without_passwords
from .process import Child
from .progress import Failure, Progress

_QUIET_SECONDS = 15


@dataclass(frozen=True)
class Built:
    row: Row
    seconds: float
    log: Path | None
    failure: Failure | None


def disk_needed(catalog: Catalog, engine: Engine, plan: Plan, row: Row, options: BuildOptions) -> int:
    base = mirrored_image(base_images(catalog, row)["base"], {**plan.matrix.mirrors, **options.mirrors})
    return catalog.disk["row"] + (0 if engine.image(base) else catalog.disk["base_image"])


def build_row(
    catalog: Catalog,
    project: Project,
    row: Row,
    flavors: Sequence[str],
    options: BuildOptions,
    say: Callable[[str], None],
) -> Built:
    command = bake_command(project.plan, row, flavors, options)
    settings = overrides(catalog, project.plan, row, flavors, options)
    # Without this, bake stops to ask before it reads a secret from outside the project.
    env = {"BUILDX_BAKE_ENTITLEMENTS_FS": "0"}
    path, progress = log_path(project.folder, row.id), Progress()
    started = last_said = time.monotonic()
    with opened_log(path) as log, Child(command, project.folder, env, settings) as child:
        for line in map(without_passwords, child.lines()):
            print(line, file=log)
            news, now = progress.feed(line), time.monotonic()
            if news or (progress.latest and now - last_said > _QUIET_SECONDS):
                say(f"{clock(now - started):>8}  {news or '    ' + progress.latest[:100]}")
                last_said = now
        failure = progress.failure() if child.wait() else None
    return Built(row, time.monotonic() - started, path, failure)


def clock(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{rest:02}" if minutes >= 60 else f"{minutes}:{rest:02}"
