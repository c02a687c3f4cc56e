"""Debian's real ROCm 7.2.4 libraries, pruned and thinned for gfx1100 by the programs that a build runs."""

import json
import os
import shutil
import sys
import tempfile
import time
import zlib
from pathlib import Path

from helpers import REPOSITORY
from rig.downloads import CACHE, real_rocm_libraries

from .memory import measure_usage

GPU = "gfx1100"
CORES = 2
BLOCK = 1 << 18
BLOCKS_FOR_EACH_SAMPLE = 10


def list_files(folder):
    return sorted(path for path in folder.rglob("*") if path.is_file() and not path.is_symlink())


def count_megabytes(folder):
    return sum(path.stat().st_size for path in list_files(folder)) / 1e6


def estimate_gzipped_megabytes(folder):
    """gzip looks back only 32 kB, so blocks compress alone as they do in a layer. This takes every tenth block."""
    sampled, packed, number = 0, 0, 0
    for path in list_files(folder):
        with path.open("rb") as file:
            for offset in range(0, path.stat().st_size, BLOCK):
                number += 1
                if number % BLOCKS_FOR_EACH_SAMPLE == 0:
                    block = os.pread(file.fileno(), BLOCK, offset)
                    sampled += len(block)
                    packed += len(zlib.compress(block, 6))
    return count_megabytes(folder) * packed / sampled


def run_program(name, *arguments):
    cores = ",".join(map(str, sorted(os.sched_getaffinity(0))[:CORES]))
    start = f"import sys; from in_image.{name}.command import main; sys.exit(main())"
    command = ["taskset", "--cpu-list", cores, sys.executable, "-B", "-c", start, *arguments]
    return measure_usage(command, REPOSITORY / "images/_factory")


def measure():
    whole = real_rocm_libraries()
    with tempfile.TemporaryDirectory(dir=CACHE) as scratch:
        folder, record = Path(scratch, "lib"), Path(scratch, "record.json")
        shutil.copytree(whole, folder, symlinks=True, copy_function=os.link)  # neither program writes into a file

        start = time.perf_counter()
        pruning = run_program("prune", f"--keep={GPU}", "drop", folder)
        pruned = count_megabytes(folder)
        thinning = run_program("thin_image", f"--gpus={GPU}", f"--record={record}", "--no-check", folder)
        seconds = time.perf_counter() - start

        libraries = json.loads(record.read_text())["libraries"]
        assert [path for path, library in libraries.items() if library["left"]] == []
        sizes = count_megabytes(folder), count_megabytes(whole)
        gzipped = estimate_gzipped_megabytes(folder), estimate_gzipped_megabytes(whole)

    cpu_seconds = pruning.cpu_seconds + thinning.cpu_seconds
    notes = f"{pruned:,.0f} MB after pruning; {cpu_seconds:.0f} CPU-seconds; load average {os.getloadavg()[0]:.1f}"
    print(notes, file=sys.stderr)
    yield f"ROCm's libraries for {GPU}, against all of them", *sizes, "MB", 0.16
    yield "The same, compressed as in a registry", *gzipped, "MB", 1
    yield "Memory, against the limit", max(pruning.megabytes, thinning.megabytes), 1000, "MB", 1
    yield "Time on two cores, against the limit", seconds, 120, "s", 1
