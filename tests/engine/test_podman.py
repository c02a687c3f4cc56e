"""A row and an app, built and run by real Podman, as root."""

import os
import shutil

import pytest

from rig.downloads import Unavailable, conda_program, debian_packages
from rig.engine import Engine, with_standin_devices
from rig.hosts import sysroot
from rig.upstream import IMAGES, ROCM_IMAGE, copy_images

pytestmark = [pytest.mark.engine, pytest.mark.slow]
MATRIX = f"matrix: {{rocm: 7.2, python: 3.12, torch: 2.9.1, base: '{ROCM_IMAGE}'}}"


@pytest.fixture
def podman(engine, tmp_path):
    """A `podman` that keeps to its own folder."""
    if os.geteuid() != 0:
        raise Unavailable("the Podman test needs root")
    programs, runc = conda_program("podman", "5.8"), debian_packages("runc", ["runc"]) / "usr/sbin/runc"
    (tmp_path / "containers.conf").write_text(
        '[containers]\nnetns = "host"\ndefault_ulimits = ["nofile=1024:1024", "nproc=4096:4096"]\n'
        f'[engine]\ncgroup_manager = "cgroupfs"\nevents_logger = "none"\nlock_type = "file"\ntmp_dir = "{tmp_path}/tmp"\n'
    )
    (tmp_path / "podman").write_text(
        f'#!/bin/sh\nexec {programs}/podman --root={tmp_path}/root --runroot={tmp_path}/run --runtime={runc} "$@"\n'
    )
    (tmp_path / "podman").chmod(0o755)
    (tmp_path / ".config/containers").mkdir(parents=True)
    shutil.copy(programs.parent / "etc/containers/policy.json", tmp_path / ".config/containers")
    settings = {
        "HOME": str(tmp_path),
        "CONTAINERS_CONF": str(tmp_path / "containers.conf"),
        "ROCM_FACTORY_ENGINE": "podman",
    }
    settings["BUILDAH_LAYERS"] = "false"  # a layer for every step takes minutes, and nothing is built twice here
    env = engine.env | settings | {"PATH": f"{tmp_path}:{engine.env['PATH']}:{programs}"}
    isolated = with_standin_devices(tmp_path / "dev")
    copy_images(engine, [*isolated, "podman"], env, [ROCM_IMAGE, *IMAGES["micromamba"]])
    yield Engine(env), isolated
    shutil.rmtree(tmp_path / "root", ignore_errors=True)


def test_run_builds_the_row_and_passes_the_gpu(project, podman, tmp_path):
    engine, isolated = podman
    made = project(MATRIX, image="own", engine=engine)
    script = (
        "import glob, torch; print(torch.version.hip, glob.glob('/dev/dri/*')); open('/dev/kfd', 'r+b', 0); exit(7)"
    )
    host = sysroot(tmp_path / "host", "gfx1100", "gfx1036")
    done = made.run(
        "run", "--flavor=runtime", "--sysroot", host, "--", "python", "-c", script, prefix=isolated, expect=7
    )
    assert done.stdout == "7.2.26015-fc0010cf6a ['/dev/dri/renderD128']\n"
    assert "RUN rocm-verify torch" in done.stderr


def test_an_app_is_installed_and_runs_its_command(project, podman, tmp_path):
    engine, isolated = podman
    files = {
        "pyproject.toml": '[project]\nname = "service"\nversion = "1"\nscripts = {serve = "service:main"}\n',
        "src/service/__init__.py": "import torch\ndef main():\n    print(__file__, torch.version.hip)\n",
    }
    made = project(f"{MATRIX}\napp: {{command: serve}}", files, image="own", engine=engine)
    host = sysroot(tmp_path / "host", "gfx1100")
    done = made.run("run", "--flavor=app", "--sysroot", host, prefix=isolated)
    assert done.stdout == "/app/src/service/__init__.py 7.2.26015-fc0010cf6a\n"
