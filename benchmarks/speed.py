"""Whole processes, against hpccm writing one Dockerfile. The commands take turns, so that noise falls on all alike."""

import os
import shutil
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from helpers import REPOSITORY, SCRIPTS

from .memory import measure_usage

RECIPE = "Stage0 += baseimage(image='ubuntu:24.04')\nStage0 += apt_get(ospackages=['git'])\nStage0 += pip(packages=['numpy'])\n"
BLOCK = "  - {name: n%d, rocm: 7.2.4, python: [3.10, 3.11, 3.12, 3.13], torch: [2.7.1, 2.8, 2.9.1, 2.10], gpus: %s}\n"
ROUNDS = 15
# Both tools run from compiled bytecode, as they do once pip has installed them.
ENV = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}


def count_milliseconds(command, folder):
    start = time.perf_counter()
    subprocess.run(command, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, env=ENV, check=True)
    return (time.perf_counter() - start) * 1000


def rows(count):
    gpus = ["gfx942", "gfx1100", "[gfx90a, gfx942]"]
    blocks = [BLOCK % (number, gpus[number % 3]) for number in range(count // 16)]
    rest = [f"  - {{name: r{number}, rocm: 7.2, python: 3.12, torch: 2.9.1}}\n" for number in range(count % 16)]
    return "matrix:\n" + "".join(blocks + rest)


def measure():
    tool, shipped = SCRIPTS / "rocm-factory", (REPOSITORY / "matrix.yaml").read_text()
    cases = {
        "hpccm": (shipped, [SCRIPTS / "hpccm", "--recipe", "recipe.py"]),
        "`--help`": (shipped, [tool, "--help"]),
        "`list`": (shipped, [tool, "list"]),
        "`explain`": (shipped, [tool, "explain", "--rocm=7.2", "--python=3.12", "--torch=2.9.1", "--gpu=MI300X"]),
        "`render`, the shipped matrix": (shipped, [tool, "render"]),
        "100": (rows(100), [tool, "render"]),
        "`render`, 1,000 rows": (rows(1000), [tool, "render"]),
    }
    samples = {name: [] for name in cases}
    with tempfile.TemporaryDirectory() as scratch:
        for _ in range(1 + ROUNDS):
            for name, (matrix, command) in cases.items():
                (folder := Path(scratch, "project")).mkdir()  # new each time, so that `render` writes every file
                (folder / "matrix.yaml").write_text(matrix)
                (folder / "recipe.py").write_text(RECIPE)
                samples[name].append(count_milliseconds(command, folder))
                shutil.rmtree(folder)
        Path(scratch, "matrix.yaml").write_text(rows(1000))
        usage = measure_usage([tool, "render"], scratch)
    took = {name: statistics.median(runs[1:]) for name, runs in samples.items()}
    for name, target in zip(list(cases)[1:], (3, 3, 3, 4, None, 25), strict=True):
        if target:
            yield name, took[name], took["hpccm"], "ms", target
    yield "`render`, 1,000 rows against 100", took["`render`, 1,000 rows"], took["100"], "ms", 12
    yield "`render`, 1,000 rows: memory against the limit", usage.megabytes, 200, "MB", 1
