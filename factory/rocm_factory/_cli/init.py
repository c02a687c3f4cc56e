"""The `init` command."""

from pathlib import Path

import click

from rocm_factory._catalog import load_catalog
from rocm_factory._catalog.model import Catalog
from rocm_factory._cli.build_options import NetworkFlags, network_options
from rocm_factory._cli.left_out import list_unchosen_notes
from rocm_factory._cli.options import json_option, make_gpu_option, parse_gpus, parse_option, sysroot_option
from rocm_factory._cli.output import print_indented, print_json, say
from rocm_factory._host.facts import read_host
from rocm_factory._init.host_defaults import choose_host_kinds, choose_host_targets
from rocm_factory._init.starter import Choices, Started, start_project
from rocm_factory._matrix.values import parse_dependency_file, parse_python
from rocm_factory._plan.kernel_choice import describe_cost
from rocm_factory._resolve.network import Network


@click.command("init")
@make_gpu_option('The GPU to build for, such as gfx942 or "RX 7900 XTX". Default: this host\'s. Can be repeated.')
@click.option("--python", metavar="VERSION", help="The Python version. Default: the newest that the project allows.")
@click.option(
    "--from",
    "files",
    multiple=True,
    metavar="FILE",
    help="Read the dependencies from this file, with any extras and groups in brackets: 'pyproject.toml[test]'. "
    "Default: those found in this folder. Can be repeated.",
)
@click.option(
    "--port",
    "ports",
    multiple=True,
    type=click.IntRange(1, 65535),
    metavar="N",
    help="Publish this port on localhost, from `run` and the devcontainer. Can be repeated.",
)
@click.option("--force", is_flag=True, help="Replace an existing matrix file.")
@click.option("--offline", is_flag=True, help="Do not ask the package index, and so check no indirect dependency.")
@network_options
@sysroot_option
@json_option
@click.pass_obj
def main(
    file: Path | None,
    gpus: tuple[str, ...],
    python: str | None,
    files: tuple[str, ...],
    ports: tuple[int, ...],
    force: bool,
    offline: bool,
    flags: NetworkFlags,
    sysroot: Path,
    as_json: bool,
) -> None:
    """Write a matrix.yaml, a Dockerfile and a devcontainer for the project in this folder.

    It chooses versions of ROCm, Python and torch that suit your GPU and the project's dependencies. It resolves
    those in full, without downloading torch or running any package's build script.
    """
    catalog = load_catalog()
    host = read_host(catalog, sysroot)
    targets = parse_gpus(catalog, gpus) or choose_host_targets(catalog, host)
    python_version = None
    if python:
        python_version = parse_option("--python", parse_python, python)
    network = None
    if not offline:
        flags.check_ca_bundle()
        network = Network(flags.parse_mirrors(), flags.secrets)
    choices = Choices(
        gpus=targets,
        python=python_version,
        files=tuple(parse_option("--from", parse_dependency_file, name) for name in files),
        ports=ports,
        hosts=choose_host_kinds(host),
        mirrors=flags.parse_mirrors(),
        build_options=_format_docker_build_flags(flags),
        network=network,
    )

    started = start_project(catalog, file or Path("matrix.yaml"), choices, force)

    if as_json:
        for note in [*list_unchosen_notes(started.row), *started.file_notes]:
            say(f"note: {note}")
        print_json(_convert_to_json(started))
    else:
        _print_chosen_row(catalog, started, choices)
        _print_next_steps(started)


def _convert_to_json(started: Started) -> dict[str, object]:
    return {
        "row": started.row.as_json(),
        "written": started.written,
        "devcontainer": started.devcontainer,
        "resolved": started.fit.is_resolved,
        "notes": started.fit.amendments.notes,
    }


def _format_docker_build_flags(flags: NetworkFlags) -> list[str]:
    docker_flags = [f'--secret=id={name},"src={path}"' for name, path in flags.secrets.items()]
    if flags.network != "default":
        docker_flags.append(f"--network={flags.network}")
    return docker_flags


def _print_chosen_row(catalog: Catalog, started: Started, choices: Choices) -> None:
    row = started.row
    resolved = row.resolved
    click.echo(f"Chose {row.id} for {', '.join(resolved.gpus)} from the {resolved.source} source ({resolved.verdict}).")
    notes = [*row.notes, *started.fit.amendments.notes, *list_unchosen_notes(row), *started.file_notes]
    for part in row.list_long_compiles([catalog.flavors.for_editors.name]):
        notes.append(f"Building {part.facts.name} takes long: {describe_cost(part)}.")
    if choices.hosts[0] == "no-gpu":
        notes.append("This host has no /dev/kfd, so the default devcontainer gets no GPU. The one named @linux does.")
    for note in notes:
        print_indented(note, "  - ")


def _print_next_steps(started: Started) -> None:
    matrix_file, *generated = started.written
    command = "devcontainer up --workspace-folder ."
    if started.devcontainer != ".devcontainer/devcontainer.json":
        command += f" --config {started.devcontainer}"
    click.echo(f"Wrote {matrix_file}, and {len(generated)} generated files. Commit them all.")
    click.echo(f"Next: Reopen in Container in VS Code, or run `{command}`.")
    click.echo("For a shell in the image with no editor, use `rocm-factory run`.")
