"""The product installed into a new environment, away from the checkout."""

import shutil
import sys

from helpers import REPOSITORY

from .downloads import run
from .repositories import commit, git, new_repository


def _install(folder, requirement):
    run(sys.executable, "-m", "venv", "--without-pip", folder / "venv")
    pins = folder / "pins.txt"
    lines = (REPOSITORY / "requirements/run.txt").read_text().splitlines()
    pins.write_text("\n".join(line.rstrip(" \\") for line in lines if "==" in line))
    run(sys.executable, "-m", "pip", "--python", folder / "venv/bin/python", "install", "-c", pins, requirement)
    return folder / "venv/bin/rocm-factory"


def build_wheel(folder):
    """By way of the sdist, so that both are shown to be whole."""
    run(sys.executable, "-m", "hatchling", "build", "--target=sdist", f"--directory={folder}", cwd=REPOSITORY)
    wheel = [sys.executable, "-m", "pip", "wheel", "--no-deps", "--no-build-isolation", "--no-cache-dir"]
    run(*wheel, f"--wheel-dir={folder}", *folder.glob("*.tar.gz"))
    return next(folder.glob("*.whl"))


def install_wheel(folder):
    return _install(folder, build_wheel(folder))


def install_from_git(folder):
    source = folder / "source"
    for name in ("factory", "templates"):
        shutil.copytree(REPOSITORY / name, source / name)
    for name in ("pyproject.toml", "README.md", "matrix.yaml", ".gitignore"):
        shutil.copy(REPOSITORY / name, source)
    git(new_repository(source), "add", ".")
    return _install(folder, f"git+{source.as_uri()}@{commit(source, 'release')}")
