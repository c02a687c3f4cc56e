"""The app's image, as a user builds, edits, stops and publishes it, and what `clean` makes of the results."""

import json
import re

import pytest

from rig.engine import private_engine
from rig.registry import Registry
from rig.session import IMAGE
from rig.upstream import IMAGES, ROCM_IMAGE, copy_images
from rig.wheels import STANDINS
from rocm_factory._in_image.project.selection import Context

pytestmark = pytest.mark.engine
ROW = "rocm7.2.0-py3.12-torch2.9.1"
BLOCK = "matrix: {rocm: 7.2, python: 3.12, torch: 2.9.1}\n"
APP = "--flavor=app"
SECRET = "not-for-any-layer"
PRIVATE_FILES = {
    ".git/config": SECRET,
    ".env": SECRET,
    "deploy/.env.production": SECRET,
    "tools/py311/pyvenv.cfg": SECRET,
    "tools/py311/share/note": SECRET,
    "conda/conda-meta/history": SECRET,
    "conda/etc/note": SECRET,
}
HATCH = """
[build-system]
requires = ["hatchling", "hatch-vcs", "torch"]
build-backend = "hatchling.build"
[project]
name = "service"
dynamic = ["version"]
scripts = {serve = "service:main"}
[tool.hatch.version]
source = "vcs"
"""
SERVICE = """
import sys, time
def main():
    print("ready 1", sys.argv[1:])
    time.sleep(600)
"""


def read_layers(engine, tag):
    return json.loads(engine.docker("inspect", "--format={{json .RootFS.Layers}}", tag))


def read_id(engine, tag):
    return engine.docker("inspect", "--format={{.Id}}", tag).strip()


def list_app_files(engine, tag):
    return sorted(engine.shell(tag, "find /app -type f ! -name '*.pyc' -printf '%P\\n'").splitlines())


@pytest.fixture(scope="module")
def service(project, engine):
    """A package with a src layout. It is built, edited and built again."""
    files = {
        **PRIVATE_FILES,
        "pyproject.toml": HATCH,
        "src/service/__init__.py": SERVICE,
        "data/big.bin": SECRET,
        ".dockerignore": "**/bin\n**/*.json\ndata\n.dockerignore\n",
    }
    made = project(BLOCK + """app: {command: [serve, '$HOME "x"']}""", files, image=f"{IMAGE}-app")
    made.app = made.tag(ROW, "app")
    made.build(APP)
    made.first_id = read_id(engine, made.app)
    (made.folder / "src/service/__init__.py").write_text(SERVICE.replace("ready 1", "ready 2"))
    made.build(APP)
    return made


def test_the_command_runs_as_a_user_and_stops_on_sigterm_with_no_handler(service, engine):
    name = engine.docker("run", "--detach", "--pull=never", "--network=none", service.app).strip()
    try:
        wait = 'for try in $(seq 600); do grep -qs "/bin/serve" /proc/[0-9]*/cmdline && break; sleep 0.1; done'
        assert engine.docker("exec", name, "sh", "-c", f"{wait}; id; pwd").split() == [
            *("uid=1000(app)", "gid=1000(app)", "groups=1000(app)"),
            "/app",
        ]
        for _ in range(600):
            if engine.docker("logs", name):
                break
        engine.docker("stop", "--timeout=60", name)
        assert engine.docker("logs", name) == """ready 2 ['$HOME "x"']\n"""
        assert engine.docker("inspect", "--format={{.State.ExitCode}}", name).strip() == "143"  # SIGKILL gives 137
    finally:
        engine.docker("rm", "--force", name)


def test_only_the_source_is_in_the_image(service, engine):
    assert list_app_files(engine, service.app) == ["matrix.yaml", "pyproject.toml", "src/service/__init__.py"]
    script = "cd /; python -c 'import service'; ! python -c 'import hatchling' 2> /dev/null"
    engine.shell(service.app, script, "--user=4321", "--read-only")


@pytest.mark.slow
def test_an_edit_rebuilds_only_the_last_layers_and_downloads_nothing(project, engine):
    """On an engine of its own: while builds run side by side, BuildKit may run a cached step again."""
    with private_engine() as alone:
        copy_images(engine, ["docker"], alone.env, [ROCM_IMAGE, *IMAGES["micromamba"], *IMAGES["ubuntu"]])
        files = {"pyproject.toml": HATCH, "src/service/__init__.py": SERVICE}
        made = project(BLOCK + "app: {command: serve}", files, engine=alone)
        log = made.folder / f".rocm-factory/logs/{ROW}.log"
        made.build(APP)
        first_layers = read_layers(alone, made.tag(ROW, "app"))
        assert "Downloading hatchling" in log.read_text()
        assert "rocm-verify image: passed" in log.read_text()

        (made.folder / "src/service/__init__.py").write_text(SERVICE.replace("ready 1", "ready 2"))
        made.build(APP)
        layers = read_layers(alone, made.tag(ROW, "app"))
    assert layers != first_layers
    assert layers[:-2] == first_layers[:-2]
    assert "Downloading" not in log.read_text()
    assert "rocm-verify image: passed" not in log.read_text()


def test_only_the_check_of_the_command_comes_after_the_source(service, engine):
    newest_first = engine.docker("history", "--no-trunc", "--format={{.CreatedBy}}", service.app)
    after_the_source, _ = re.split(r"(?m)^COPY .*/app /app\b", newest_first)
    assert "rocm-project check" in after_the_source
    assert " online " not in after_the_source
    assert "rocm-verify" not in after_the_source


def test_the_final_check_has_seen_the_installed_project(service, engine):
    manifest = json.loads(engine.shell(service.app, "cat /opt/rocm-factory/manifest.json"))
    assert (manifest["flavor"], manifest["packages"]["service"]) == ("app", "0.0.0")
    assert "Editable project location: /app" in engine.shell(service.app, "touch /app/a /app/src/b; pip show service")


def test_an_edit_to_code_that_runs_with_torch_is_checked(project):
    breaking = "import sys\nsys.modules['torch._C'] = sys.modules['triton'] = None\n"
    made = project(BLOCK + "app: {command: python -V}", {"sitecustomize.py": ""}, image=f"{IMAGE}-hooked")
    made.build(APP)
    (made.folder / "sitecustomize.py").write_text(breaking)
    (row,) = made.json("build", APP, expect=1)["rows"]
    assert "rocm-verify" in row["step"]
    assert "torch" in row["cause"]


def test_the_suite_passes(service):
    (result,) = service.json("test", APP)["images"]
    assert {"app_is_not_root_and_has_a_home", "sigterm_reaches_the_app"} <= set(result["passed"])


def test_clean_removes_an_earlier_build_but_nothing_that_the_user_built_from_ours(service, engine, tmp_path):
    """It picks by name, because the engine may have old images of the user's own projects."""
    first = service.first_id.removeprefix("sha256:")[:12]
    users_ids = []
    lookalike = f"{IMAGE}-mine:{ROW}-app"
    for steps, tags in (("ENV A=1", []), ("USER 1000", []), ("ENV A=2", [f"--tag={lookalike}"])):
        (tmp_path / "Dockerfile").write_text(f"FROM {service.app}\n{steps}\n")
        users_ids.append(engine.docker("build", "--quiet", "--network=none", *tags, tmp_path).strip())
    dropped = service.tag("rocm6.4.0-py3.12-torch2.8.0", "app")
    (tmp_path / "Dockerfile").write_text(f"FROM {service.app}\n")
    label = "--label=rocm-factory.row=rocm6.4.0-py3.12-torch2.8.0"
    engine.docker("build", "--network=none", label, f"--tag={dropped}", tmp_path)
    holder = engine.docker("create", "--pull=never", dropped).strip()
    try:
        kinds = {item["name"]: item["kind"] for item in service.json("clean", "--dry-run")["items"]}
        assert (kinds[first], kinds[dropped], kinds[service.app]) == ("old image", "old image", "image")
        assert not {lookalike, *(image_id.removeprefix("sha256:")[:12] for image_id in users_ids)} & kinds.keys()
        assert f"kept {dropped}: the container" in service.run("clean", first, dropped, expect=3).stdout
        assert not engine.has_image(service.first_id)
        engine.docker("rm", holder)
        service.run("clean", dropped)
        assert not engine.has_image(dropped)
        assert all(engine.has_image(image) for image in [service.app, *users_ids])
    finally:
        engine.succeeds("rm", holder)
        engine.succeeds("rmi", "--no-prune", *users_ids)


@pytest.mark.slow
def test_plain_docker_build_of_a_folder_of_scripts_with_own_steps(project, engine, upstream):
    download = f"pip download --no-index --no-deps --find-links {upstream.url}/radeon/rocm/manylinux/rocm-rel-7.2/"
    files = {
        **PRIVATE_FILES,
        "main.py": "import helper, util; print(helper.X, util.X)",
        "util.py": "X = 1",
        "src/helper.py": "X = 2",
        "notes.txt": SECRET,
        "runtime.steps": (
            f"RUN --mount=type=secret,id=ca-bundle online {download} --dest /fetched torchaudio==2.9.0\n"
            'LABEL org.opencontainers.image.version="1.2" org.opencontainers.image.title=mine\n'
            'ENTRYPOINT ["false"]\nUSER 5\n'
        ),
        "app.steps": "USER root\nRUN cp main.py /seen-by-steps\n",
    }
    matrix = BLOCK.replace("}", ", steps: {after: {runtime: runtime.steps, app: app.steps}}}")
    made = project(f"{matrix}app: {{command: python main.py}}\nmirrors: {json.dumps(upstream.mirrors)}", files)
    made.run("render")
    tag = f"{IMAGE}-plain:1"
    secrets = [f'--secret=id=ca-bundle,"src={upstream.ca_bundle}"', f"--secret=id=netrc,src={upstream.netrc}"]
    dockerfile = made.folder / "images" / ROW / "Dockerfile"
    build = ["build", "--network=host", *secrets, f"--file={dockerfile}", "--target=app", f"--tag={tag}", made.folder]

    (made.folder / ".dockerignore").write_text("*.txt\n*.steps\n")  # after `render`
    engine.docker(*build)
    assert engine.docker("run", "--rm", "--pull=never", "--network=none", tag) == "2 1\n"
    assert list_app_files(engine, tag) == [".dockerignore", "main.py", "matrix.yaml", "src/helper.py", "util.py"]
    assert engine.shell(tag, "id -u; ls /fetched/torchaudio* /seen-by-steps > /dev/null") == "1000\n"
    labels = json.loads(engine.docker("inspect", "--format={{json .Config.Labels}}", tag))
    assert [labels[f"org.opencontainers.image.{name}"] for name in ("version", "title")] == ["1.2", "mine"]

    made.run("render")
    (made.folder / ".dockerignore").write_text("*.steps\n")
    assert not engine.succeeds(*build)


@pytest.mark.slow
def test_a_setup_script_is_installed_and_its_tag_follows_the_source(project, engine, tmp_path):
    setup = "from setuptools import setup; setup(name='tool', version='3', packages=['tool'])"
    files = {
        "setup.py": setup,
        "tool/__init__.py": "",
        "tool/__main__.py": "print(1)",
        ".dockerignore": "*\n!*.py\n!tool",
    }
    with Registry(tmp_path) as registry:
        made = project(BLOCK + "app: {command: [python, -m, tool]}", files, image=registry.image)
        made.env |= registry.client_config(engine, tmp_path / "client")
        made.build(APP, "--flavor=runtime")
        runtime, app = made.json("push", APP, "--flavor=runtime")["images"]
        assert registry.digest(f"{ROW}-app") == app["digest"]
        assert "Version: 3" in engine.shell(app["image"], "pip show tool")

        (made.folder / "tool/__main__.py").write_text("print(2)")
        new_runtime, new_app = made.json("push", APP, "--flavor=runtime", expect=1)["images"]
        assert new_runtime["immutable"] == runtime["immutable"]
        assert "out of date" in new_app["cause"]

        (made.folder / "tool/__main__.py").unlink()
        assert "there is no module tool" in made.json("build", APP, expect=1)["rows"][0]["cause"]


@pytest.mark.slow
def test_the_project_replaces_a_release_of_itself_that_the_row_installs(project, engine):
    setup = "from setuptools import setup; setup(name='six', version='99', py_modules=['six'])"
    matrix = BLOCK.replace("}", ", packages: [six==1.17.0], steps: {after: {app: s}}}") + "app: {command: python -V}"
    made = project(matrix, {"setup.py": setup, "six.py": "", "s": "RUN pip show six"}, image=f"{IMAGE}-twin")
    made.build(APP)
    assert made.tag(ROW, "app") in [item["name"] for item in made.json("clean", "--dry-run")["items"]]
    script = "cd /; python -c 'import six; print(six.__file__)'; pip list --format=freeze | grep ^six"
    assert engine.shell(made.tag(ROW, "app"), script).split() == ["/app/six.py", "six==99"]


@pytest.mark.slow
def test_a_project_that_is_an_extension_runs_with_its_kernels(project, tmp_path):
    files = {
        "setup.py": (STANDINS / "kernels/setup.py").read_text().replace("py_modules=[]", "packages=['ops']"),
        "facts.json": json.dumps({"name": "stand-in-own"}),
        "ops/__init__.py": "",
        "ops/__main__.py": "import os, stand_in_own; print(os.getcwd(), 1)",
    }
    matrix = BLOCK.replace("}", ", extensions: {mine: {path: .}}}") + "app: {command: python -m ops}"
    made = project(matrix, files, image=f"{IMAGE}-kernels")
    made.build(APP)
    done = made.run("run", APP, f"--sysroot={tmp_path}", env={"XDG_CACHE_HOME": str(tmp_path)})
    assert done.stdout == "/app 1\n"


@pytest.mark.slow
@pytest.mark.parametrize(
    "rules",
    [
        "\ufeff**/bin\r\n# a.md\r\n  *.md  \r\n!README.md\r\n",
        "*\n!/src/\n!docs/*.md\nsrc/**/b?n",
        "**.log\n./docs/../A.MD\nsrc/[a-c]*\nsrc/deep/**\n\\#hash",
        "src\n!**/keep.py",
    ],
)
def test_the_host_reads_a_dockerignore_as_docker_does(engine, tmp_path, rules):
    names = (
        "a.md A.MD README.md #hash x.log bin/x docs/a.md docs/b/c.md src/a.py src/z.py src/deep/bin/y src/deep/z.log"
    )
    context = tmp_path / "context"
    for name in [*names.split(), "src/deep/keep.py"]:
        (context / name).parent.mkdir(parents=True, exist_ok=True)
        (context / name).touch()
    (context / ".dockerignore").write_text(rules)
    (tmp_path / "Dockerfile").write_text("FROM scratch\nCOPY . /\n")
    engine.docker("build", f"--file={tmp_path}/Dockerfile", f"--output={tmp_path}/sent", context)
    sent = {str(file.relative_to(tmp_path / "sent")) for file in (tmp_path / "sent").rglob("*") if file.is_file()}
    assert {path for path in Context(context).walk() if (context / path).is_file()} == sent
