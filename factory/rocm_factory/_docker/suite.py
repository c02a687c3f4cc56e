"""Runs the testinfra suite on one image."""

import contextlib
import json
import os
import sys
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import docker
from docker.models.images import Image

from .._host.gpus import HostGpu, host_gpus
from .._plan.model import Row
from .._render.dockerfile import image_plan
from .._shipped import PACKAGE
from .engine import Engine, engine_errors
from .logs import opened_log
from .process import Child

_SUITE = PACKAGE / "_image_tests"
_CONTAINER_SECONDS = 7200  # so that it goes away even if this process is killed


@dataclass
class Tested:
    passed: list[str] = field(default_factory=list)
    failed: dict[str, str] = field(default_factory=dict)
    not_run: dict[str, str] = field(default_factory=dict)


def run_suite(engine: Engine, image: Image, row: Row, flavor: str, log: Path) -> Tested:
    present = host_gpus() if engine.is_local and os.path.exists("/dev/kfd") else []
    usable, why_none = gpus_to_test(present, row.resolved.gpus)
    with _container(engine, image, usable) as container:
        subject = {
            "container": container,
            "flavor": flavor,
            "plan": image_plan(row),
            "env": row.additions.env,
            "apt": row.additions.apt,
            "labels": image.labels,
            "gpus": [gpu.gfx for gpu in usable],
            "why_no_gpu": why_none,
        }
        return run_pytest(subject, log)


def gpus_to_test(present: Sequence[HostGpu], row_gpus: Sequence[str]) -> tuple[list[HostGpu], str]:
    """One GPU of each of the row's targets that the host has, and the reason if that is none."""
    usable = list({gpu.gfx: gpu for gpu in reversed(present) if gpu.gfx in row_gpus}.values())[::-1]
    if present and not usable:
        return [], f"the row is not for this host's {', '.join(sorted({gpu.gfx for gpu in present}))}"
    return usable, "" if usable else "no AMD GPU on this host"


@contextlib.contextmanager
def _container(engine: Engine, image: Image, gpus: Sequence[HostGpu]) -> Iterator[str]:
    devices = ["/dev/kfd", *(gpu.render_node for gpu in gpus)] if gpus else []
    with engine_errors():
        container = engine.client.containers.create(
            image,
            entrypoint=["sleep", str(_CONTAINER_SECONDS)],
            network_mode="none",
            auto_remove=True,
            shm_size="1g",
            devices=devices,
            # By number: the image's `render` group is not the host's.
            group_add=sorted({str(os.stat(device).st_gid) for device in devices if os.path.exists(device)}),
        )
        try:
            container.start()
            yield str(container.id)
        finally:
            with contextlib.suppress(docker.errors.APIError):
                container.remove(force=True)


def run_pytest(subject: dict[str, Any], log_path: Path) -> Tested:
    with tempfile.TemporaryDirectory() as scratch, opened_log(log_path) as log:
        report, subject_file = Path(scratch, "report.xml"), Path(scratch, "subject.json")
        subject_file.write_text(json.dumps(subject))
        command = [
            sys.executable,
            "-B",
            "-m",
            "pytest",
            "-c",
            str(_SUITE / "pytest.ini"),
            f"--junitxml={report}",
            str(_SUITE),
        ]
        env = {
            "ROCM_FACTORY_SUBJECT": str(subject_file),
            "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
            "PYTEST_ADDOPTS": "",
            "PYTEST_PLUGINS": "",
        }
        with Child(command, Path(scratch), env) as child:
            for line in child.lines():
                print(line, file=log)
            status = child.wait()
        tested = _read_report(report) if report.exists() else Tested()
    if not tested.failed and (status or not tested.passed):
        tested.failed["suite"] = f"pytest stopped with status {status}"
    return tested


def _read_report(report: Path) -> Tested:
    tested = Tested()
    for case in ElementTree.parse(report).iter("testcase"):
        name = case.get("name", "").removeprefix("test_")
        if outcome := [*case.findall("failure"), *case.findall("error")]:
            message = outcome[0].get("message", "").partition("\nassert ")[0]
            tested.failed[name] = message.removeprefix("AssertionError: ").strip()[-1500:]
        elif outcome := case.findall("skipped"):
            tested.not_run[name] = outcome[0].get("message", "")
        else:
            tested.passed.append(name)
    return tested
