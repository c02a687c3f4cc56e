"""Stands in front of uv, whose project commands read no constraints.

It asks uv for a dry run of each sync, and steps in only if that would bring a CUDA build or touch a guarded package.
"""

from __future__ import annotations

import os
import re
import shutil
import subprocess
import sys
from collections.abc import Mapping, Sequence
from typing import Any

from . import guard

_ENVIRONMENT = "/opt/venv"
# The options of `uv run`, `add` and `remove` that change what a sync installs, and where.
_SELECTING_FLAGS = ("--all-extras", "--all-groups", "--no-dev", "--frozen", "--locked", "--active", "--all-packages")
_SELECTING_VALUES = ("--extra", "--group", "--only-group", "--project", "--directory", "--package", "--python")
_OTHER_VALUES = ("--cache-dir", "--config-file", "--color", "--with", "--with-requirements", "--env-file", "-p")
_NO_SYNC = ("--no-sync", "--no-project", "--script", "--isolated", "--dry-run", "--check", "--help", "-h")
_INSTEAD = (
    "Install the project beside the image's torch with `uv pip install -e .`, or take torch from a ROCm index "
    "(`rocm-factory check uv.lock` says how). `rocm-guard off` lets it through."
)


def main() -> int:
    folder = os.path.dirname(os.path.realpath(sys.argv[0]))
    others = [each for each in os.get_exec_path() if os.path.realpath(each) != folder]
    if not (uv := shutil.which("uv", path=os.pathsep.join([*others, f"{_ENVIRONMENT}/bin"]))):
        print("uv is not installed. Run `pip install uv`.", file=sys.stderr)
        return 127
    words, held = sys.argv[1:], guard.state()
    command, selection, skips_sync = read_command(words)
    env = dict(os.environ)
    if not held or skips_sync:
        pass
    elif command in (["pip", "install"], ["pip", "sync"]):
        return _pip(uv, words, held, is_exact=command[1] == "sync" or "--exact" in words)
    elif command == ["sync"] and (harm := _dry_run(uv, words, held)):
        return _refuse(harm, _INSTEAD)
    elif command == ["run"] and not env.get("UV_NO_SYNC"):
        if harm := _dry_run(uv, ["sync", "--inexact", *selection], held):
            _say(f"note: a sync would {harm}. So this runs in {_ENVIRONMENT}, with no sync. {_INSTEAD}")
            env.update(UV_NO_SYNC="1", UV_PROJECT_ENVIRONMENT=_ENVIRONMENT)
    elif command in (["add"], ["remove"]) and not env.get("UV_NO_SYNC") and "--frozen" not in words:
        return _edit(uv, words, ["sync", *["--inexact"] * (command == ["add"]), *selection], held)
    return os.execve(uv, [uv, *words], env)


def read_command(words: Sequence[str]) -> tuple[list[str], list[str], bool]:
    """uv's command, its options that select what to sync, and whether it syncs nothing."""
    command: list[str] = []
    selection: list[str] = []
    skips_sync, rest = False, iter(words)
    for word in rest:
        option, equals, _ = word.partition("=")
        if word == "--" or (not word.startswith("-") and command == ["run"]):
            break  # the rest belongs to the user's program
        if not word.startswith("-"):
            command += [word] * (command in ([], ["pip"]))
            continue
        value = [next(rest, "")] if option in (*_SELECTING_VALUES, *_OTHER_VALUES) and not equals else []
        selection += [word, *value] * (option in (*_SELECTING_FLAGS, *_SELECTING_VALUES))
        skips_sync |= option in _NO_SYNC
    return command, selection, skips_sync


def harm_in(dry_run: str, held: Mapping[str, Any], in_image_environment: bool) -> str:
    """What is wrong with the changes that a dry run lists, in words; empty if nothing is."""
    changes = re.findall(r"(?m)^ ([-+~]) ([\w.-]+)(?:==| @ )(\S+)", dry_run)
    # Outside the image's environment, a project may have a ROCm torch and a triton of its own.
    unwanted = {*held["refused"], *held["placeholders"]} - {"triton", "triton-rocm", "pytorch-triton-rocm"}
    added = [
        name
        for sign, name, version in changes
        if sign == "+" and "rocm" not in version and (name in unwanted or name == "torch")
    ]
    if in_image_environment and (lost := [name for sign, name, _ in changes if sign != "+" and name in held["pins"]]):
        return f"remove or replace the image's {', '.join(lost)}"
    added.sort(key=lambda name: name != "torch")
    return f"install builds that are not for ROCm: {', '.join(added[:4])}{', ...' * (len(added) > 4)}" if added else ""


def _dry_run(uv: str, words: Sequence[str], held: Mapping[str, Any]) -> str:
    """If the dry run fails, so will the real one, which then says why."""
    loud = [word for word in words if word != "--quiet" and not re.fullmatch("-q+", word)]
    env = {**os.environ, "NO_COLOR": "1"}
    output = subprocess.run([uv, *loud, "--dry-run"], capture_output=True, text=True, env=env, stdin=subprocess.DEVNULL)
    is_ours = "pip" in words or "--active" in words or os.environ.get("UV_PROJECT_ENVIRONMENT") == _ENVIRONMENT
    if is_ours and re.search(r"Would (replace|remove).* environment", output.stderr):
        return f"replace {_ENVIRONMENT}"
    return harm_in(output.stderr, held, is_ours)


def _pip(uv: str, words: Sequence[str], held: Mapping[str, Any], is_exact: bool) -> int:
    """Constraints cover these, except that an exact install also removes what it was not asked for."""
    if is_exact and "-" not in words and (harm := _dry_run(uv, words, held)):
        return _refuse(harm, "Use `uv pip install -r FILE`, which removes nothing.")
    if status := subprocess.run([uv, *words]).returncode:
        _say("note: if that is about torch or another ROCm build, the guard holds it. Run `rocm-guard` to see why.")
    return status


def _edit(uv: str, words: Sequence[str], sync: Sequence[str], held: Mapping[str, Any]) -> int:
    if status := subprocess.run([uv, *words], env={**os.environ, "UV_NO_SYNC": "1"}).returncode:
        return status
    if harm := _dry_run(uv, sync, held):
        _say(f"note: the project's files are updated, but not synced, which would {harm}. {_INSTEAD}")
        return 0
    return subprocess.run([uv, *sync]).returncode


def _refuse(harm: str, instead: str) -> int:
    _say(f"error: nothing was changed, because this would {harm}. {instead}")
    return 1


def _say(text: str) -> None:
    print(f"rocm-factory {text}", file=sys.stderr)
