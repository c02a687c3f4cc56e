"""The parts of `build` and `test` that need no engine."""

import json

import pytest

from helpers import Project

ONE = "matrix: {rocm: 7.2, python: 3.12, torch: 2.9.1}\n"


@pytest.mark.parametrize("command", ["build", "test"])
def test_no_engine(tmp_path, command):
    project = Project(tmp_path, ONE)
    assert "no `docker` command" in project.run(command, env={"PATH": str(tmp_path)}, expect=3).stderr
    (tmp_path / "docker").touch(0o755)
    dead = {"PATH": str(tmp_path), "DOCKER_HOST": f"unix://{tmp_path}/none.sock"}
    assert "no Docker engine answers" in project.run(command, env=dead, expect=3).stderr
    assert not (tmp_path / "images").exists()


STANDIN_DOCKER = """#!/bin/sh
case "$1 $2" in
    info*) echo '{"ServerVersion": "28.5", "DriverStatus": [["driver-type", "io.containerd.snapshotter.v1"]]}' ;;
    "buildx version") echo v0.29.1 ;;
    "buildx inspect") echo "Driver: docker" ;;
    "buildx bake") if grep -q type=sbom; then echo "ERROR: sbom.spdx.json exceeds 41943040 bytes"; exit 1; fi ;;
esac
"""


def test_an_sbom_that_is_too_large_does_not_cost_the_image(tmp_path):
    project = Project(tmp_path, ONE, files={"bin/docker": STANDIN_DOCKER})
    (tmp_path / "bin/docker").chmod(0o755)
    done = project.run("build", "--attest", env={"PATH": f"{tmp_path}/bin:/usr/bin:/bin"})
    assert "the SBOM is larger" in done.stderr
    assert done.stdout.endswith("1 row built, 0 failed.\n")


@pytest.mark.parametrize(
    ("plugin", "complaint"),
    [
        ({"Name": "buildx", "Version": "0.29.1+ds1"}, ""),
        ({"Name": "buildx", "Version": "v0.16.2-desktop.1"}, "buildx 0.16 ignores"),
        ({"Name": "buildx", "Err": "failed to fetch metadata: exit status 1"}, "no buildx plugin"),
        ({"Name": "compose", "Version": "v2.40.0"}, "no buildx plugin"),
    ],
)
def test_the_version_of_buildx_is_read_from_docker_info(tmp_path, plugin, complaint):
    info = json.dumps({"ServerVersion": "28.5", "ClientInfo": {"Plugins": [plugin]}})
    docker = f"#!/bin/sh\nif [ \"$1\" = info ]; then echo '{info}'; fi\n"
    project = Project(tmp_path, ONE, files={"bin/docker": docker})
    (tmp_path / "bin/docker").chmod(0o755)
    env = {"PATH": f"{tmp_path}/bin:/usr/bin:/bin"}
    done = project.run("build", "--network=host", env=env, expect=3 if complaint else 0)
    assert complaint in done.stderr
