"""The command line. Commands import what they need when they run, which keeps start-up quick."""

import signal
import sys
from pathlib import Path
from typing import Any

import click

from .. import __version__
from .._errors import FactoryError
from .ci import ci_matrix
from .compiling import compile_parts
from .doctor import doctor
from .images import build, push, test
from .init import init
from .inspecting import audit, check
from .locking import lock
from .planning import explain, list_rows, render
from .upkeep import compatibility_table, refresh_catalog
from .using import pull, run


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except FactoryError as error:
            for line in str(error).splitlines():
                click.echo(f"error: {line}", err=True)
            sys.exit(error.exit_code)
        except KeyboardInterrupt:
            click.echo("Interrupted.", err=True)
            sys.exit(130)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.option(
    "-f",
    "--file",
    type=click.Path(path_type=Path),
    metavar="FILE",
    help="The matrix file. Default: ./matrix.yaml, else the built-in matrix.",
)
@click.version_option(__version__, prog_name="rocm-factory")
@click.pass_context
def cli(context: click.Context, file: Path | None) -> None:
    """Build and check ROCm PyTorch images from one matrix.yaml.

    \b
    Exit codes: 0 fine, 1 a check or build failed or the answer is no,
                2 bad input, 3 the machine or network is at fault.
    """
    context.obj = file


for _command in (
    init,
    list_rows,
    explain,
    render,
    lock,
    build,
    compile_parts,
    test,
    push,
    pull,
    run,
    doctor,
    audit,
    check,
    ci_matrix,
    refresh_catalog,
    compatibility_table,
):
    cli.add_command(_command)


def main() -> None:
    # Being told to stop cleans up as Ctrl-C does. Under nohup, a hang-up stays ignored.
    for stop in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if stop != signal.SIGHUP or signal.getsignal(stop) != signal.SIG_IGN:
            signal.signal(stop, signal.default_int_handler)
    cli(prog_name="rocm-factory")
