"""Four Pythons by three flavors with both extensions, by real hipcc."""

import shutil
import sys
import time
from functools import partial
from pathlib import Path

from helpers import REPOSITORY, Project
from rig.downloads import conda_program
from rig.engine import private_engine
from rig.registry import Registry
from rig.upstream import IMAGES, ROCM_IMAGE, copy_images

from .rigged import new_rig

PYTHONS = ("3.12", "3.10", "3.11", "3.13")
GPUS, OPERATORS = ("gfx942",), ("gemm_add_multiply", "gemm_bilinear", "transpose")
MATRIX = f"""
matrix:
  - rocm: 7.2
    python: [{", ".join(PYTHONS)}]
    torch: 2.9.1
    gpus: [{", ".join(GPUS)}]
    extensions:
      - xformers: {{repo: "https://github.com/stand-in/xformers.git", ref: good, per_python: false}}
      - composable_kernel: {{operators: [{", ".join(OPERATORS)}], dtypes: [fp16]}}
"""


def timed(name, function):
    start = time.perf_counter()
    result, seconds = function(), time.perf_counter() - start
    print(f"{name}: {seconds:.0f} s", file=sys.stderr, flush=True)
    return result, seconds


def baseline(engine, upstream, context):
    context.mkdir()
    shutil.copy(conda_program("micromamba", "2.3.3") / "micromamba", context)
    shutil.copy(REPOSITORY / "templates/bin/ck-operators", context)
    shutil.copy(upstream.ca_bundle, context / "ca.pem")
    shutil.copy(upstream.netrc, context / "netrc")
    settings = {"BASE": ROCM_IMAGE, "UPSTREAM": upstream.url, "GPUS": ";".join(GPUS), "OPERATORS": " ".join(OPERATORS)}
    for python in PYTHONS:
        arguments = [f"--build-arg={name}={value}" for name, value in (settings | {"PYTHON": python}).items()]
        recipe = Path(__file__).with_name("straightforward.Dockerfile")
        build = partial(engine.docker, "build", "--network=host", f"--file={recipe}", *arguments, context)
        timed(f"baseline, Python {python}", build)


def measure():
    with new_rig() as (engine, upstream, folder):
        (folder / "registry").mkdir()
        with Registry(folder / "registry") as registry:

            def project(name, engine):
                env = engine.env | upstream.env | registry.client_config(engine, folder / f"{name}-client")
                return Project(folder / name, f"image: {registry.image}\n{MATRIX}", env)

            first = project("first", engine)
            cold_rows, cold = timed("cold", lambda: first.json("build", "--all", "--flavor=all")["rows"])
            for row in cold_rows:
                print(f"cold, {row['id']}: {row['seconds']:.0f} s, units {row['units']}", file=sys.stderr, flush=True)
            _, warm = timed("no change", lambda: first.run("build", "--all", "--flavor=all"))
            yield "A build with no change, against the cold one", warm, cold, "s", 0.05

            first.run("compile", "--push")
            with private_engine() as empty:
                copy_images(engine, ["docker"], empty.env, [ROCM_IMAGE, *IMAGES["micromamba"]])
                rows = project("second", empty).json("build", "--flavor=ci")["rows"]
            ours, theirs = (sum(row["units"]["compiled"] for row in each) for each in (rows, cold_rows))
            yield "Compiles on a second, empty engine, against the first", ours, theirs, "units", 0
        _, straightforward = timed("baseline", lambda: baseline(engine, upstream, folder / "baseline"))
    yield "Twelve images, against one Dockerfile for each Python", cold, straightforward, "s", 1 / 3
