"""The `compile` command."""

import re
from pathlib import Path

import click

from rocm_factory._cli.build_options import BuildFlags, build_options, read_build_options
from rocm_factory._cli.build_summary import summarize_builds
from rocm_factory._cli.options import globs_argument, image_option, json_option, load_project, parse_option
from rocm_factory._cli.output import exit_for_results, print_json, say
from rocm_factory._errors import InputError, quote_value
from rocm_factory._images.compile import CompileResult, compile_artifacts, compile_shares, select_artifacts
from rocm_factory._images.engines import find_docker
from rocm_factory._images.registries import require_registry
from rocm_factory._render.shares import Shard


@click.command("compile")
@globs_argument
@click.option("--push", is_flag=True, help="Push the results to the registry, so that other machines reuse them.")
@click.option(
    "--shard",
    "shard_text",
    metavar="I/N",
    help="Compile only the Ith of N shares, into the compiler cache. A later build then only links.",
)
@image_option
@build_options
@json_option
@click.pass_obj
def main(
    file: Path | None,
    globs: tuple[str, ...],
    push: bool,
    shard_text: str | None,
    image: str | None,
    flags: BuildFlags,
    as_json: bool,
) -> None:
    """Compile the extensions and packages that are built from source, such as xformers.

    Each result is kept as a small image, which every row that needs it reuses. `build` compiles what is missing by
    itself, so use this command to do the slow part ahead of time, or on a larger machine.

    A GLOB matches the id of a row, or an id from `ci-matrix --artifacts`. With none, everything is compiled.
    """
    shard = None
    if shard_text is not None:
        shard = parse_option("--shard", _parse_shard, shard_text)
    if shard and push:
        raise InputError(
            "--shard makes no image, so --push has nothing to push.",
            "Give each share `--shares FOLDER`, and then run `compile --push --shares FOLDER`.",
        )
    project = load_project(file, image)
    options = read_build_options(flags)
    tasks = select_artifacts(project, globs)
    if push:
        require_registry(project)

    engine = find_docker("compile")
    if shard:
        results = compile_shares(engine, project, tasks, options, shard, say)
    else:
        results = compile_artifacts(engine, project, tasks, options, push, say)

    if as_json:
        print_json({"artifacts": [_describe_result(result) for result in results]})
    elif results:
        for result in results:
            click.echo(f"{result.state:8}  {result.share_file or result.image}")
    else:
        click.echo("No row compiles anything.")
    failed_builds = [result.failed_build for result in results if result.failed_build]
    if failed_builds:
        say(summarize_builds(failed_builds))
    exit_for_results(build.exit_code for build in failed_builds)


def _parse_shard(text: str) -> Shard:
    found = re.fullmatch(r"([0-9]{1,4}) */ *([0-9]{1,4})", text)
    if not found:
        raise InputError(f"{quote_value(text)} is not I/N.", "Write 2/8 for the second of eight shares.")
    shard = Shard(int(found[1]), int(found[2]))
    if not 1 <= shard.number <= shard.total:
        raise InputError(f"there is no share {shard}.", "Count from 1 to N, as in 1/8 to 8/8.")
    return shard


def _describe_result(result: CompileResult) -> dict[str, object]:
    description: dict[str, object] = {"image": result.image, "state": result.state}
    if result.compiled_units or result.cached_units:
        description["units"] = {"compiled": result.compiled_units, "cached": result.cached_units}
    if result.share_file:
        description["share"] = str(result.share_file)
    return description
