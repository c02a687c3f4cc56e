"""One log per row and command, with no password in it."""

import contextlib
import fcntl
import re
from collections.abc import Iterator
from pathlib import Path
from typing import TextIO

from .._errors import MachineError


def log_path(folder: Path, name: str) -> Path:
    return folder / ".rocm-factory" / "logs" / f"{name}.log"


@contextlib.contextmanager
def opened_log(path: Path) -> Iterator[TextIO]:
    """A second run on the same row waits here for the first."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        (path.parent.parent / ".gitignore").write_text("*\n")
        with path.open("a", encoding="utf-8", buffering=1) as log:
            fcntl.flock(log, fcntl.LOCK_EX)
            log.truncate(0)
            yield log
    except BrokenPipeError:
        raise
    except OSError as error:
        where = error.filename or path
        raise MachineError(f"cannot use {where}: {error.strerror}. Check its permissions and the free space.") from None


def without_passwords(line: str) -> str:
    return re.sub(r"(?<=://)[^/\s]+@", "***@", line)
