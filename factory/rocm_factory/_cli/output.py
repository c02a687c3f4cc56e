"""What several commands print. Results go to standard output; progress and warnings go to standard error."""

import json
import sys
from collections.abc import Iterable
from typing import NoReturn

import click

from rocm_factory._errors import FactoryError
from rocm_factory._in_image.basics.findings import Finding, fold, has_errors
from rocm_factory._plan.model import Plan


def say(text: str) -> None:
    """Print progress or a warning."""
    click.echo(text, err=True)


def print_json(document: object) -> None:
    click.echo(json.dumps(document, indent=2))


def print_indented(text: str, label: str = "    ") -> None:
    """Print text after a label, folded to the terminal's width."""
    click.echo(fold(text, label))


def print_findings(findings: Iterable[Finding]) -> None:
    for finding in findings:
        click.echo(finding.describe())


def warn_of_unbuildable_rows(plan: Plan) -> None:
    for skipped in plan.unbuildable:
        say(f"warning: {skipped.id} is skipped: {skipped.reason}")


def format_count(count: int, noun: str) -> str:
    if count == 1:
        return f"1 {noun}"
    return f"{count} {noun}s"


def format_size(size: int) -> str:
    if size >= 1e9:
        return f"{size / 1e9:.1f} GB"
    if size >= 1e6:
        return f"{size / 1e6:.0f} MB"
    return f"{size / 1e3:.0f} kB"


def exit_for_results(exit_codes: Iterable[int]) -> NoReturn:
    """Exit with the lowest code of those that failed, so that it is 3 only if every failure was the machine's."""
    failures = [code for code in exit_codes if code != 0]
    sys.exit(min(failures, default=0))


def exit_for_findings(findings: Iterable[Finding]) -> NoReturn:
    if has_errors(findings):
        sys.exit(FactoryError.exit_code)
    sys.exit(0)
