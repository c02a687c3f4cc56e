"""The parts of `build` and `test` that need no engine."""

import pytest

from helpers import Project, invoke
from rocm_factory._docker.progress import Progress
from rocm_factory._docker.suite import gpus_to_test
from rocm_factory._host.gpus import HostGpu, host_gpus

ONE = "matrix: {rocm: 7.2, python: 3.12, torch: 2.9.1}\n"


@pytest.mark.parametrize("command", ["build", "test"])
def test_no_engine(tmp_path, command):
    project = Project(tmp_path, ONE)
    assert "no `docker` command" in project.run(command, env={"PATH": str(tmp_path)}, expect=3).stderr
    (tmp_path / "docker").touch(0o755)
    dead = {"PATH": str(tmp_path), "DOCKER_HOST": f"unix://{tmp_path}/none.sock"}
    assert "no Docker engine answers" in project.run(command, env=dead, expect=3).stderr
    assert not (tmp_path / "images").exists()


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("nothing", "no row matches"),
        ("* --all", "contradict"),
        ("--mirror=https://example.com", "PREFIX=REPLACEMENT"),
        ("--mirror=pypi=https://me:hunter2@example.com", "--netrc"),
        ("--ca-bundle=matrix.yaml", "not PEM"),
        ("--flavor=prod", "runtime"),
    ],
)
def test_bad_options(matrix, arguments, words):
    matrix(ONE)
    result = invoke("build", *arguments.split())
    assert result.exit_code == 2
    assert words in result.stderr
    assert "hunter2" not in result.stderr


@pytest.mark.parametrize(
    ("printed", "words", "machine"),
    [
        (["FAILED: a.o", "clang: error: unable to execute command: Killed"], "--jobs", True),
        (["OSError: [Errno 28] No space left on device"], "disk is full", True),
        (
            ["Temporary failure in name resolution", "No matching distribution found for torch==2+rocm7"],
            "--proxy",
            True,
        ),
        (["E: Unable to locate package ffmpg"], "under `apt`", False),
        (["Connection reset", "FAILED: a.o", "a.hip:1: error: no member x", "ninja: stopped"], "no member x", False),
        (["something new"], "something new", False),
    ],
)
def test_causes(printed, words, machine):
    progress = Progress()
    lines = ["#7 [build 2/3] RUN --mount=type=secret,id=x online make", "#8 [other 1/1] RUN wait"]
    lines += [*(f"#7 1.50 {line}" for line in printed), "#8 2.00 error: unrelated"]
    lines += ['#7 ERROR: process "sh -c echo out of memory" did not complete successfully: exit code: 1', "#8 CANCELED"]
    for line in lines:
        progress.feed(line)
    failure = progress.failure()
    assert (failure.step, failure.machine) == ("[build 2/3] RUN make", machine)
    assert words in failure.cause


def test_host_gpus_and_which_are_tested(tmp_path):
    for node, (version, minor) in {0: (0, 0), 2: (90010, 128), 10: (110501, 130), 3: (90010, 129)}.items():
        folder = tmp_path / f"sys/class/kfd/kfd/topology/nodes/{node}"
        folder.mkdir(parents=True)
        (folder / "properties").write_text(f"simd_count 1\ngfx_target_version {version}\ndrm_render_minor {minor}\n")
    found = host_gpus(tmp_path)
    assert [gpu.gfx for gpu in found] == ["gfx90a", "gfx90a", "gfx1151"]
    assert gpus_to_test(found, ["gfx90a", "gfx942"]) == ([HostGpu("gfx90a", "/dev/dri/renderD128")], "")
    assert gpus_to_test(found, ["gfx942"]) == ([], "the row is not for this host's gfx1151, gfx90a")
