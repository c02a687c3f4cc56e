"""Matrix files as people write them: untidy or mistaken."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rocm_factory._catalog import load_catalog
from rocm_factory._errors import InputError
from rocm_factory._matrix.reader import read_matrix

CLEAN = """\
version: 1
image: ghcr.io/acme/torch
matrix:
  - name: big
    rocm: ["7.2.0", "7.2.4"]
    python: "3.10"
    torch: "2.10"
    gpus: [gfx942, gfx1100]
    extensions: [xformers, composable_kernel]
"""


BLOCK = "matrix:\n  - rocm: 7.2\n    python: 3.12\n    torch: 2.9.1\n"


@pytest.mark.parametrize(
    "variant",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r\n").encode("utf-16"),
        CLEAN.encode("utf-16-be"),
        CLEAN.encode("utf-16-le"),
        CLEAN.upper(),
        CLEAN.replace(": ", ":\xa0").replace("  ", "\xa0\xa0"),
        CLEAN.replace('"', "").replace("7.2.0", "7.2"),
        CLEAN.replace('"3.10"', '" 3.10 "').replace("\n", "  \n").replace("name:", "name  :  "),
        CLEAN.replace("gfx942, gfx1100", "AMD Radeon RX 7900 XTX, instinct mi300x, MI325X"),
        CLEAN.replace("composable_kernel", "Composable-Kernel"),
        "---\nx-base: &base {python: 3.10, name: other}\n" + CLEAN.replace('python: "3.10"', "<<: *base") + "---\n",
    ],
)
def test_untidy_files_give_the_clean_result(listed, variant):
    clean = listed(CLEAN)
    assert clean["rows"][0]["id"] == "rocm7.2.0-py3.10-torch2.10.0-big"
    assert listed(variant) == clean


def test_all_problems_come_at_once_each_with_its_line(refused):
    errors = refused("""\
version: 1
imgae: mine
matrix:
  - rocm: 7.2
    pyhton: 3.12
    torch: 2.9.1
    gpus: [MI3000X, gfx110]
    extensions: [xfromers]
    packages: [liger-kernl, torch==2.4, xformers]
  - {rocm: 7.2, python: 3.14, torch: 2.9.1}
""").splitlines()
    expected = [
        (2, "Did you mean 'image'?"),
        (4, "no python version"),
        (5, "Did you mean 'python'?"),
        (7, "MI300X"),
        (7, "unknown GPU 'gfx110'"),
        (8, "Did you mean 'xformers'?"),
        (9, "the `torch` key"),
        (9, "Did you mean 'liger-kernel'?"),
        (9, "the `extensions` key"),
        (10, "the block makes no row"),
    ]
    assert len(errors) == len(expected)
    for error, (line, words) in zip(errors, expected, strict=True):
        assert error.startswith(f"error: matrix.yaml:{line}: ")
        assert words in error


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("", "no block under `matrix`"),
        ("- a\n", "must be a mapping"),
        ("matrix: [\n", "not valid YAML"),
        ("matrix:\n\t- rocm: 7.2\n", "Indent with spaces"),
        (b"matrix: \xff\n", "Save the file as UTF-8"),
        ("a: 1\nmatrix: \x01\n", ":2: not valid YAML"),
        ("version: 2\n" + BLOCK, "upgrade rocm-factory"),
        (BLOCK + "---\n" + BLOCK, "second YAML document"),
        (BLOCK + "    Torch: 2.10\n", ":5: duplicate key 'torch', first on line 4"),
        (BLOCK + "    env: {A: 1, A: 2}\n", "duplicate key 'A'"),
        (BLOCK + "  - {rocm: 7.2.0, python: 3.12, torch: 2.9}\n", ":5: row id rocm7.2.0-py3.12-torch2.9.1 clashes"),
        (BLOCK + "    name: a.b\n  - {rocm: 7.2, python: 3.12, torch: 2.9, name: a_b}\n", "clashes"),
        (BLOCK + "exclude: [{python: 3.12}]\n", "`exclude` removes all"),
        (BLOCK + "thin: true\n", "Move it into a block under `matrix`"),
        (BLOCK + "    app: {command: serve}\n", "Move it to the top level"),
        (BLOCK + "exclude: [{}]\n", "would match every combination"),
        (BLOCK + "    extensions: [xformers: {repo: 'https://example.com/x'}]\n", "needs a `ref`"),
        (BLOCK + "    extensions: [composable_kernel: {operators: [gem]}]\n", "Did you mean 'gemm'?"),
        (BLOCK + "    steps: {after: nowhere}\n", "cannot read nowhere"),
        (BLOCK + "    env: {HSA_OVERRIDE_GFX_VERSION: }\n", "hides every GPU"),
        (BLOCK + "    env: {HSA_OVERRIDE_GFX_VERSION: 10.3}\n", "three numbers"),
        (BLOCK + "    env: {PATH: '/x:$PATH'}\n", "steps.after"),
        (BLOCK + "mirrors: {https://repo.radeon.com: mirror.example.com}\n", "not a web address"),
    ],
)
def test_mistakes(refused, content, words):
    assert words in refused(content)


_keys = st.sampled_from(
    [
        "matrix",
        "rocm",
        "python",
        "torch",
        "gpus",
        "extensions",
        "xformers",
        "env",
        "steps",
        "after",
        "exclude",
        "mirrors",
        "outputs",
        "ref",
        "packages",
        "<<",
    ]
)


_documents = st.recursive(
    st.none() | _keys | st.text(max_size=8) | st.sampled_from(["7.2", "3.12", "2.9"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(_keys, inner, max_size=5),
)


@given(_documents, _documents)
def test_any_shape_gives_blocks_or_problems(block, rest):
    def no_file(path):
        raise InputError("no such file.", "Check the path.")

    document = (rest if isinstance(rest, dict) else {}) | {"matrix": block}
    matrix, problems = read_matrix(json.dumps(document).encode(), load_catalog(), no_file)
    assert matrix.blocks or problems
