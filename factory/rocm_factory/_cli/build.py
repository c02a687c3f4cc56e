"""The `build` command."""

from pathlib import Path

import click

from rocm_factory._cli.build_options import BuildFlags, build_options, read_build_options
from rocm_factory._cli.build_summary import summarize_builds
from rocm_factory._cli.left_out import warn_of_left_out
from rocm_factory._cli.options import RowSelection, engine_option, json_option, load_project, row_selection_options
from rocm_factory._cli.output import exit_for_results, print_json, say
from rocm_factory._engine.engine import find_engine
from rocm_factory._images.build import add_attestations, build_rows
from rocm_factory._images.model import BuildResult


@click.command("build")
@row_selection_options
@engine_option
@build_options
@click.option("--attest", is_flag=True, help="Add an SBOM and provenance, if the builder can store them.")
@json_option
@click.pass_obj
def main(
    file: Path | None, selection: RowSelection, program: str | None, flags: BuildFlags, attest: bool, as_json: bool
) -> None:
    """Bring the Dockerfiles up to date, then build images from them.

    A GLOB, such as 'rocm7.2*', picks rows by the ids that `list` shows. With none, the first row is built. A row that
    fails does not stop the others, and each has a full log in .rocm-factory/logs/.
    """
    project = load_project(file, selection.image)
    options = read_build_options(flags)
    rows = selection.select_rows(project)
    flavors = selection.select_flavors(project)
    warn_of_left_out(rows)
    engine = find_engine(program)
    if attest:
        options = add_attestations(engine, project, options, say)

    results = build_rows(engine, project, rows, flavors, options, say)

    if as_json:
        print_json({"rows": [_convert_to_json(result) for result in results]})
    else:
        click.echo(summarize_builds(results))
    exit_for_results(result.exit_code for result in results)


def _convert_to_json(result: BuildResult) -> dict[str, object]:
    entry: dict[str, object] = {
        "id": result.row.id,
        "ok": not result.failure,
        "images": result.images,
        "sizes": result.sizes,
        "artifacts": result.artifacts,
        "units": {"compiled": result.compiled_units, "cached": result.cached_units},
        "seconds": round(result.seconds, 1),
        "log": None,
        "step": None,
        "cause": None,
    }
    if result.log:
        entry["log"] = str(result.log)
    if result.failure:
        entry["step"] = result.failure.step
        entry["cause"] = result.failure.cause
    return entry
