"""Finds the engine, and says at once what stands in the way of using it."""

import os
import re
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager

import docker
import requests
from docker.models.images import Image

from .._errors import MachineError

_ANSWER_SECONDS = 10


class Engine:
    def __init__(self) -> None:
        if not shutil.which("docker"):
            raise MachineError("no `docker` command was found. Install Docker Engine with its buildx plugin.")
        # The SDK does not know the command line's contexts, and the two must use one engine.
        self.address = os.environ.get("DOCKER_HOST") or _docker(
            "context", "inspect", "--format", "{{.Endpoints.docker.Host}}"
        )
        environment = dict(os.environ) | {"DOCKER_HOST": self.address}
        try:
            self.client = docker.from_env(
                environment=environment, timeout=_ANSWER_SECONDS, use_ssh_client=self.address.startswith("ssh:")
            )
            self.info = self.client.info()
        except (docker.errors.DockerException, OSError) as error:
            denied = "Permission denied" in str(error)
            fix = (
                "Add yourself to the docker group and log in again." if denied else "Start Docker, or set DOCKER_HOST."
            )
            raise MachineError(f"no Docker engine answers at {self.address or 'the default socket'}. {fix}") from None
        self.client.api.timeout = 600

    @property
    def is_local(self) -> bool:
        """Whether containers see this machine's disks and devices."""
        is_desktop = "Docker Desktop" in self.info.get("OperatingSystem", "")
        return not is_desktop and (not self.address or self.address.startswith("unix:"))

    def image(self, name: str) -> Image | None:
        with engine_errors():
            try:
                return self.client.images.get(name)
            except docker.errors.ImageNotFound:
                return None

    def require_disk(self, gigabytes: float) -> None:
        """Passes when the engine's disk cannot be seen from here."""
        folder = self.info.get("DockerRootDir", "")
        if self.is_local and os.path.isdir(folder) and (free := shutil.disk_usage(folder).free / 1e9) < gigabytes:
            raise MachineError(
                f"too little disk: {folder} has {free:.0f} GB free, and the build needs about {gigabytes:.0f} GB. "
                "Make room (`docker system df` shows what takes it), or lower the limit with --min-free-gb."
            )


def require_buildx(host_network: bool) -> None:
    version = re.search(r"(\d+)\.(\d+)\.\d+", _docker("buildx", "version"))
    if not version:
        raise MachineError("Docker has no buildx plugin. Install the package docker-buildx-plugin or docker-buildx.")
    if host_network and (int(version[1]), int(version[2])) < (0, 17):
        raise MachineError(f"buildx {version[0]} ignores the network in bake files. --network needs 0.17 or later.")


@contextmanager
def engine_errors() -> Iterator[None]:
    try:
        yield
    except docker.errors.APIError as error:
        raise MachineError(f"the Docker engine refused: {error.explanation}. Mend that and run this again.") from None
    except (docker.errors.DockerException, requests.RequestException) as error:
        raise MachineError(f"lost the Docker engine: {error}. Check that it runs, and run this again.") from None


def _docker(*arguments: str) -> str:
    """What a quick docker command prints, or nothing if it fails."""
    try:
        done = subprocess.run(["docker", *arguments], capture_output=True, text=True, timeout=_ANSWER_SECONDS * 3)
    except subprocess.TimeoutExpired:
        return ""
    return "" if done.returncode else done.stdout.strip()
