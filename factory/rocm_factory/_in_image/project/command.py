"""The `rocm-project` command."""

from __future__ import annotations

import argparse
import sys
from pathlib import Path

from ..formats import read_installed_extensions
from ..stack.folder import STACK
from .copying import copy_source, may_lack_files
from .handover import add_source_for_checks, adopt, locate_environment
from .installing import add_to_import_path, install_package, link_built_files
from .selection import Source
from .starting import find_obstacle


def main() -> int:
    arguments = _parse_arguments()
    problem = arguments.run(arguments)
    if problem:
        print(f"rocm-factory error: {problem}", file=sys.stderr)
        return 1
    return 0


def _parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="rocm-project")
    commands = parser.add_subparsers(required=True, dest="name")

    copy = commands.add_parser("copy", help="copy the project's source out of the build context")
    copy.add_argument("context", type=Path)
    copy.add_argument("destination", type=Path)
    copy.add_argument("--rules", help="the generated ignore file that Docker has applied")
    copy.add_argument("--without", action="append", default=[], help="a further rule, as in .dockerignore")
    copy.set_defaults(run=_copy)

    install = commands.add_parser("install", help="make the project importable")
    install.add_argument("project", type=Path)
    install.add_argument("--tools", type=Path, help="install it as a package, with the build system in this folder")
    install.add_argument("--extension", help="the name of the installed extension that was built from it")
    install.add_argument("--handover", type=Path, help="leave the result in this folder, for `adopt`")
    install.set_defaults(run=_install)

    adoption = commands.add_parser("adopt", help="add what `install --handover` left in another stage")
    adoption.add_argument("handover", type=Path)
    adoption.set_defaults(run=_adopt)

    check = commands.add_parser("check", help="fail if a command cannot start")
    check.add_argument("command", nargs=argparse.REMAINDER)
    check.set_defaults(run=_check)
    return parser.parse_args()


def _copy(arguments: argparse.Namespace) -> str | None:
    context = arguments.context
    if arguments.rules and may_lack_files(context, context / arguments.rules):
        return f".dockerignore has changed since {arguments.rules} was made from it. Run `rocm-factory render`."
    copy_source(Source(context, arguments.without), arguments.destination)
    return None


def _install(arguments: argparse.Namespace) -> str | None:
    root = Path("/")
    if arguments.handover:
        root = locate_environment(arguments.handover)
    if arguments.tools and not install_package(arguments.project, arguments.tools, root):
        return (
            "the project does not install; the lines above in the log say why. This step has no network, so list all "
            "that it needs under [build-system] in pyproject.toml, and check .dockerignore. "
            "To run the project without installing it, set `install: false` under `app`."
        )
    if arguments.extension:
        link_built_files(arguments.project, read_installed_extensions()[arguments.extension], STACK)
    add_to_import_path(arguments.project, root)
    if arguments.handover:
        add_source_for_checks(arguments.project, arguments.handover)
    return None


def _adopt(arguments: argparse.Namespace) -> None:
    adopt(arguments.handover)


def _check(arguments: argparse.Namespace) -> str | None:
    obstacle = find_obstacle(arguments.command)
    if obstacle:
        return f"the app's command cannot start: {obstacle}"
    return None
