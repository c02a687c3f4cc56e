"""The `render` command."""

import sys
from pathlib import Path

import click

from rocm_factory._cli.left_out import warn_of_left_out
from rocm_factory._cli.options import json_option, load_project, note_built_in_matrix
from rocm_factory._cli.output import format_count, print_json
from rocm_factory._plan.model import Plan
from rocm_factory._project import render_project
from rocm_factory._render.disk import Changes


@click.command("render")
@click.option("--check", is_flag=True, help="Write nothing, and exit with 1 if the files are out of date.")
@json_option
@click.pass_obj
def main(file: Path | None, check: bool, as_json: bool) -> None:
    """Write the Dockerfiles, devcontainers and CI workflows that the matrix describes.

    They go beside the matrix file, and are meant to be committed. Only files that this command wrote are ever
    replaced or removed. It needs neither Docker nor the network.
    """
    project = load_project(file)
    if not as_json:
        note_built_in_matrix(project)
    warn_of_left_out(project.plan.rows)

    changes = render_project(project, write=not check)

    is_out_of_date = check and bool(changes)
    if as_json:
        print_json(_group_paths(changes))
    elif is_out_of_date:
        _print_differences(changes)
    else:
        _print_summary(project.plan, changes)
    if is_out_of_date:
        sys.exit(1)


def _group_paths(changes: Changes) -> dict[str, list[str]]:
    return {"added": changes.added, "changed": changes.changed, "removed": changes.removed}


def _print_differences(changes: Changes) -> None:
    for path in changes.added:
        click.echo(f"missing: {path}")
    for path in changes.changed:
        click.echo(f"differs: {path}")
    for path in changes.removed:
        click.echo(f"left over: {path}")
    click.echo("The generated files are out of date. Run `rocm-factory render` and commit the result.")


def _print_summary(plan: Plan, changes: Changes) -> None:
    counts = []
    for verb, paths in _group_paths(changes).items():
        if paths:
            counts.append(f"{format_count(len(paths), 'file')} {verb}")
    outcome = ", ".join(counts) or "up to date"
    click.echo(f"{format_count(len(plan.rows), 'row')} rendered: {outcome}.")
    if plan.skipped:
        click.echo(f"{format_count(len(plan.skipped), 'combination')} skipped; `rocm-factory list` says why.")
