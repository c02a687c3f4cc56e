"""Options that several commands share, and how their values are read."""

import dataclasses
import functools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import click

from rocm_factory._catalog.flavors import load_flavors
from rocm_factory._catalog.model import Catalog
from rocm_factory._cli.completion import complete_gpu, complete_row_id
from rocm_factory._cli.output import say, warn_of_unbuildable_rows
from rocm_factory._errors import InputError
from rocm_factory._matrix.values import parse_gpu, parse_repository
from rocm_factory._plan.model import Row
from rocm_factory._plan.pitfalls import list_warnings
from rocm_factory._plan.rows import require_rows, select
from rocm_factory._project import Project, open_project

Value = TypeVar("Value")
Callback = Callable[..., Any]
Decorator = Callable[[Callback], Callback]

EXISTING_FILE = click.Path(exists=True, dir_okay=False, resolve_path=True, path_type=Path)

all_rows_option = click.option("--all", "every_row", is_flag=True, help="Take every row of the matrix.")
globs_argument = click.argument("globs", metavar="[GLOB]...", nargs=-1, shell_complete=complete_row_id)
glob_argument = click.argument("glob", required=False, shell_complete=complete_row_id)
json_option = click.option("--json", "as_json", is_flag=True, help="Print only JSON on standard output.")
image_option = click.option(
    "--image",
    metavar="NAME",
    envvar="ROCM_FACTORY_IMAGE",
    show_envvar=True,
    help="The image name, with no tag, such as ghcr.io/acme/torch. Default: `image` in the matrix.",
)
ca_bundle_option = click.option(
    "--ca-bundle",
    type=EXISTING_FILE,
    envvar="ROCM_FACTORY_CA_BUNDLE",
    show_envvar=True,
    help="A PEM file with more CA certificates to trust.",
)
sysroot_option = click.option(
    "--sysroot",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    default="/",
    metavar="DIR",
    help="Look for the host's GPUs and driver in the sys/, dev/, proc/ and etc/ under DIR. Default: /.",
)


def _make_engine_option(programs: Sequence[str]) -> Decorator:
    return click.option(
        "--engine",
        "program",
        type=click.Choice(programs),
        envvar="ROCM_FACTORY_ENGINE",
        show_envvar=True,
        help="The container engine. Default: the first of these that is installed.",
    )


engine_option = _make_engine_option(["docker", "podman"])
running_engine_option = _make_engine_option(["docker", "podman", "apptainer"])


def make_gpu_option(help_text: str) -> Decorator:
    return click.option("--gpu", "gpus", multiple=True, metavar="GPU", shell_complete=complete_gpu, help=help_text)


def group_options(parameter: str, holder: type, options: Sequence[Decorator]) -> Decorator:
    """Make a decorator that adds the options to a command, and passes their values to it as one dataclass.

    `holder` is that dataclass, with a field named for each option. The command receives it as `parameter`.
    """

    def decorate(callback: Callback) -> Callback:
        @functools.wraps(callback)
        def call_with_group(*arguments: object, **values: object) -> object:
            grouped = {}
            for field in dataclasses.fields(holder):
                grouped[field.name] = values.pop(field.name)
            values[parameter] = holder(**grouped)
            return callback(*arguments, **values)

        decorated: Callback = call_with_group
        for option in reversed(options):
            decorated = option(decorated)
        return decorated

    return decorate


def _describe_flavors() -> str:
    flavors = load_flavors()
    descriptions = " ".join(f"{flavor.name}: {flavor.description}." for flavor in flavors)
    return f"Which of a row's images to take. {descriptions} Default: {flavors.default.name}."


@dataclass(frozen=True)
class RowSelection:
    """The images that `build`, `test` and `push` work on."""

    globs: tuple[str, ...]
    every_row: bool
    named_flavors: tuple[str, ...]
    image: str | None

    def select_rows(self, project: Project) -> Sequence[Row]:
        if self.globs and self.every_row:
            raise InputError("--all and a glob contradict each other.", "Give one of them.")
        if self.globs:
            return select(project.plan, self.globs).rows
        rows = require_rows(project.plan)
        if self.every_row:
            return rows
        return rows[:1]

    def select_flavors(self, project: Project) -> list[str]:
        """In the catalog's order, each once."""
        offered = project.plan.matrix.flavors
        if not self.named_flavors:
            return [load_flavors().default.name]
        if "all" in self.named_flavors:
            return list(offered)
        for name in self.named_flavors:
            project.require_flavor(name)
        return [name for name in offered if name in self.named_flavors]


row_selection_options = group_options(
    "selection",
    RowSelection,
    [
        globs_argument,
        all_rows_option,
        click.option(
            "--flavor",
            "named_flavors",
            type=click.Choice([*load_flavors().names, "all"], case_sensitive=False),
            multiple=True,
            help=f"{_describe_flavors()} Can be repeated.",
        ),
        image_option,
    ],
)


@dataclass(frozen=True)
class ImageSelection:
    """The one image that `pull` and `run` work on."""

    glob: str | None
    named_flavor: str | None
    image: str | None
    gpus: tuple[str, ...]
    program: str | None
    sysroot: Path

    @property
    def flavor(self) -> str:
        return self.named_flavor or load_flavors().default.name


image_selection_options = group_options(
    "selection",
    ImageSelection,
    [
        glob_argument,
        click.option(
            "--flavor",
            "named_flavor",
            type=click.Choice(load_flavors().names, case_sensitive=False),
            help=_describe_flavors(),
        ),
        image_option,
        make_gpu_option('Choose the image for this GPU, such as gfx942 or "RX 7900 XTX". Default: this host\'s GPUs.'),
        running_engine_option,
        sysroot_option,
    ],
)


def parse_option(option: str, parse: Callable[[str], Value], text: str) -> Value:
    """Parse an option's value, and name the option in any InputError."""
    try:
        return parse(text.strip())
    except InputError as error:
        raise InputError(f"{option}: {error.problem}", error.fix) from None


def parse_gpus(catalog: Catalog, names: Iterable[str]) -> tuple[str, ...]:
    """Return the targets that the --gpu options name, each once."""
    parse = functools.partial(parse_gpu, catalog)
    targets = [parse_option("--gpu", parse, name) for name in names]
    return tuple(dict.fromkeys(targets))


def note_built_in_matrix(project: Project) -> None:
    if not project.filename:
        say("note: this folder has no matrix.yaml, so these are the built-in rows. `rocm-factory init` writes one.")


def load_project(file: Path | None, image: str | None = None, must_match: bool = True) -> Project:
    """Open the project that -f and --image describe. With `must_match`, its lock has to match its matrix."""
    repository = None
    if image:
        repository = parse_option("--image", parse_repository, image)
    project = open_project(file, repository, must_match)
    warn_of_unbuildable_rows(project.plan)
    for warning in list_warnings(project.plan):
        say(f"warning: {warning}")
    return project
