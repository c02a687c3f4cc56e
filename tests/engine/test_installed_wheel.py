import pytest

from rig.installs import install_wheel

pytestmark = pytest.mark.engine


@pytest.mark.slow
def test_the_suite_runs_from_an_installed_wheel(shipped, tmp_path):
    (result,) = shipped.json("test", "--flavor=runtime", program=install_wheel(tmp_path))["images"]
    assert "kernels_can_be_compiled_on_first_use" in result["passed"]
    with open(result["log"]) as log:
        assert str(tmp_path) in log.read()
