"""The commands that make and check images: build and test."""

import os
import sys
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from .._errors import MachineError
from .build_options import build_options, read_build_options
from .common import (
    chosen_flavors,
    chosen_rows,
    counted,
    json_option,
    print_json,
    render_project,
    row_options,
    say,
    wrapped,
)

if TYPE_CHECKING:
    from .._docker.build import Built
    from .._docker.suite import Tested
    from .._plan.model import Plan, Row


@click.command()
@row_options
@build_options
@click.option(
    "--min-free-gb", type=click.FloatRange(min=0), metavar="GB", help="Free disk to insist on. Default: an estimate."
)
@json_option
@click.pass_obj
def build(
    file: Path | None,
    /,
    globs: tuple[str, ...],
    every_row: bool,
    flavors: tuple[str, ...],
    min_free_gb: float | None,
    as_json: bool,
    **given: Any,
) -> None:
    """Render, then build the images of the rows whose ids match."""
    from .._catalog import load_catalog
    from .._docker.build import Built, build_row, disk_needed
    from .._docker.engine import Engine, require_buildx
    from .._docker.progress import Failure
    from .._project import open_project

    catalog, project, options = load_catalog(), open_project(file), read_build_options(given)
    rows, wanted = chosen_rows(project, globs, every_row), chosen_flavors(flavors)
    _warn_of_long_compiles(rows, wanted)
    engine = Engine()
    require_buildx(host_network=options.network != "default")

    def require_disk(row: "Row") -> None:
        engine.require_disk(
            disk_needed(catalog, engine, project.plan, row, options) if min_free_gb is None else min_free_gb
        )

    require_disk(rows[0])
    if render_project(project, write=True):
        say(f"Updated the generated files in {project.plan.matrix.images_folder}/.")
    results = []
    for number, row in enumerate(rows, 1):
        say(f"Building {row.id} ({', '.join(wanted)}), {number} of {len(rows)}")
        try:
            require_disk(row)
            results.append(build_row(catalog, project, row, wanted, options, say))
        except MachineError as error:
            results.append(Built(row, 0, None, Failure(None, str(error), machine=True)))
    _report_builds(project.plan, results, wanted, as_json)
    failures = [each.failure for each in results if each.failure]
    sys.exit(0 if not failures else 3 if all(failure.machine for failure in failures) else 1)


def _warn_of_long_compiles(rows: Sequence["Row"], flavors: Sequence[str]) -> None:
    for row in rows:
        for each in row.resolved.extensions:
            if each.compiles and set(flavors) & set(each.facts.flavors):
                say(f"warning: {row.id} compiles {each.facts.name} for {', '.join(each.gpus)}, unless it is cached.")
                say(f"         That can take a long time: {each.facts.cost}.")


def _report_builds(plan: "Plan", results: Sequence["Built"], flavors: Sequence[str], as_json: bool) -> None:
    from .._docker.build import clock

    described = [
        {
            "id": each.row.id,
            "ok": not each.failure,
            "images": [] if each.failure else [plan.tag(each.row, flavor) for flavor in flavors],
            "seconds": round(each.seconds, 1),
            "log": each.log and str(each.log),
            "step": each.failure and each.failure.step,
            "cause": each.failure and each.failure.cause,
        }
        for each in results
    ]
    if as_json:
        print_json({"rows": described})
        return
    click.echo()
    for each in results:
        click.echo(f"{'FAILED' if each.failure else 'built '}  {each.row.id}  {clock(each.seconds)}")
        if each.failure:
            step, log = each.failure.step, each.log
            lines = [step and f"step: {step}", each.failure.cause, f"log: {os.path.relpath(log)}" if log else None]
        else:
            lines = [plan.tag(each.row, flavor) for flavor in flavors]
        click.echo(wrapped("\n".join(filter(None, lines))))
    failed = sum(bool(each.failure) for each in results)
    click.echo(f"{counted(len(results) - failed, 'row')} built, {failed} failed.")


@click.command()
@row_options
@json_option
@click.pass_obj
def test(file: Path | None, globs: tuple[str, ...], every_row: bool, flavors: tuple[str, ...], as_json: bool) -> None:
    """Check built images, on the GPU too if this host has one."""
    from .._docker.engine import Engine
    from .._docker.logs import log_path
    from .._docker.suite import Tested, run_suite
    from .._project import open_project

    project = open_project(file)
    rows, engine, results = chosen_rows(project, globs, every_row), Engine(), []
    for row in rows:
        for flavor in chosen_flavors(flavors):
            tag, log = project.plan.tag(row, flavor), log_path(project.folder, f"{row.id}-{flavor}.test")
            say(f"Testing {tag}")
            if image := engine.image(tag):
                tested = run_suite(engine, image, row, flavor, log)
            else:
                tested = Tested(failed={"image": f"not built. Run `rocm-factory build {row.id} --flavor {flavor}`."})
            identity = {"id": row.id, "flavor": flavor, "image": tag, "log": image and str(log)}
            results.append(identity | {"ok": not tested.failed} | asdict(tested))
            if not as_json:
                _report_test(tag, tested, log if image else None)
    if as_json:
        print_json({"images": results})
    sys.exit(int(not all(result["ok"] for result in results)))


def _report_test(tag: str, tested: "Tested", log: Path | None) -> None:
    counts = f"{len(tested.passed)} passed, {len(tested.failed)} failed, {len(tested.not_run)} not run"
    click.echo(f"{'FAILED' if tested.failed else 'passed'}  {tag}: {counts}")
    for label, outcomes in (("failed", tested.failed), ("not run", tested.not_run)):
        for name, reason in outcomes.items():
            click.echo(wrapped(f"{label}: {name}: {reason}"))
    if tested.failed and log:
        click.echo(wrapped(f"log: {os.path.relpath(log)}"))
