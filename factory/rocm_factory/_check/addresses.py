"""What is wrong with the address of an index, a directory or a file."""

import re
from collections.abc import Iterator
from urllib.parse import unquote

from packaging.version import Version

from .._catalog.model import Catalog
from .._requirements.text import without_credentials
from .._verify.findings import Finding, error, warning

_DIRECTORY = re.compile(r"/rocm/manylinux/(rocm-rel-(\d+\.\d+(?:\.\d+)?))(?:/([^#?]*))?(?:$|[#?])")


def other_platform(text: str) -> str | None:
    """By a version's label or an address."""
    text = unquote(text).lower()
    if re.search(r"(\+|/whl/(nightly/|test/)?)cu(da)?\d|pypi\.(ngc\.)?nvidia\.com", text):
        return "CUDA"
    found = re.search(r"(\+|/whl/(nightly/|test/)?)(cpu|xpu)\b", text)
    return found[3].upper() if found else None


def is_rocm_source(text: str) -> bool:
    return bool(re.search(r"/rocm[\d/-]|\.amd\.com\b|\.radeon\.com\b", text.lower()))


def judge_address(catalog: Catalog, url: str, kind: str) -> Iterator[Finding]:
    shown = without_credentials(url).partition("?")[0]
    if kind != "file" and (platform := other_platform(url)):
        yield error(f"{shown} serves {platform} builds.", "Remove it, and let the image supply the ROCm builds.")
    if not (match := _DIRECTORY.search(url)):
        return
    directory, version, rest = match[1], Version(match[2]), unquote(match[3] or "")
    release = catalog.releases.get(version)
    right = release and release.find_links
    if right and f"/{directory}/" not in right:
        yield error(f"the directory {directory} does not exist.", f"AMD spells it {right.split('/')[-2]}: {right}")
    elif not right:
        published = [each.find_links for each in catalog.releases.values() if each.find_links]
        is_certain = release or catalog.default_source(version) != "radeon"
        problem = f"the directory {directory} {'does not exist' if is_certain else 'is not known to exist'}."
        yield (error if is_certain else warning)(problem, f"The last one is {published[-1]}")
    if kind in ("index-url", "extra-index-url") and not rest:
        yield error(
            f"{shown} is a flat list of files, not an index, so an installer finds no versions in it.",
            'Use --find-links with a fully pinned version. For uv\'s [[tool.uv.index]], add format = "flat".',
        )
