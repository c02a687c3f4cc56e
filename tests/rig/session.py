"""One engine and one stand-in upstream for a whole test run."""

import re
import tempfile
from contextlib import ExitStack
from dataclasses import asdict
from pathlib import Path

import pytest

from .downloads import Unavailable
from .engine import any_engine
from .upstream import standin_upstream

IMAGE = "localhost/rocm-factory-test"
_KEY = pytest.StashKey()


def started(config):
    """The rig as plain data, which can be handed to a worker. The first call starts it."""
    if hasattr(config, "workerinput"):
        return config.workerinput["rig"]
    if _KEY not in config.stash:
        stack = ExitStack()
        config.add_cleanup(stack.close)
        try:
            engine = stack.enter_context(any_engine())
            stack.callback(_remove_our_tags, engine)
            upstream = stack.enter_context(standin_upstream(Path(stack.enter_context(tempfile.TemporaryDirectory()))))
            config.stash[_KEY] = {"engine": asdict(engine), "upstream": asdict(upstream)}
        except Unavailable as reason:
            config.stash[_KEY] = {"unavailable": str(reason)}
    return config.stash[_KEY]


def _remove_our_tags(engine):
    tags = engine.docker("images", "--format={{.Repository}}:{{.Tag}}").split()
    ours = re.compile(r"(localhost|127\.0\.0\.1:\d+)/rocm-factory-(test|stand-in)\b")
    engine.succeeds("rmi", *filter(ours.match, tags))
