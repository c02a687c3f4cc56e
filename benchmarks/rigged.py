"""The tests' engine and stand-in upstream, outside pytest."""

import tempfile
from contextlib import contextmanager
from pathlib import Path

from rig.engine import private_engine
from rig.upstream import build_standin_images, standin_upstream


@contextmanager
def new_rig():
    """A new engine that has only the base images, the upstream, and a folder."""
    with tempfile.TemporaryDirectory() as name, private_engine() as engine:
        folder = Path(name)
        for part in ("images", "upstream"):
            (folder / part).mkdir()
        build_standin_images(engine, folder / "images")
        with standin_upstream(folder / "upstream") as upstream:
            yield engine, upstream, folder
