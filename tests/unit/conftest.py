import json

import pytest

from helpers import invoke


@pytest.fixture
def matrix(tmp_path, monkeypatch):
    """Writes ./matrix.yaml, from text or bytes, in an empty current folder."""
    monkeypatch.chdir(tmp_path)

    def write(content):
        (tmp_path / "matrix.yaml").write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path

    return write


@pytest.fixture
def listed(matrix):
    def run(content):
        matrix(content)
        result = invoke("list", "--json")
        assert result.exit_code == 0, result.output
        return json.loads(result.stdout)

    return run


@pytest.fixture
def refused(matrix):
    """The error lines for a bad matrix, after checking the exit code and that nothing was written."""

    def run(content):
        folder = matrix(content)
        before = set(folder.rglob("*"))
        result = invoke("render")
        assert (result.exit_code, result.stdout) == (2, ""), result.output
        assert set(folder.rglob("*")) == before
        return result.stderr

    return run
