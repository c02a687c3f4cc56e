"""The `run` command."""

import os
import re
import shlex
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import click
from click.core import ParameterSource

from rocm_factory._cli.build_options import BuildFlags, build_options, read_build_options
from rocm_factory._cli.build_summary import summarize_builds
from rocm_factory._cli.options import ImageSelection, group_options, image_selection_options, load_project
from rocm_factory._cli.output import format_count, print_json, say
from rocm_factory._cli.run_options import ContainerFlags, container_options, read_request
from rocm_factory._engine import apptainer
from rocm_factory._engine.containers import Launch, execute
from rocm_factory._engine.engine import Engine, find_engine
from rocm_factory._errors import FactoryError, InputError, MachineError
from rocm_factory._host.facts import read_host
from rocm_factory._images import Say
from rocm_factory._images.engines import find_docker, find_or_assume_engine
from rocm_factory._images.image_files import convert_from_docker, convert_from_registry
from rocm_factory._images.model import BuildOptions, BuildResult, format_duration
from rocm_factory._images.run import Container, Request, choose_container, plan_visit
from rocm_factory._images.run_all import EveryRow, RowRun
from rocm_factory._images.run_apptainer import ApptainerContainer, refuse_docker_options
from rocm_factory._images.supply import ImageSupplier, Renewal
from rocm_factory._project import Project

_HOW_TO_GIVE_A_COMMAND = "To run a command, put `--` before it, as in `rocm-factory run -- python train.py`."


class _CommandWithTail(click.Command):
    """Passes what follows `--` as the parameter `command`, so that it is never taken for the glob."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        tail = []
        if "--" in args:
            position = args.index("--")
            tail = args[position + 1 :]
            args = args[:position]
        try:
            remaining = super().parse_args(ctx, args)
        except click.UsageError as error:
            if tail or isinstance(error, click.BadParameter):
                raise
            raise click.UsageError(f"{error.format_message()}\n{_HOW_TO_GIVE_A_COMMAND}", ctx) from None
        ctx.params["command"] = tail
        return remaining

    def collect_usage_pieces(self, ctx: click.Context) -> list[str]:
        return [*super().collect_usage_pieces(ctx), "[-- COMMAND...]"]


@dataclass(frozen=True)
class _Mode:
    every_row: bool
    as_json: bool
    exact: bool
    no_rebuild: bool
    dry_run: bool

    def choose_renewal(self) -> Renewal:
        if self.exact and self.no_rebuild:
            raise InputError("--exact and --no-rebuild contradict each other.", "Give one of them.")
        if self.exact:
            return Renewal.ALWAYS
        if self.no_rebuild:
            return Renewal.NEVER
        return Renewal.AFTER_OWN_CHANGES


_MODE_OPTIONS = [
    click.option("--all", "every_row", is_flag=True, help="Run in every row, each with a clean copy of this folder."),
    click.option("--json", "as_json", is_flag=True, help="With --all, print only JSON on standard output."),
    click.option("--exact", is_flag=True, help="Pull or build again if the image is out of date for any reason."),
    click.option("--no-rebuild", is_flag=True, help="Run the image that is there, even if your files have changed."),
    click.option("--dry-run", is_flag=True, help="Print the engine's commands, and run nothing."),
]


@click.command("run", cls=_CommandWithTail)
@image_selection_options
@container_options
@group_options("mode", _Mode, _MODE_OPTIONS)
@build_options
@click.pass_obj
def main(
    file: Path | None,
    selection: ImageSelection,
    container_flags: ContainerFlags,
    mode: _Mode,
    flags: BuildFlags,
    command: list[str],
) -> None:
    """Run a command, a task or a shell, in the image that suits this host's GPU.

    The container gets the GPUs, lasting caches, what the matrix has under `run`, and the current folder at /workspace.
    The exit code is the command's. A GLOB, such as 'rocm7.2*', limits the choice to the rows whose ids it matches.

    A missing image is pulled, or else built, and one is built again when your files have changed. --mirror and the
    options below it apply to that build. --network, when given here, applies to the container too.
    """
    project = load_project(file, selection.image)
    _check_mode(mode, selection, container_flags, command)
    request = read_request(project, selection, container_flags, command, flags.ca_bundle, _choose_network(flags))
    renewal = mode.choose_renewal()
    options = read_build_options(flags)
    if apptainer.is_wanted(selection.program):
        _run_with_apptainer(project, request, mode, options)
        return
    if mode.dry_run:
        engine = find_or_assume_engine(selection.program)
    else:
        engine = find_engine(selection.program)
    supplier = ImageSupplier(engine, project, selection.flavor, renewal, options, say, _report_build)

    if mode.every_row:
        _run_in_every_row(supplier, request, mode)
        return
    launch = plan_visit(engine, project, request, say) or _prepare_container(supplier, request, mode.dry_run)
    if mode.dry_run:
        _print_commands(launch)
        return
    sys.exit(execute(engine, launch, request.secrets))


def _check_mode(mode: _Mode, selection: ImageSelection, flags: ContainerFlags, command: Sequence[str]) -> None:
    if mode.as_json and (mode.dry_run or not mode.every_row):
        raise InputError("--json prints the results of --all.", "Give it with --all, and without --dry-run.")
    if not mode.every_row:
        return
    if not command and flags.task is None:
        raise InputError("--all needs a command or a task.", "Write it like `rocm-factory run --all -- pytest`.")
    for option, value in {"--port": flags.ports, "--name": flags.name, "--gpu": selection.gpus}.items():
        if value:
            raise InputError(f"{option} is for one container, and --all starts one for each row.", "Leave one out.")


def _choose_network(flags: BuildFlags) -> str | None:
    """ROCM_FACTORY_NETWORK is set once for a machine's builds, and must not open every container to the host."""
    source = click.get_current_context().get_parameter_source("network")
    if source is ParameterSource.COMMANDLINE and flags.network != "default":
        return flags.network
    return None


def _choose_container(engine: Engine, project: Project, request: Request) -> Container:
    try:
        return choose_container(engine, project, request, say)
    except InputError as error:
        glob = request.image.glob
        if not glob or request.words or re.search(r"^rocm\d|[*?[]", glob):
            raise
        if glob in project.plan.matrix.tasks:
            raise InputError(error.problem, f"To run that task, use `rocm-factory run --task {glob}`.") from None
        raise InputError(error.problem, f"{error.fix} {_HOW_TO_GIVE_A_COMMAND}") from None


def _run_with_apptainer(project: Project, request: Request, mode: _Mode, options: BuildOptions) -> None:
    refuse_docker_options(request, mode.every_row)
    engine = apptainer.assume_apptainer()
    if not mode.dry_run:
        engine = apptainer.find_apptainer()
    chosen = _choose_container(engine, project, request)
    container = ApptainerContainer(project, chosen)
    container.mention_differences(say)
    if mode.dry_run:
        _print_commands(container.plan_launch())
        return

    flavor = request.image.flavor
    renewal = mode.choose_renewal()
    try:
        docker = find_docker("run")
    except MachineError:
        convert_from_registry(engine, project, chosen.row, flavor, renewal, say)
    else:
        convert_from_docker(ImageSupplier(docker, project, flavor, renewal, options, say, _report_build), chosen.row)
    container.create_folders()
    sys.exit(execute(engine, container.plan_launch(), container.gather_passed_env()))


def _prepare_container(supplier: ImageSupplier, request: Request, dry_run: bool) -> Launch:
    container = _choose_container(supplier.engine, supplier.project, request)
    if dry_run:
        _warn_of_missing_caches(container)
        return container.plan_launch()
    container = container.leave_out_taken_ports(say)
    supplier.supply(container.row)
    return container.create_folders(say).plan_launch()


def _warn_of_missing_caches(container: Container) -> None:
    if not all(os.path.isdir(mount.volume.source) for mount in container.caches):
        say("note: a real run first creates the caches' folders. The engine would create them as root.")


def _print_commands(launch: Launch) -> None:
    for words in launch.commands:
        click.echo(shlex.join(words))


def _summarize_build(result: BuildResult) -> str:
    return summarize_builds([result])


def _report_build(result: BuildResult) -> None:
    say(_summarize_build(result))  # standard output belongs to the user's command


def _run_in_every_row(supplier: ImageSupplier, request: Request, mode: _Mode) -> None:
    show: Say = say
    if not mode.as_json:
        show = click.echo
    every_row = EveryRow(supplier, request, show, _summarize_build)
    if mode.dry_run:
        host = read_host(supplier.project.catalog, request.sysroot)
        for row in every_row.list_rows():
            _print_commands(every_row.plan(row, host, say).plan_launch(is_interactive=False))
        say("note: a real run gives each row a clean copy of this folder, in place of the folder itself.")
        return

    results = every_row.run()
    if mode.as_json:
        print_json({"rows": [_convert_to_json(result) for result in results]})
    else:
        _print_table(results)
    if any(result.exit_code for result in results):
        sys.exit(FactoryError.exit_code)


def _convert_to_json(result: RowRun) -> dict[str, object]:
    error = None
    if result.error:
        error = str(result.error)
    return {
        "id": result.id,
        "ok": result.exit_code == 0,
        "exit_code": result.exit_code,
        "log": str(result.log),
        "gpu": result.has_gpu,
        "seconds": round(result.seconds, 1),
        "error": error,
    }


def _print_table(results: Sequence[RowRun]) -> None:
    width = max(len(result.id) for result in results)
    click.echo(f"\n{'ROW':{width}}  {'RESULT':16}  GPU  {'TIME':>7}  LOG")
    for result in results:
        gpu = "no"
        if result.has_gpu:
            gpu = "yes"
        duration = format_duration(result.seconds)
        log = os.path.relpath(result.log)
        click.echo(f"{result.id:{width}}  {_word_outcome(result):16}  {gpu:3}  {duration:>7}  {log}")
    failed = sum(1 for result in results if result.exit_code)
    click.echo(f"{format_count(len(results) - failed, 'row')} passed, {failed} failed.")


def _word_outcome(result: RowRun) -> str:
    if result.error:
        return "FAILED, not run"
    if result.exit_code:
        return f"FAILED, exit {result.exit_code}"
    return "passed"
