"""A real engine, the stand-in upstream, and the images that several test files look at."""

from contextlib import contextmanager
from functools import partial

import pytest

from helpers import REPOSITORY, Project
from rig.downloads import Unavailable
from rig.engine import Container, Engine
from rig.session import IMAGE, started
from rig.upstream import ROCM_IMAGE, Upstream, build_standin_images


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

    def make(matrix, files=None, image=IMAGE, engine=engine):
        made = Project(
            tmp_path_factory.mktemp("project"), f"image: {image}\n{matrix}", engine.env | upstream.env, files
        )
        made.tag = lambda row, flavor: f"{image}:{row}-{flavor}"
        made.build = partial(made.run, "build")
        return made

    return make


@pytest.fixture(scope="session")
def shipped(project):
    """The repository's own matrix, with its default row built in all three flavors."""
    made = project((REPOSITORY / "matrix.yaml").read_text())
    made.output = made.build("--flavor=all")
    made.row = "rocm7.2.0-py3.12-torch2.9.1"
    return made


@pytest.fixture(scope="session")
def container(engine, upstream):
    """Starts a container that reaches PyPI, and not the stand-in for AMD's host unless a test gives it the password."""

    @contextmanager
    def start(image, *flags):
        trust = [f"--env={name}=/ca.pem" for name in ("PIP_CERT", "SSL_CERT_FILE", "REQUESTS_CA_BUNDLE")]
        # sudo drops those variables.
        places = ("/ca.pem", "/etc/ssl/certs/ca-certificates.crt")
        trust += [f"--volume={upstream.ca_bundle}:{place}:ro" for place in places]
        options = [
            "--detach",
            "--rm",
            "--pull=never",
            "--network=host",
            "--workdir=/tmp",
            "--env=UV_PYTHON_DOWNLOADS=never",
            *trust,
            *flags,
        ]
        name = engine.docker("run", *options, image, "sleep", "1200").strip()
        try:
            yield Container(engine, name)
        finally:
            engine.docker("rm", "--force", name)

    return start


@pytest.fixture(scope="session")
def devices(engine):
    """For tests that need the private engine's stand-in GPU nodes."""
    probe = ["run", "--rm", "--pull=never", "--network=none", "--device=/dev/kfd", ROCM_IMAGE, "sh", "-c"]
    if not engine.succeeds(*probe, "test $(stat -c %t:%T /dev/kfd) = 1:3"):
        raise Unavailable("only the private engine has stand-in GPU device nodes")
