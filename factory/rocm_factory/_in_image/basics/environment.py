"""Reads what is installed in the running Python. No decisions are made here."""

from __future__ import annotations

import ast
import csv
import glob
import os
import re
import subprocess
import sys
import sysconfig
from importlib import metadata, util
from pathlib import Path
from typing import Any

from ..binaries.streams import Corrupt
from ..stack.folder import STACK
from ..stack.links import describes_link
from .names import normalize_name

Constants = dict[str, Any]
"""The constants that a module such as torch/version.py assigns, by name."""

_PROBE_SECONDS = 600
# Importing torch makes a million objects. Searching them for garbage, also at the exit, takes a third of the time.
_WITHOUT_COLLECTOR = "import atexit, gc; gc.disable(); atexit.register(gc.freeze)\n"
# The build deletes these, since no kernel runs on gfx90a while they are there (ROCm/TheRock issue 7081).
_FAULTY_PACKS = re.compile(r"torch/\.kpack/torch_gfx90a:xnack[+-]\.kpack")


class ProbeFailed(Exception):
    def __init__(self, last_line: str, output: str = "") -> None:
        super().__init__(last_line)
        self.output = output


def find_site_packages() -> Path:
    return Path(sysconfig.get_path("platlib"))


def find_files(pattern: str) -> list[Path]:
    """The glob is absolute, or relative to site-packages. If nothing matches there, it is relative to the stack."""
    matches = glob.glob(str(find_site_packages() / pattern), recursive=True)
    if not matches:
        matches = glob.glob(str(STACK / pattern), recursive=True)
    return sorted(Path(match) for match in matches)


def list_packages() -> dict[str, str]:
    """Returns the versions by name. If two packages have one name, the one that Python would find counts."""
    versions: dict[str, str] = {}
    for distribution in metadata.distributions():
        fields = distribution.metadata  # each use of this parses the file again
        if fields["Name"]:
            versions.setdefault(normalize_name(fields["Name"]), fields["Version"])
    return dict(sorted(versions.items()))


def list_owners(package: str) -> list[str]:
    """Lists the distributions that installed this import package."""
    owners = set()
    for distribution in metadata.distributions():
        lines = _read_record(distribution)
        if any(line.startswith(f"{package}/__init__.py,") for line in lines):
            owners.add(_read_name(distribution))
    return sorted(owners)


def is_whole(name: str) -> bool:
    """Whether a distribution is installed, holds more than its metadata, and has all its files."""
    distribution = _find_past_link(name)
    if distribution is None:
        return False
    listed = [row[0] for row in csv.reader(_read_record(distribution)) if row]
    needed = [file for file in listed if _is_needed(file)]
    if not needed:
        return False
    return all(os.path.lexists(str(distribution.locate_file(file))) for file in needed)


def _find_past_link(name: str) -> metadata.Distribution | None:
    for distribution in metadata.distributions(name=name):
        if not describes_link(distribution.read_text("METADATA") or ""):
            return distribution
    return None


def _is_needed(file: str) -> bool:
    if ".dist-info/" in file or file.endswith(".pyc"):
        return False
    return not _FAULTY_PACKS.fullmatch(file)


def _read_name(distribution: metadata.Distribution) -> str:
    return normalize_name(distribution.metadata["Name"] or "")


def _read_record(distribution: metadata.Distribution) -> list[str]:
    text = distribution.read_text("RECORD") or ""
    return text.splitlines()


def read_torch_constants() -> Constants | None:
    """Reads torch/version.py, or returns None without a torch. The wrong torch often cannot be imported."""
    spec = util.find_spec("torch")
    if not spec or not spec.origin:
        return None
    try:
        return parse_constants(Path(spec.origin).with_name("version.py").read_bytes())
    except (OSError, Corrupt):
        return {}


def parse_constants(source: str | bytes) -> Constants:
    """Reads the constants that a module assigns, without running it."""
    try:
        statements = ast.parse(source).body
    except (SyntaxError, ValueError):
        raise Corrupt("it is not Python") from None
    constants: Constants = {}
    for statement in statements:
        if isinstance(statement, ast.Assign) and isinstance(statement.value, ast.Constant):
            constants[ast.unparse(statement.targets[0])] = statement.value.value
        elif isinstance(statement, ast.AnnAssign) and isinstance(statement.value, ast.Constant):
            constants[ast.unparse(statement.target)] = statement.value.value
    return constants


def probe(code: str, quiet: bool = False) -> str:
    """Returns the last line that the code prints. It runs in a new interpreter, so a crash does not end the check."""
    command = [sys.executable, "-B", "-c", _WITHOUT_COLLECTOR + code]
    try:
        done = subprocess.run(
            command, capture_output=True, text=True, errors="replace", cwd="/", timeout=_PROBE_SECONDS
        )
    except subprocess.TimeoutExpired:
        raise ProbeFailed(f"no answer after {_PROBE_SECONDS} seconds") from None
    if done.returncode:
        if not quiet:
            sys.stderr.write(done.stderr)
        _, _, last_line = done.stderr.strip().rpartition("\n")
        raise ProbeFailed(last_line or f"exit status {done.returncode}", done.stderr)
    lines = done.stdout.splitlines()
    if not lines:
        return ""
    return lines[-1]
