"""Ways to run the product as a user does."""

import json
import os
import subprocess
import sys
from pathlib import Path

from click.testing import CliRunner

from rocm_factory._cli import cli

REPOSITORY = Path(__file__).parent.parent
SCRIPTS = Path(sys.executable).parent


def invoke(*arguments):
    """In this process. A traceback is a failure whatever the exit code."""
    return CliRunner().invoke(cli, list(map(str, arguments)), catch_exceptions=False)


class Project:
    """A folder with a matrix.yaml, and the command run in it as a process of its own."""

    def __init__(self, folder, matrix, env=None, files=None):
        self.folder, self.env = folder, env or dict(os.environ)
        for name, text in {"matrix.yaml": matrix, **(files or {})}.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(text)

    def start(self, *arguments, env=None, program=SCRIPTS / "rocm-factory", prefix=()):
        command, pipe = [*prefix, program, *map(str, arguments)], subprocess.PIPE
        return subprocess.Popen(
            command,
            cwd=self.folder,
            env=self.env | (env or {}),
            stdin=subprocess.DEVNULL,
            stdout=pipe,
            stderr=pipe,
            text=True,
        )

    def run(self, *arguments, expect=0, **options):
        process = self.start(*arguments, **options)
        stdout, stderr = process.communicate()
        assert process.returncode == expect, stdout + stderr
        assert "Traceback (most recent call last)" not in stderr
        return subprocess.CompletedProcess(arguments, expect, stdout, stderr)

    def json(self, *arguments, **options):
        return json.loads(self.run(*arguments, "--json", **options).stdout)
