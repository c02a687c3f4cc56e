"""The version, which docs/upgrading.md keeps in step with."""

import re

import pytest
from packaging.version import Version

from helpers import REPOSITORY
from rocm_factory import __version__


def check_headings(page, version):
    headings = re.findall(r"(?m)^## (\d\S*)$", page)
    assert headings[:1] == [version], "Raise __version__, and start docs/upgrading.md with a section of that name."
    assert headings == sorted(set(headings), key=Version, reverse=True), "Give each version one section, newest first."


def test_the_upgrading_page_starts_with_this_version():
    check_headings((REPOSITORY / "docs/upgrading.md").read_text(), __version__)


@pytest.mark.parametrize("page", ["", "## 0.2.0", "## 0.4.0\n## 0.3.0", "## 0.3.0\n## 0.3.0", "## 0.3.0\n## 0.10.0"])
def test_a_page_that_is_out_of_step_is_noticed(page):
    with pytest.raises(AssertionError):
        check_headings(page, "0.3.0")


def test_the_docs_examples_install_this_version():
    pages = "".join(page.read_text() for page in (REPOSITORY / "docs").rglob("*.md"))
    assert set(re.findall(r"rocm-factory@v(\S+)", pages)) == {__version__}
