"""A real engine, the stand-in upstream, and the images that several test files look at."""

import pytest

from helpers import REPOSITORY, Project
from rig.engine import any_engine
from rig.upstream import HUB, build_standin_images, standin_upstream

IMAGE = "localhost/rocm-factory-test"


@pytest.fixture(scope="session")
def engine(tmp_path_factory):
    with any_engine() as engine:
        build_standin_images(engine, tmp_path_factory.mktemp("standins"))
        yield engine
        ours = [f"--filter=reference={name}" for name in (IMAGE, f"{HUB}/*/*")]
        engine.succeeds("rmi", *engine.docker("images", "--format={{.Repository}}:{{.Tag}}", *ours).split())


@pytest.fixture(scope="session")
def upstream(engine, tmp_path_factory):
    with standin_upstream(tmp_path_factory.mktemp("upstream")) as upstream:
        yield upstream


@pytest.fixture(scope="session")
def project(engine, upstream, tmp_path_factory):
    """Makes a project whose builds reach the stand-ins, and whose tags are not the user's."""

    def make(matrix, files=None):
        made = Project(
            tmp_path_factory.mktemp("project"), f"image: {IMAGE}\n{matrix}", engine.env | upstream.env, files
        )
        made.tag = lambda row, flavor: f"{IMAGE}:{row}-{flavor}"
        made.build = lambda *arguments, **options: made.run("build", "--min-free-gb=2", *arguments, **options)
        return made

    return make


@pytest.fixture(scope="session")
def shipped(project):
    """The repository's own matrix, with its default row built in all three flavors."""
    made = project((REPOSITORY / "matrix.yaml").read_text())
    made.output = made.build("--flavor=all")
    made.row = "rocm7.2.0-py3.12-torch2.9.1"
    return made
