"""A real engine, the stand-in upstream, and the images that several test files look at."""

import pytest

from helpers import REPOSITORY, Project
from rig.downloads import Unavailable
from rig.engine import Engine
from rig.session import IMAGE, started
from rig.upstream import Upstream, build_standin_images


@pytest.fixture(scope="session")
def rig(pytestconfig):
    described = started(pytestconfig)
    if "unavailable" in described:
        raise Unavailable(described["unavailable"])
    return described


@pytest.fixture(scope="session")
def engine(rig, tmp_path_factory):
    engine = Engine(**rig["engine"])
    build_standin_images(engine, tmp_path_factory.mktemp("standins"))
    return engine


@pytest.fixture(scope="session")
def upstream(rig):
    return Upstream(**rig["upstream"])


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
