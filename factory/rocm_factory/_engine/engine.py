"""Finds Docker or Podman, asks it quick questions, and says early what stands in the way of using it."""

import json
import os
import re
import shutil
import subprocess
from dataclasses import dataclass
from typing import Any, NamedTuple

from rocm_factory._engine.storage import FreeSpace, find_containerd_root, find_least_space
from rocm_factory._errors import MachineError

APPTAINER = "apptainer"
_ANSWER_SECONDS = 30


@dataclass(frozen=True)
class ImageInfo:
    """What `docker inspect` says of an image."""

    id: str
    size: int
    labels: dict[str, str]
    command: tuple[str, ...] = ()
    """Its entry point, followed by that one's default arguments."""
    names: tuple[str, ...] = ()
    """Each has a tag."""


@dataclass(frozen=True)
class ContainerInfo:
    """What `docker inspect` says of a container."""

    name: str
    is_running: bool
    labels: dict[str, str]


class BuildxVersion(NamedTuple):
    major: int
    minor: int


class _Answer(NamedTuple):
    succeeded: bool
    output: str
    error_output: str


@dataclass(frozen=True)
class Engine:
    program: str
    is_podman: bool = False
    is_rootless: bool = False
    is_desktop: bool = False
    is_remote: bool = False
    has_containerd_store: bool = False
    has_selinux: bool = False
    oci_runtime: str = ""
    data_folder: str = ""
    address: str = ""
    containerd_folder: str = ""
    """Where the containerd store is, if that is outside `data_folder`."""
    insecure_registries: tuple[str, ...] = ()
    """The hosts, and the networks like 10.0.0.0/8, that the engine reaches without a trusted certificate."""
    listed_buildx: str = ""
    """The version of buildx, if `docker info` lists it. Asking buildx itself takes a quarter of a second."""

    @property
    def is_apptainer(self) -> bool:
        """It only runs containers, as the calling user and with that user's groups."""
        return self.program == APPTAINER

    @property
    def needs_no_label(self) -> bool:
        """Whether SELinux could deny a container the devices and the host's folders, unless its label is off."""
        return self.has_selinux or self.is_podman

    def ask(self, *arguments: str) -> str:
        """Run a quick command. Return what it prints, or an empty string if it fails."""
        answer = _run_quickly(self.program, *arguments)
        if not answer.succeeded:
            return ""
        return answer.output

    def require(self, *arguments: str) -> None:
        """Run a command that may take a while, and raise the engine's own words if it fails."""
        done = subprocess.run([self.program, *arguments], capture_output=True, text=True, stdin=subprocess.DEVNULL)
        if done.returncode:
            problem = f"`{self.program} {arguments[0]}` failed: {done.stderr.strip()[-300:]}."
            raise MachineError(problem, "Fix that, and run this again.")

    def inspect_image(self, name: str) -> ImageInfo | None:
        description = self._inspect("image", name)
        if not description:
            return None
        config = description.get("Config") or {}
        entry_point = config.get("Entrypoint") or []
        arguments = config.get("Cmd") or []
        command = (*entry_point, *arguments)
        names = tuple(description.get("RepoTags") or ())
        return ImageInfo(description["Id"], description.get("Size", 0), _get_labels(description), command, names)

    def inspect_container(self, name: str) -> ContainerInfo | None:
        description = self._inspect("container", name)
        if not description:
            return None
        return ContainerInfo(description["Name"].lstrip("/"), description["State"]["Running"], _get_labels(description))

    def read_buildx_version(self) -> BuildxVersion | None:
        match = re.search(r"(\d+)\.(\d+)\.\d+", self.listed_buildx or self.ask("buildx", "version"))
        if not match:
            return None
        return BuildxVersion(int(match[1]), int(match[2]))

    def require_builder(self, sets_network: bool) -> None:
        if self.is_podman:
            return
        version = self.read_buildx_version()
        if not version:
            raise MachineError(
                "Docker has no buildx plugin.", "Install the package docker-buildx-plugin or docker-buildx."
            )
        if sets_network and version < BuildxVersion(0, 17):
            raise MachineError(
                f"buildx {version.major}.{version.minor} ignores a bake file's network.", "Use 0.17 or later."
            )

    def measure_disk(self) -> FreeSpace | None:
        """Return None if the engine's disk cannot be seen from this machine."""
        if self.is_remote or self.is_desktop:
            return None
        return find_least_space([self.data_folder, self.containerd_folder])

    def require_disk(self, gigabytes: float) -> None:
        space = self.measure_disk()
        if space and space.gigabytes < gigabytes:
            raise MachineError(
                f"too little disk: {space.folder} has {space.gigabytes:.0f} GB free, "
                f"and the build needs about {gigabytes:.0f} GB.",
                f"Make room (`{self.program} system df` shows what takes it), or lower the limit with --min-free-gb.",
            )

    def _inspect(self, kind: str, name: str) -> dict[str, Any] | None:
        descriptions: list[dict[str, Any]] = json.loads(self.ask(kind, "inspect", name) or "[]")
        if not descriptions:
            return None
        return descriptions[0]


def find_engine(program: str | None = None) -> Engine:
    """With no `program`, use Docker if it is installed, and otherwise Podman."""
    program = program or _choose_program()
    if not shutil.which(program):
        raise MachineError(
            f"no `{program}` command was found.", "Install Docker Engine with its buildx plugin, or Podman."
        )

    answer = _run_quickly(program, "info", "--format={{json .}}")
    info = {}
    if answer.succeeded and answer.output.startswith("{"):
        info = json.loads(answer.output)
    if "host" in info:  # only Podman has this key, even behind a `docker` command that wraps it
        return _describe_podman(program, info)

    address = _find_docker_address(program)
    if not info.get("ServerVersion"):
        raise _explain_no_engine(program, address, answer)
    return _describe_docker(program, address, info)


def _choose_program() -> str:
    if shutil.which("podman") and not shutil.which("docker"):
        return "podman"
    return "docker"


def _find_docker_address(program: str) -> str:
    address = os.environ.get("DOCKER_HOST")
    if address:
        return address
    return Engine(program).ask("context", "inspect", "--format={{.Endpoints.docker.Host}}")


def _describe_podman(program: str, info: dict[str, Any]) -> Engine:
    host = info["host"]
    return Engine(
        program,
        is_podman=True,
        is_rootless=host["security"]["rootless"],
        has_selinux=bool(host["security"].get("selinuxEnabled")),
        is_remote=bool(host.get("serviceIsRemote")),
        oci_runtime=host["ociRuntime"]["name"],
        data_folder=info["store"]["graphRoot"],
        insecure_registries=_list_podmans_insecure_registries(info),
    )


def _describe_docker(program: str, address: str, info: dict[str, Any]) -> Engine:
    return Engine(
        program,
        is_rootless="name=rootless" in (info.get("SecurityOptions") or []),
        has_selinux="name=selinux" in (info.get("SecurityOptions") or []),
        is_desktop="Docker Desktop" in info.get("OperatingSystem", ""),
        is_remote=bool(address) and not address.startswith("unix:"),
        has_containerd_store=_has_containerd_store(info),
        data_folder=info.get("DockerRootDir", ""),
        address=address,
        containerd_folder=_find_containerd_folder(info),
        insecure_registries=_list_dockers_insecure_registries(info),
        listed_buildx=_find_listed_buildx(info),
    )


def _find_listed_buildx(info: dict[str, Any]) -> str:
    client = info.get("ClientInfo") or {}
    for plugin in client.get("Plugins") or []:
        if plugin.get("Name") == "buildx":
            return str(plugin.get("Version", ""))
    return ""


def _has_containerd_store(info: dict[str, Any]) -> bool:
    return "io.containerd.snapshotter" in str(info.get("DriverStatus"))


def _find_containerd_folder(info: dict[str, Any]) -> str:
    if not _has_containerd_store(info):
        return ""
    containerd = info.get("Containerd") or {}
    return find_containerd_root(containerd.get("Address", "")) or ""


def _list_dockers_insecure_registries(info: dict[str, Any]) -> tuple[str, ...]:
    settings = info.get("RegistryConfig") or {}
    insecure = list(settings.get("InsecureRegistryCIDRs") or [])
    for host, registry in (settings.get("IndexConfigs") or {}).items():
        if registry.get("Secure") is False:
            insecure.append(host)
    return tuple(insecure)


def _list_podmans_insecure_registries(info: dict[str, Any]) -> tuple[str, ...]:
    insecure = []
    for host, registry in (info.get("registries") or {}).items():
        if isinstance(registry, dict) and registry.get("Insecure"):  # the key `search` holds a list
            insecure.append(host)
    return tuple(insecure)


def _explain_no_engine(program: str, address: str, answer: _Answer) -> MachineError:
    if program == "podman":
        return MachineError(f"`podman info` fails: {answer.error_output[-300:]}.", "Fix that, or use --engine docker.")
    problem = f"no Docker engine answers at {address or 'the default socket'}."
    if "permission denied" in (answer.error_output + answer.output).lower():
        return MachineError(problem, "Add yourself to the docker group and log in again.")
    return MachineError(problem, "Start Docker, or set DOCKER_HOST.")


def _get_labels(description: dict[str, Any]) -> dict[str, str]:
    config = description.get("Config") or {}
    return config.get("Labels") or {}


def _run_quickly(*command: str) -> _Answer:
    try:
        done = subprocess.run(
            command, capture_output=True, text=True, stdin=subprocess.DEVNULL, timeout=_ANSWER_SECONDS
        )
    except (subprocess.TimeoutExpired, OSError) as error:
        return _Answer(False, "", str(error))
    return _Answer(done.returncode == 0, done.stdout.strip(), done.stderr.strip())
