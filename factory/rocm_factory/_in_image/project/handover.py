"""Carries an install from the stage that has the project's source to the image, which gets the source last.

The install is a folder that an edit leaves the same. So the builder need not check the environment again after an edit.

    environment/  what the project adds outside its own folder, under the paths that it will have
    source/       a copy of the project, if the checks may run its code. Otherwise it is empty
"""

from __future__ import annotations

import shutil
import subprocess
import sys
from importlib import metadata
from pathlib import Path

from ..basics.environment import list_packages
from ..stack.folder import list_distributions
from .installing import list_import_folders, locate_site_packages

_COMMAND_GROUPS = {"console_scripts", "gui_scripts"}
_RUN_AT_START = ("sitecustomize", "usercustomize")


def locate_environment(handover: Path) -> Path:
    return handover / "environment"


def add_source_for_checks(project: Path, handover: Path) -> None:
    if _may_run_unasked(project, handover):
        shutil.copytree(project, handover / "source", symlinks=True)
    else:
        (handover / "source").mkdir()


def adopt(handover: Path) -> None:
    """As pip would, it first removes a release of the project that another package has brought in."""
    replaced = sorted(_list_installed(handover).keys() & list_packages().keys())
    if replaced:
        subprocess.run([sys.executable, "-m", "pip", "uninstall", "--yes", *replaced], cwd="/", check=True)
    root = locate_environment(handover)
    for file in root.rglob("*"):
        if not file.is_dir():
            copy = Path("/", file.relative_to(root))
            copy.parent.mkdir(parents=True, exist_ok=True)
            copy.unlink(missing_ok=True)
            shutil.copy(file, copy)


def _may_run_unasked(project: Path, handover: Path) -> bool:
    """Whether starting Python, or importing a package that takes plug-ins, can run the project's code."""
    for folder in list_import_folders(project):
        for name in _RUN_AT_START:
            if (folder / f"{name}.py").exists() or (folder / name).is_dir():
                return True
    for info in _list_installed(handover).values():
        groups = {entry.group for entry in metadata.PathDistribution(info).entry_points}
        if groups - _COMMAND_GROUPS:
            return True
    return False


def _list_installed(handover: Path) -> dict[str, Path]:
    return list_distributions(locate_site_packages(locate_environment(handover)))
