"""Which files are a project's source, and the checks of an app's build."""

import os
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

from helpers import REPOSITORY
from rocm_factory._in_image.project.copying import copy_source, may_lack_files
from rocm_factory._in_image.project.handover import add_source_for_checks, locate_environment
from rocm_factory._in_image.project.ignore_rules import IgnoreRules
from rocm_factory._in_image.project.installing import link_built_files
from rocm_factory._in_image.project.selection import Source


def write(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text("x")


@pytest.mark.parametrize(
    ("rules", "hidden", "kept"),
    [
        (["**/bin"], ["bin", "a/b/bin/c"], ["cabin", "bin.py"]),
        (["*.md", "!README.md"], ["a.md"], ["README.md", "docs/a.md", "A.MD"]),
        (["*", "!/src/"], ["a", "docs/a"], ["src/a/b"]),
        (["**.log", "x?[0-9]"], ["a/b.log", "xa1"], ["x/1", "xaa"]),
        (["a/**", "(c)+"], ["a/b/c", "(c)+"], ["a", "cc"]),
    ],
)
def test_rules_mean_what_they_mean_to_docker(rules, hidden, kept):
    assert list(filter(IgnoreRules(rules).hides, hidden + kept)) == hidden


def test_private_files_stay_out_even_if_dockerignore_asks_for_them(tmp_path):
    private = [".git/HEAD", "vendor/lib/.git", ".env", "a/.env.local", "a/prod.env", "a/__pycache__/b.pyc"]
    private += ["a/b/any name/pyvenv.cfg", "a/b/any name/x", "c/conda-meta/history", "c/x", "data/big"]
    source = ["a/b/code.py", "bin/activate", "data/keep/x", "env/__init__.py", "venv/notes.md"]
    write(tmp_path, *private, *source)
    (tmp_path / ".dockerignore").write_text("!**/.env*\n!.git\n.dockerignore\ndata\n!data/keep")
    os.mkfifo(tmp_path / "pipe")
    selection = Source(tmp_path)
    assert [path for path in selection.walk() if not (tmp_path / path).is_dir()] == source
    assert list(filter(selection.includes, private + source)) == source


def test_a_copy_follows_no_link_and_any_user_can_read_it(tmp_path):
    write(tmp_path, "project/run.sh", "project/code.py", "project/.env")
    (tmp_path / "project/run.sh").chmod(0o700)
    (tmp_path / "project/code.py").chmod(0o600)
    (tmp_path / "project/settings").symlink_to(".env")
    (tmp_path / "project/up").symlink_to("..")
    copy_source(Source(tmp_path / "project"), tmp_path / "app")
    modes = {file.name: oct(file.lstat().st_mode) for file in (tmp_path / "app").iterdir()}
    assert modes == {"run.sh": "0o100755", "code.py": "0o100644", "settings": "0o120777", "up": "0o120777"}


@pytest.mark.parametrize(
    ("now", "is_stale"), [("a\nb", False), ("a\nnew\r\nb\n", False), ("a", True), ("a\nb\n!a/x", True), ("", True)]
)
def test_a_stale_copy_of_dockerignore_is_noticed(tmp_path, now, is_stale):
    (tmp_path / "copy").write_text("ours\n# From .dockerignore\na\nb\n# End of .dockerignore\n!ours")
    (tmp_path / ".dockerignore").write_text(now)
    assert may_lack_files(tmp_path, tmp_path / "copy") == is_stale


@pytest.mark.parametrize(
    ("command", "complaint"),
    [
        ("python -u -m service --port 1", ""),
        ("python -m service.cli", ""),
        ("python service/cli.py", ""),
        ("python -m library", "no module library"),
        ("python -m service.typo", "no module service.typo"),
        ("python -u typo.py", "no file typo.py"),
        ("service/cli.py", "not a program"),
        ("no-such-server --help", "no program no-such-server"),
    ],
)
def test_a_command_that_cannot_start_is_found_without_running_the_project(tmp_path, command, complaint):
    write(tmp_path, "service/__init__.py", "service/__main__.py", "service/cli.py", "library/__init__.py")
    program = "import sys; from _in_image.project.command import main; sys.exit(main())"
    env = {"PATH": os.path.dirname(sys.executable), "PYTHONPATH": REPOSITORY / "factory/rocm_factory"}
    arguments = [sys.executable, "-S", "-c", program, "check", *command.split()]
    done = subprocess.run(arguments, cwd=tmp_path, env=env, capture_output=True, text=True)
    assert done.returncode == bool(complaint), done.stderr
    assert complaint in done.stderr


def test_the_source_of_a_compiled_project_gets_its_built_files(tmp_path):
    site, app = tmp_path / "site", tmp_path / "app"
    built = ["ops/__init__.py", "ops/_C.so", "ops/made/version.py", "my_ops-1.dist-info/METADATA"]
    write(site, *built)
    (site / "my_ops-1.dist-info/RECORD").write_text("".join(f"{name},,\n" for name in [*built, "../bin/ops"]))
    write(app, "ops/__init__.py", "ops/_C.so", "ops/table.csv")
    link_built_files(app, "my-ops", site)
    links = {str(file.relative_to(app)): file.readlink() for file in app.rglob("*") if file.is_symlink()}
    assert links == {name: site / name for name in ("ops/_C.so", "ops/made/version.py")}


@pytest.mark.parametrize(
    ("file", "entry_points", "is_seen"),
    [
        ("main.py", "", False),
        ("main.py", "[console_scripts]\na = b:c\n[gui_scripts]\nd = b:c", False),
        ("main.py", "[console_scripts]\na = b:c\n[torch.backends]\nd = b:c", True),
        ("sitecustomize.py", "", True),
        ("src/usercustomize/__init__.py", "", True),
    ],
)
def test_the_final_check_gets_the_source_if_it_could_run_it(tmp_path, file, entry_points, is_seen):
    project, handover = tmp_path / "app", tmp_path / "handover"
    write(project, file)
    info = Path(f"{locate_environment(handover)}{sysconfig.get_path('purelib')}", "mine-1.dist-info")
    write(info, "METADATA")
    (info / "entry_points.txt").write_text(entry_points)
    add_source_for_checks(project, handover)
    assert any((handover / "source").iterdir()) == is_seen
    assert (handover / "source" / file).exists() == is_seen
