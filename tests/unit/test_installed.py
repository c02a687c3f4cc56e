import subprocess

import pytest

from helpers import REPOSITORY
from rig.installs import install_from_git, install_wheel


@pytest.mark.parametrize("install", [install_wheel, pytest.param(install_from_git, marks=pytest.mark.slow)])
def test_an_installed_copy_renders_the_built_in_matrix(tmp_path, install):
    program, empty = install(tmp_path), tmp_path / "empty"
    empty.mkdir()
    subprocess.run([program, "render"], cwd=empty, check=True)
    assert subprocess.run(["diff", "-r", empty / "images", REPOSITORY / "images"]).returncode == 0
    assert sorted(path.name for path in empty.iterdir()) == [".devcontainer", "images"]
