"""The `wheel` command."""

import shlex
from pathlib import Path

import click
from packaging.utils import parse_wheel_filename

from rocm_factory._cli.build_options import BuildFlags, build_options, read_build_options
from rocm_factory._cli.build_summary import summarize_builds
from rocm_factory._cli.options import (
    RowSelection,
    all_rows_option,
    globs_argument,
    image_option,
    json_option,
    load_project,
    parse_option,
)
from rocm_factory._cli.output import exit_for_results, print_json, say
from rocm_factory._images.engines import find_docker
from rocm_factory._images.wheel import BuiltWheel, WheelResults, add_own_recipes, build_wheels, lacks_recipe
from rocm_factory._matrix.recipe_values import parse_any_version

_RECIPE_HINT = (
    "The matrix has no recipe for this project. To give its build variables, apt packages or build requirements, "
    "add one, such as `extensions: [{NAME: {path: ., env: {FORCE_BUILD: '1'}}}]`."
)


@click.command("wheel")
@globs_argument
@all_rows_option
@click.option(
    "--out",
    "folder",
    type=click.Path(file_okay=False, path_type=Path),
    default="wheelhouse",
    show_default=True,
    metavar="DIR",
    help="The folder for the wheels. What else it holds is kept.",
)
@click.option(
    "--scm-version",
    metavar="VERSION",
    help="The version, for a project that reads it from git, as with setuptools-scm. The build gets no git history.",
)
@image_option
@build_options
@json_option
@click.pass_obj
def main(
    file: Path | None,
    globs: tuple[str, ...],
    every_row: bool,
    folder: Path,
    scm_version: str | None,
    image: str | None,
    flags: BuildFlags,
    as_json: bool,
) -> None:
    """Build this project's own wheel against each row's torch, for the row's GPUs. No GPU is needed.

    A wheel must hold code for each of those GPUs. It gets a version such as 1.0+rocm7.2.4.torch2.9.1, and the folder
    works with `pip install --find-links`.

    It builds the row's extensions that have a `path`, or else the matrix file's folder. A GLOB picks rows by the ids
    that `list` shows. With none, the first row is taken.
    """
    project = load_project(file, image)
    options = read_build_options(flags)
    if scm_version is not None:
        scm_version = parse_option("--scm-version", parse_any_version, scm_version)
    selected = RowSelection(globs, every_row, named_flavors=(), image=image).select_rows(project)
    rows = add_own_recipes(project, selected, scm_version)

    results = build_wheels(find_docker("wheel"), project, rows, folder, options, say)

    if as_json:
        print_json(_convert_to_json(results))
    else:
        for wheel in results.wheels:
            click.echo(_describe_wheel(wheel))
    failed_builds = [build for build in results.builds if build.failure]
    if failed_builds:
        say(summarize_builds(results.builds))
    if any(lacks_recipe(build.row) and build.exit_code == 1 for build in failed_builds):
        say(_RECIPE_HINT)
    exit_for_results(build.exit_code for build in failed_builds)


def _describe_wheel(wheel: BuiltWheel) -> str:
    name, version, _, _ = parse_wheel_filename(wheel.path.name)
    install = shlex.join(["pip", "install", "--find-links", str(wheel.path.parent), f"{name}=={version}"])
    return f"{wheel.path}\n    row:     {wheel.row.id}\n    GPUs:    {' '.join(wheel.gpus)}\n    install: {install}"


def _convert_to_json(results: WheelResults) -> dict[str, object]:
    wheels = []
    for wheel in results.wheels:
        wheels.append({"id": wheel.row.id, "path": str(wheel.path.absolute()), "gpus": wheel.gpus})
    failed = []
    for build in results.builds:
        if build.failure:
            failed.append({"id": build.row.id, "step": build.failure.step, "cause": build.failure.cause})
    return {"wheels": wheels, "failed": failed}
