"""A gfx1100 runtime image from a base that holds Debian's real rocBLAS."""

import hashlib
import re

from helpers import Project
from rig.downloads import real_rocblas
from rig.upstream import HUB, ROCM_IMAGE

from .rigged import new_rig

BASE = f"{HUB}/with-rocblas:1"


def measure():
    root = real_rocblas()
    files = {str(path.relative_to(root)): path for path in root.rglob("*") if path.is_file() and not path.is_symlink()}
    with new_rig() as (engine, upstream, folder):
        recipe = f"FROM {ROCM_IMAGE}\nRUN rm -r /opt/rocm/lib/rocblas\nCOPY . /opt/rocm-7.2.0/lib/\n"
        engine.docker("build", "--tag", BASE, "--file=-", root, input=recipe)
        matrix = f"matrix: {{rocm: 7.2, python: 3.12, torch: 2.9.1, gpus: gfx1100, base: {BASE}, runtime_base: ubuntu:24.04}}"
        (built,) = Project(folder / "project", matrix, engine.env | upstream.env).json("build", "--flavor=runtime")[
            "rows"
        ]
        (image,) = built["images"]
        listing = engine.shell(image, "cd /opt/rocm/lib; find rocblas librocblas* -type f -exec sha256sum {} +")
    kept = {name: digest for digest, name in map(str.split, listing.splitlines())}
    for name, path in files.items():
        if "gfx1100" in name or not re.search(r"gfx\d", name):
            with path.open("rb") as file:
                assert kept[name] == hashlib.file_digest(file, "sha256").hexdigest(), name
    whole, ours = (sum(files[name].stat().st_size for name in names) / 1e6 for names in (files, kept))
    assert built["sizes"][image] / 1e6 < whole, "the layers must not hold what was left out"
    yield "rocBLAS in a gfx1100 `runtime`, against all of it", ours, whole, "MB", 0.35
