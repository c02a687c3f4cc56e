"""The `list` command."""

from collections.abc import Sequence
from pathlib import Path

import click

from rocm_factory._cli.options import globs_argument, json_option, load_project, note_built_in_matrix
from rocm_factory._cli.output import print_indented, print_json, say
from rocm_factory._plan.model import Row, Skipped, cell_to_json
from rocm_factory._plan.rows import select


@click.command("list")
@globs_argument
@json_option
@click.pass_obj
def main(file: Path | None, globs: tuple[str, ...], as_json: bool) -> None:
    """Show the rows: the matrix's combinations of ROCm, Python and torch that can be built.

    The combinations that cannot be built follow, each with the reason. A GLOB, such as 'rocm7.2*', shows only the ids
    that it matches.
    """
    project = load_project(file, must_match=False)
    if project.lock_problems:
        say(f"warning: {project.lock_problems[0]} Run `rocm-factory lock`.")
    plan = project.plan
    if globs:
        plan = select(plan, globs, with_skipped=True)

    if as_json:
        rows = [row.as_json() for row in plan.rows]
        print_json({"rows": rows, "skipped": [_convert_to_json(skipped) for skipped in plan.skipped]})
        return
    if plan.rows:
        _print_rows(plan.rows, default=project.plan.rows[0])
    if plan.skipped:
        _print_skipped(plan.skipped)
    note_built_in_matrix(project)


def _convert_to_json(skipped: Skipped) -> dict[str, object]:
    return {
        **cell_to_json(skipped.cell),
        "verdict": skipped.refusal.verdict,
        "reason": skipped.reason,
        "nearest": [cell_to_json(cell) for cell in skipped.nearest],
    }


def _print_rows(rows: Sequence[Row], default: Row) -> None:
    width = max(len(row.id) for row in rows)
    click.echo(f"{'ROW':{width}}  VERDICT    GPUS")
    for row in rows:
        resolved = row.resolved
        line = f"{row.id:{width}}  {resolved.verdict:9}  "
        if resolved.gpus_listed:
            line += " ".join(resolved.gpus)
        else:
            line += f"all {len(resolved.gpus)} official"
        for extension in resolved.extensions:
            line += f" + {extension.title}"
        if row.id == default.id:
            line += "  (default row)"
        click.echo(line)
        for note in row.notes:
            print_indented(note)


def _print_skipped(combinations: Sequence[Skipped]) -> None:
    click.echo("\nSKIPPED")
    for skipped in combinations:
        click.echo(f"{skipped.id}  {skipped.refusal.verdict}")
        print_indented(skipped.reason)
