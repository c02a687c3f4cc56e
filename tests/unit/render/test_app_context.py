"""What `app` and `steps` render to, and what an app's tag follows."""

import json
from pathlib import Path

import pytest

from helpers import invoke
from rocm_factory._in_image.project.ignore_rules import IgnoreRules, read_rule_lines
from rocm_factory._matrix.fragments import parse_instructions
from rocm_factory._project import open_project
from rocm_factory._render.inputs import digest_inputs

ROW = Path("images/rocm7.2.0-py3.12-torch2.9.1")
BLOCK = "matrix:\n  rocm: 7.2\n  python: 3.12\n  torch: 2.9.1\n"
APP = "app: {command: [python, main.py]}\n"


def write(files):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)


@pytest.fixture
def render(matrix):
    """Returns the instructions of each stage, as lines."""

    def run(text, files=None):
        matrix(text)
        write(files or {})
        result = invoke("render")
        assert result.exit_code == 0, result.output
        stages = {"": []}
        name = ""
        for step in parse_instructions("Dockerfile", (ROW / "Dockerfile").read_text()):
            if step.keyword == "FROM":
                name = step.arguments.split()[-1]
            stages.setdefault(name, []).append(f"{step.keyword} {step.arguments}")
        return stages

    return run


def test_only_a_matrix_with_app_has_the_flavor(render):
    workflow = "outputs: {github: true, gitlab: true}\nci: {install: .}\n"
    files = ["images/docker-bake.json", ".github/workflows/rocm-images.yml", ".gitlab/rocm-images.yml"]
    marks = ['"target": "app"', "--flavor app", 'changes: ["**/*"]']
    for app in ("", APP):
        assert ("app" in render(BLOCK + workflow + app)) == bool(app)
        assert [mark in Path(file).read_text() for file, mark in zip(files, marks, strict=True)] == [bool(app)] * 3
        assert (ROW / "Dockerfile.dockerignore").exists() == bool(app)


def test_asking_for_the_flavor_without_app_is_explained(matrix):
    matrix(BLOCK)
    result = invoke("build", "--flavor=app")
    assert (result.exit_code, "the matrix has no `app`" in result.stderr) == (2, True)


@pytest.mark.parametrize(
    ("text", "files", "complaint"),
    [
        ("app:", {}, "`app` has no command"),
        ("app: {command: []}", {}, "`app` has no command"),
        ("app: {command: [python main.py]}", {}, "would be taken for a program's name"),
        ('app: {command: "python \'x"}', {}, "never closed"),
        ("app: {command: [curl, 'https://me:pw@example.com']}", {}, "password"),
        ("ci: {flavors: app}", {}, "has no `app`"),
        ("  steps: {after: {app: s}}", {"s": "RUN true"}, "has no `app`"),
        ("  steps: {after: {runtim: s}}", {"s": "RUN true"}, "Did you mean 'runtime'"),
        (APP, {"pyproject.toml": "[build-system]\nrequires = 'x'"}, "Write `requires` as a list"),
        (APP, {"pyproject.toml": "[build-system]\nrequires = [1]"}, "Write `requires` as a list"),
        (APP, {"pyproject.toml": "["}, "is not TOML"),
        (APP, {".dockerignore": "keys".encode("utf-16-le").decode()}, "Save it as UTF-8"),
        ("", {".dockerignore": "a[b"}, "'a[b' is not a pattern"),
    ],
)
def test_bad_input(refused, text, files, complaint):
    write(files)
    assert complaint in refused(BLOCK + text)


@pytest.mark.parametrize(
    ("written", "words"),
    [
        ("""[serve, 8000, '$A "b"', "c\\nd", '<<EOF']""", ["serve", "8000", '$A "b"', "c\nd", "<<EOF"]),
        ("uvicorn main:app --name 'a b'", ["uvicorn", "main:app", "--name", "a b"]),
        ("migrate && serve --port $PORT", ["bash", "-c", "migrate && serve --port $PORT"]),
    ],
)
def test_the_command_stays_text(render, written, words):
    render(f"{BLOCK}app:\n  command: {written}")
    (line,) = [line for line in (ROW / "Dockerfile").read_text().splitlines() if line.startswith("CMD ")]
    assert json.loads(line.removeprefix("CMD ")) == words


@pytest.mark.parametrize(
    ("files", "setting", "tools"),
    [
        ({}, "", None),
        ({"pyproject.toml": "[project]\nname = 'a'"}, "", None),
        ({"pyproject.toml": "[build-system]\n[tool.uv]\npackage = false"}, "", None),
        ({"setup.py": ""}, "install: false", None),
        ({"setup.py": ""}, "", "setuptools wheel"),
        ({"pyproject.toml": "[project.scripts]\na = 'a:b'"}, "", "setuptools wheel"),
        ({"pyproject.toml": "[build-system]\nrequires = ['x', 'Torch>2']\nbuild-backend = 'x.y'"}, "", "x"),
    ],
)
def test_only_a_package_is_installed_and_never_with_another_torch(render, files, setting, tools):
    stages = render(f"{BLOCK}app: {{command: a, {setting}}}", files)
    if tools:
        assert not [step for step in stages["app-tools"] if "COPY" in step or "type=bind" in step]
        assert stages["app-tools"][-1].endswith(f"--target /app-tools {tools}")
    else:
        assert "app-tools" not in stages


def test_a_project_that_is_an_extension_is_not_installed_again(render):
    stages = render(f"{BLOCK}  extensions: {{mine: {{path: .}}}}\n{APP}", {"setup.py": ""})
    assert "app-tools" not in stages
    assert "RUN rocm-project install /app --handover /installed --extension mine" in stages["app-installed"]


@pytest.mark.parametrize(
    ("steps", "order"),
    [
        ("", ["rocm-project adopt", "rocm-verify", "--chown", '"check"']),
        ("  steps: {after: {app: s}}\n", ["rocm-project adopt", "--chown", "RUN mine", "rocm-verify", '"check"']),
    ],
)
def test_the_source_comes_after_the_final_check_unless_own_steps_need_it(render, steps, order):
    stage = render(BLOCK + steps + APP, {"s": "RUN mine"})["app"]
    assert [word for step in stage for word in order if word in step] == order


def test_dependencies_that_no_block_installs_get_a_warning(matrix):
    write({"pyproject.toml": "[project]\ndependencies = ['six']"})
    for line, is_warned in (("", True), ("  requirements: pyproject.toml\n", False)):
        matrix(BLOCK + line + APP)
        assert ("has no `requirements`" in invoke("list").stderr) == is_warned


@pytest.mark.parametrize(
    ("after", "flavors"), [("s", ["runtime", "ci", "dev"]), ("{ci: s}", ["ci"]), ("{dev: s, app: s}", ["dev", "app"])]
)
def test_steps_run_once_in_the_flavors_that_they_are_for(render, after, flavors):
    stages = render(f"{BLOCK}  steps: {{after: {after}}}\n{APP}", {"s": "RUN mine\nUSER root"})
    assert [name for name, steps in stages.items() if "RUN mine" in steps] == flavors
    assert stages["app"][-1] == "USER 1000"


@pytest.mark.parametrize("steps", ["before: s", "after: s"])
def test_the_users_label_wins(render, steps):
    stages = render(f"{BLOCK}  steps: {{{steps}}}\n{APP}", {"s": 'LABEL a=b "org.opencontainers.image.version"="1 2"'})
    for lineage in (["rocm", "tools", "dev"], ["runtime", "app"]):
        text = "\n".join(step for name in lineage for step in stages[name])
        assert text.rpartition("org.opencontainers.image.version")[2].startswith('"="1 2"')
        assert "org.opencontainers.image.description=" in text


def test_a_step_that_runs_online_gets_each_secret_once(render):
    steps = "RUN --mount=type=secret,id=ca-bundle online a\nrun true \\\n && online b\nRUN echo is-online c"
    runs = render(f"{BLOCK}  steps: {{after: s}}", {"s": steps})["ci"][2:5]
    assert [(run.count("id=ca-bundle"), run.count("id=netrc")) for run in runs] == [(1, 1), (1, 1), (0, 0)]


@pytest.mark.parametrize(("rules", "has_copy"), [("**/bin\n**/Dockerfile*", False), ("*", True), ("**/*.json", True)])
def test_no_dockerignore_hides_what_the_build_needs(render, rules, has_copy):
    render(BLOCK, {".dockerignore": f"{rules}\nprivate"})
    assert (ROW / "Dockerfile.dockerignore").exists() == has_copy
    applied = IgnoreRules(read_rule_lines(ROW / "Dockerfile.dockerignore") or read_rule_lines(Path(".dockerignore")))
    needed = [ROW / "plan.json", *Path("images/_factory").rglob("*")]
    assert [path for path in needed if applied.hides(str(path))] == []
    assert applied.hides("private")


def test_only_the_apps_tag_follows_its_source(render):
    render(f"{BLOCK}  steps: {{after: {{ci: s}}}}\n{APP}", {"s": "COPY conf /", ".dockerignore": "data\nconf/old"})
    project = open_project(None)
    matrix = project.plan.matrix

    def digest_each():
        row = project.plan.rows[0]
        return {name: digest_inputs(project.catalog, matrix, row, project.folder, name) for name in matrix.flavors}

    def list_changed_by(*names):
        before = digest_each()
        write(dict.fromkeys(names, "new"))
        return [flavor for flavor, digest in digest_each().items() if digest != before[flavor]]

    assert list_changed_by("main.py") == ["app"]
    assert list_changed_by("conf/new") == ["ci", "app"]
    assert list_changed_by(".env", "data/a", "conf/old", "py/pyvenv.cfg", "py/a", ROW / "plan.json", ".git/a") == []
