"""Makes the project's code importable from any folder, and installs it if it is a package.

Where a function takes a `root`, what it adds to the environment goes under that folder in place of /.
"""

from __future__ import annotations

import os
import subprocess
import sys
import sysconfig
from importlib import metadata
from pathlib import Path

from ..stack.folder import list_distributions
from .versions import VERSION_VARIABLES

_UNKNOWN_VERSION = "0.0.0"


def locate_site_packages(root: Path) -> Path:
    return root / Path(sysconfig.get_path("purelib")).relative_to("/")


def add_to_import_path(project: Path, root: Path) -> None:
    """Unlike PYTHONPATH, a .pth file still counts when the user sets that variable, and hides no installed package."""
    site = locate_site_packages(root)
    site.mkdir(parents=True, exist_ok=True)
    (site / "rocm_factory_app.pth").write_text("".join(f"{folder}\n" for folder in list_import_folders(project)))


def list_import_folders(project: Path) -> list[Path]:
    src = project / "src"
    if src.is_dir() and not (src / "__init__.py").exists():
        return [project, src]
    return [project]


def link_built_files(project: Path, distribution: str, site: Path) -> None:
    """Completes the project's packages from their installed copy in `site`, as a build in place would.

    A library that a build on the host has left among the source is replaced.
    """
    installed = metadata.PathDistribution(list_distributions(site)[distribution])
    for file in installed.files or ():
        package = file.parts[0]
        if package == ".." or file.suffix == ".pyc" or not (site / file).exists():
            continue
        for folder in list_import_folders(project):
            link = folder / file
            if (folder / package).exists() and (file.suffix == ".so" or not link.exists()):
                link.parent.mkdir(parents=True, exist_ok=True)
                link.unlink(missing_ok=True)
                link.symlink_to(site / file)


def install_package(project: Path, tools: Path, root: Path) -> bool:
    """Installs it in place, so that it finds its data files as it does in a checkout. `tools` has its build system."""
    variables = dict.fromkeys(VERSION_VARIABLES, _UNKNOWN_VERSION)
    variables.update(os.environ)
    variables["PYTHONPATH"] = str(tools)
    variables["PATH"] = f"{tools}/bin{os.pathsep}{variables['PATH']}"
    variables["PIP_ROOT_USER_ACTION"] = "ignore"
    options = ["--no-cache-dir", "--no-index", "--no-deps", "--no-build-isolation", "--disable-pip-version-check"]
    # Bytecode holds the time of its source, so it would differ after every install.
    options += ["--no-compile", "--no-warn-script-location", f"--root={root}"]
    command = [sys.executable, "-m", "pip", "install", *options, "--editable", str(project)]
    return subprocess.run(command, env=variables, cwd="/").returncode == 0
