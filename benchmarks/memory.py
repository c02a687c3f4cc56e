"""Measures a program's memory.

Linux counts a parent's peak as its child's too, and a benchmark's own process can grow to gigabytes. So a small
launcher starts the program, and reports on it.
"""

import re
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

LAUNCHER = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
usage = resource.getrusage(resource.RUSAGE_CHILDREN)
print(usage.ru_maxrss, usage.ru_utime + usage.ru_stime)
"""


class Usage(NamedTuple):
    megabytes: float
    """The sum of the peaks of all its processes."""
    cpu_seconds: float


def note_peaks(peaks):
    """Updates the kibibytes at the peak of each of these processes, and adds their children."""
    for path in Path("/proc").glob("[0-9]*/status"):
        with suppress(OSError):
            numbers = {name: int(number) for name, number in re.findall(r"(\w+):\s+(\d+)", path.read_text())}
            if "VmHWM" in numbers and (numbers["Pid"] in peaks or numbers["PPid"] in peaks):
                peaks[numbers["Pid"]] = numbers["VmHWM"]


def measure_usage(command, folder):
    with subprocess.Popen([sys.executable, "-c", LAUNCHER, *command], cwd=folder, stdout=subprocess.PIPE) as launcher:
        peaks = {launcher.pid: 0}
        while launcher.poll() is None:
            note_peaks(peaks)
            time.sleep(0.2)
        assert launcher.returncode == 0, command
        largest_peak, cpu_seconds = launcher.stdout.read().split()
    del peaks[launcher.pid]
    # The samples can miss a peak at the very end, which the kernel's own count has.
    kibibytes = max(sum(peaks.values()), int(largest_peak))
    return Usage(kibibytes * 1024 / 1e6, float(cpu_seconds))
