"""Builds that must fail, and say why. One `build` takes them all, which shows that it carries on."""

import json
import signal
import time
from pathlib import Path

import pytest

from rig.session import IMAGE
from rig.wheels import write_wheel

pytestmark = pytest.mark.engine

MATRIX = """
x-row: &row {rocm: 7.2, python: 3.12, torch: 2.9.1}
x-instinct: &instinct {<<: *row, gpus: [gfx90a, gfx942]}
x-fork: &fork {repo: "https://github.com/stand-in/xformers.git", ref: good}
x-old-lib: &old-lib ["old-lib @ https://repo.radeon.com/old_lib-1.0-py3-none-any.whl"]
# With a setting of pip's in `env`, the check before the build only warns, so the build itself has to fail.
x-unchecked: &unchecked {<<: *row, env: {PIP_PROGRESS_BAR: "off"}}
matrix:
  - {<<: *row, name: cpu, torch: 2.8}
  - {<<: *row, name: missing, torch: 2.7.1}
  - {<<: *row, name: gpu, torch: 2.10, gpus: [RX 9070 XT]}
  - {<<: *row, name: cuda, steps: {after: cuda.dockerfile}}
  - {<<: *unchecked, name: conflict, packages: *old-lib}
  - {<<: *unchecked, name: refused, packages: [onnxruntime-gpu]}
  - {<<: *row, name: early-conflict, packages: *old-lib}
  - {<<: *row, name: early-refused, packages: [onnxruntime-gpu]}
  - {<<: *instinct, name: submodule, extensions: [xformers: {<<: *fork, ck_commit: OTHER}]}
  - {<<: *instinct, name: no-code, extensions: [xformers: {<<: *fork, ref: no-gpu-code}]}
  - {<<: *instinct, name: one-target, extensions: [xformers: {<<: *fork, ref: one-target}]}
  - {<<: *instinct, name: no-commit, extensions: [xformers: {<<: *fork, ref: nowhere}]}
  - {<<: *row, name: fine}
"""
CUDA_STEP = """RUN echo 'cuda = "12.8"' >> /opt/stack/site-packages/torch/version.py"""
# PyPI's CUDA build, without the NVIDIA libraries that it would need to import.
REAL_CUDA_STEP = """
RUN --mount=type=secret,id=ca-bundle rocm-guard off && online pip install --no-cache-dir --no-deps --force-reinstall torch==2.9.1
"""


@pytest.fixture(scope="module")
def failing(project, upstream):
    write_wheel(Path(upstream.root, "radeon/old_lib-1.0-py3-none-any.whl"), {"old_lib.py": ""}, ["torch==2.4.0"])
    made = project(MATRIX.replace("OTHER", upstream.other_ck_commit), {"cuda.dockerfile": CUDA_STEP})
    rows = json.loads(made.build("--all", "--flavor=ci", "--json", expect=1).stdout)["rows"]
    made.rows = {row["id"].split("-", 3)[3]: row for row in rows}
    return made


@pytest.mark.parametrize(
    ("name", "step", "cause"),
    [
        ("cpu", "rocm-verify torch", ["is a CPU build", "needs torch 2.8.0+rocm7.2.0.lw.gitbf943426"]),
        ("missing", "pip install", ["torch==2.7.1+rocm7.2.0.lw.git262e50d5", "not at its source"]),
        ("gpu", "rocm-verify torch", ["has no kernels for gfx1201"]),
        ("cuda", '"image", "ci"', ["is a CUDA build (torch.version.cuda is 12.8)"]),
        ("conflict", "old-lib", ["needs another torch"]),
        ("refused", "onnxruntime-gpu", ["onnxruntime-gpu was not installed"]),
        ("early-conflict", "resolving old-lib", ["matrix.yaml:", "needs another torch", "torch==2.4.0"]),
        ("early-refused", "resolving onnxruntime-gpu", ["matrix.yaml:", "onnxruntime-gpu was not installed"]),
        ("submodule", "check-submodule", ["but the pin is", "tensor_view.hpp"]),
        ("no-code", "xformers", ["_C.so holds no GPU code; planned: gfx90a, gfx942"]),
        ("one-target", "xformers", ["_C.so has no code for gfx942; it has: gfx90a"]),
        ("no-commit", "fetch-source", ["does not have that revision"]),
    ],
)
def test_the_cause_is_named(failing, engine, name, step, cause):
    row = failing.rows[name]
    assert not row["ok"]
    assert all(part in row["cause"] for part in cause), row["cause"]
    assert step in row["step"] or name in ("conflict", "no-code", "one-target"), row["step"]
    assert not engine.has_image(failing.tag(row["id"], "ci"))


@pytest.mark.slow
def test_pypis_real_torch_fails_the_final_check(project):
    made = project("matrix: {rocm: 7.2, python: 3.12, torch: 2.9.1, steps: {after: cuda}}", {"cuda": REAL_CUDA_STEP})
    (row,) = made.json("build", "--flavor=ci", expect=1)["rows"]
    assert "torch 2.9.1+cu128 is a CUDA build" in row["cause"]


@pytest.mark.slow
def test_an_operator_with_no_kernels_fails_before_it_compiles(project, engine):
    asked = "composable_kernel: {operators: [softmax], dtypes: [int8]}"
    matrix = f"matrix: {{rocm: 7.2, python: 3.12, torch: 2.9.1, extensions: [{asked}]}}"
    made = project(matrix, image=f"{IMAGE}-no-kernels")  # other tests build this row under the usual name
    (row,) = made.json("build", "--flavor=ci", expect=1)["rows"]
    assert not row["ok"]
    assert not engine.has_image(made.tag(row["id"], "ci"))
    assert "ck-operators" in row["step"]
    assert "has no softmax kernels for these GPUs and data types" in row["cause"]


def test_a_wrong_submodule_stops_the_build_before_it_compiles(failing):
    with open(failing.rows["submodule"]["log"]) as log:
        assert "pip wheel" not in log.read()


@pytest.mark.parametrize("name", ["conflict", "refused"])
def test_only_the_rows_that_were_not_stopped_early_reach_pip(failing, name):
    assert "pip install" in Path(failing.rows[name]["log"]).read_text()
    assert "pip install" not in Path(failing.rows[f"early-{name}"]["log"]).read_text()


def test_the_row_after_the_failures_is_built(failing, engine):
    assert failing.rows["fine"]["ok"]
    assert engine.has_image(*failing.rows["fine"]["images"])


def test_the_summary_for_people(failing):
    summary = failing.build("*-cpu", "*-fine", "--flavor=ci", expect=1).stdout
    assert "FAILED  rocm7.2.0-py3.12-torch2.8.0-cpu" in summary
    assert "log: .rocm-factory/logs/rocm7.2.0-py3.12-torch2.8.0-cpu.log" in summary
    assert summary.endswith("1 row built, 1 failed.\n")


def test_an_untrusted_mirror_is_the_machines_fault(project, upstream):
    """In a first step of its own: builds that run a step at the same time share it, with either one's secrets."""
    fetch = f"python3 -c \"import urllib.request as r; r.urlopen('{upstream.url}')\""
    made = project(
        "matrix: {rocm: 7.2, python: 3.12, torch: 2.9.1, steps: {before: fetch}}",
        {"fetch": f"RUN --mount=type=secret,id=ca-bundle online {fetch}"},
    )
    assert "--ca-bundle" in made.build("--flavor=ci", env={"ROCM_FACTORY_CA_BUNDLE": ""}, expect=3).stdout
    assert "HTTP Error 401" in made.build("--flavor=ci", expect=1).stdout  # with the CA, it gets as far as the password


def test_too_little_disk_is_said_before_anything_is_written(project):
    made = project("matrix: [{rocm: 7.2, python: 3.12, torch: 2.9.1}]")
    assert "too little disk" in made.run("build", "--min-free-gb=1000000", expect=3).stderr
    assert not (made.folder / "images").exists()


def test_ctrl_c_stops_the_build(project):
    made = project(
        "matrix: [{rocm: 7.2, python: 3.12, torch: 2.9.1, steps: {before: wait.dockerfile}}]",
        {"wait.dockerfile": "RUN sleep 91"},
    )
    with made.start("build", "--min-free-gb=2") as process:
        assert any("RUN sleep 91" in line for line in process.stderr)
        with open(f"/proc/{process.pid}/task/{process.pid}/children") as children:
            (bake,) = children.read().split()
        time.sleep(1)
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == 130
    with pytest.raises(FileNotFoundError):
        open(f"/proc/{bake}/status").close()
