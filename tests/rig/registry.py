"""Debian's real registry on loopback, with a password."""

import base64
import json
import socket
import subprocess
import time

import bcrypt
import requests

from .downloads import forky_packages
from .server import PASSWORD, USER


class Registry:
    def __init__(self, folder):
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.host = f"127.0.0.1:{probe.getsockname()[1]}"
        self.folder, self.image = folder, f"{self.host}/rocm-factory-test"
        (folder / "passwords").write_text(f"{USER}:{bcrypt.hashpw(PASSWORD.encode(), bcrypt.gensalt(4)).decode()}\n")
        settings = {
            "version": "0.1",
            "storage": {"filesystem": {"rootdirectory": str(folder / "data")}},
            "http": {"addr": self.host, "secret": "fixed"},
            "auth": {"htpasswd": {"realm": "test", "path": str(folder / "passwords")}},
        }
        (folder / "config.yml").write_text(json.dumps(settings))

    def __enter__(self):
        program = forky_packages("registry", ["docker-registry"]) / "usr/bin/docker-registry"
        with open(self.folder / "log", "a") as log:
            self.process = subprocess.Popen([program, "serve", self.folder / "config.yml"], stdout=log, stderr=log)
        for _ in range(300):
            try:
                requests.get(f"http://{self.host}/v2/", timeout=5)
                return self
            except requests.ConnectionError:
                time.sleep(0.1)
        self.__exit__()
        raise AssertionError((self.folder / "log").read_text())

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()

    def get(self, path):
        kinds = ["oci.image.index.v1", "oci.image.manifest.v1", "docker.distribution.manifest.v2"]
        accept = {"Accept": ", ".join(f"application/vnd.{kind}+json" for kind in kinds)}
        return requests.get(
            f"http://{self.host}/v2/rocm-factory-test/{path}", auth=(USER, PASSWORD), headers=accept, timeout=30
        )

    def digest(self, tag):
        return self.get(f"manifests/{tag}").headers.get("Docker-Content-Digest")

    def client_config(self, engine, folder, password=PASSWORD):
        """Settings for a Docker client of its own, so that the user's logins stay as they are."""
        plugins = engine.docker("info", "--format={{range .ClientInfo.Plugins}}{{.Path}} {{end}}").split()
        auths = {self.host: {"auth": base64.b64encode(f"{USER}:{password}".encode()).decode()}} if password else {}
        folder.mkdir()
        config = {"auths": auths, "cliPluginsExtraDirs": [path.rpartition("/")[0] for path in plugins]}
        (folder / "config.json").write_text(json.dumps(config))
        address = engine.docker("context", "inspect", "--format={{.Endpoints.docker.Host}}").strip()
        return {"DOCKER_CONFIG": str(folder), "DOCKER_HOST": address}
