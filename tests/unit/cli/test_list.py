"""The planner's answers, through `list`."""

import json

import pytest

from helpers import invoke


@pytest.mark.parametrize(
    ("cell", "name", "version"),
    [
        ("7.2 3.12 2.9.1", "torch", "2.9.1+rocm7.2.0.lw.git7e1940d4"),
        ("7.2 3.12 2.9.1", "torchaudio", "2.9.0+rocm7.2.0.gite3c6ee2b"),
        ("7.2.4 3.12 2.11", "triton", "3.7.0+rocm7.2.4.gitb4e20bbe"),
        ("6.4.4 3.12 2.8", "pytorch-triton-rocm", "3.4.0+rocm6.4.4.gitf9e5bf54"),
        ("6.3.2 3.12 2.4", "pytorch-triton-rocm", "3.0.0+rocm6.3.2.75cc27c26a"),
        # Not the dev release, the full wheel, the unlabelled one, or the commit that is for one Python only.
        ("7.0.2 3.12 2.8", "torch", "2.8.0+rocm7.0.2.lw.git245bf6ed"),
        ("7.0.2 3.12 2.8.0+rocm7.0.2.git2cd73af9", "torch", "2.8.0+rocm7.0.2.git2cd73af9"),
        ("7.0.2 3.12 2.9.1", "torch", "2.9.1.dev20251204+rocm7.0.2.lw.git351ff442"),
        # Not the one that sorts higher, which is for another torch.
        ("7.0.2 3.12 2.9.1", "torchvision", "0.24.0+rocm7.0.2.gitb919bd0c"),
    ],
)
def test_wheel_choice(listed, cell, name, version):
    rocm, python, torch = cell.split()
    (row,) = listed(f"matrix: {{rocm: {rocm}, python: {python}, torch: {torch}}}")["rows"]
    assert row["wheels"][name] == version
    assert len(row["wheels"]) == 4


def test_an_extension_says_which_gpus_it_leaves_out(listed):
    (row,) = listed("""
        matrix: {rocm: 7.2, python: 3.12, torch: 2.9.1, gpus: [gfx1100, MI300X], extensions: [xformers, composable_kernel]}
    """)["rows"]
    assert {name: each["gpus"] for name, each in row["extensions"].items()} == {
        "xformers": ["gfx942"],
        "composable_kernel": ["gfx942", "gfx1100"],
    }
    assert "left out: gfx1100" in " ".join(row["notes"])


def test_a_fork_is_untested(listed):
    (row,) = listed("""
        matrix:
          {rocm: 6.4.4, python: 3.12, torch: 2.8, extensions: {xformers: {repo: "https://example.com/x", ref: dev}}}
    """)["rows"]
    assert (row["verdict"], row["extensions"]["xformers"]["ref"]) == ("untested", "dev")


def test_skipped_and_excluded_cells(listed):
    answer = listed("""
        matrix:
          - {rocm: [7.2, 7.2.4], python: [3.10, 3.14], torch: [2.9, 2.10]}
        exclude:
          - {rocm: 7.2.0, torch: 2.9.1}
          - {python: 3.14, torch: 2.9}
          - {rocm: 7.2.4, torch: 2.10}
    """)
    assert [row["id"] for row in answer["rows"]] == ["rocm7.2.0-py3.10-torch2.10.0", "rocm7.2.4-py3.10-torch2.9.1"]
    (skipped,) = answer["skipped"]
    assert (skipped["rocm"], skipped["python"], skipped["torch"]) == ("7.2.0", "3.14", "2.10")
    assert skipped["reason"].endswith("Nearest that works: ROCm 7.2.0 / Python 3.13 / torch 2.10.0.")


@pytest.mark.parametrize("command", [["list"], ["render", "--check"]])
def test_a_folder_with_no_matrix_is_pointed_to_init(matrix, command):
    assert "`rocm-factory init` writes one" in invoke(*command).stderr
    matrix("matrix: {rocm: 7.2, python: 3.12, torch: 2.9.1}")
    assert "built-in" not in invoke(*command).stderr


def test_the_built_in_matrix(matrix):
    answer = json.loads(invoke("list", "--json").stdout)
    default, *_ = rows = answer["rows"]
    assert (default["id"], default["extensions"], answer["skipped"]) == ("rocm7.2.0-py3.12-torch2.9.1", {}, [])
    assert {row["rocm"] for row in rows} >= {"6.4.4", "7.0.2", "7.2.0", "7.2.4", "7.14.1", "10.1.0"}
    assert {row["source"] for row in rows} == {"radeon", "pytorch", "rocm-sdk"}
    assert any(len(row["extensions"]) == 2 and row["verdict"] == "supported" for row in rows)


def test_globs(matrix):
    assert len(json.loads(invoke("list", "*-INSTINCT", "rocm6*", "--json").stdout)["rows"]) == 5
    result = invoke("list", "rocm6*", "instinct")
    assert result.exit_code == 2
    assert "Did you mean '*instinct*'?" in result.stderr
