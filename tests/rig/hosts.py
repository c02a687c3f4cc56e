"""Stand-in hosts: a KFD topology with device nodes under a folder, and a user who is not root."""

import os
import shutil
import tempfile
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

GFX_TARGET_VERSION = {
    "gfx90a": 90010,
    "gfx90c": 90012,
    "gfx942": 90402,
    "gfx1031": 100301,
    "gfx1036": 100306,
    "gfx1100": 110000,
    "gfx1151": 110501,
}


def sysroot(root, *targets, files=None):
    """Node 0 is the CPU. As root, the device files get the groups of the private engine's nodes."""
    texts = {
        "sys/class/kfd/kfd/topology/nodes/0/properties": "simd_count 0\ngfx_target_version 0\ndrm_render_minor 0\n"
    }
    for index, target in enumerate(targets):
        texts[f"sys/class/kfd/kfd/topology/nodes/{index + 1}/properties"] = (
            f"simd_count 96\ngfx_target_version {GFX_TARGET_VERSION[target]}\ndrm_render_minor {128 + index}\n"
        )
        texts |= {"dev/kfd": "", f"dev/dri/renderD{128 + index}": ""}
    for name, text in (texts | (files or {})).items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
        if name.startswith("dev/"):
            (root / name).chmod(0o660)
            if os.geteuid() == 0:
                os.chown(root / name, 0, 4242 if name == "dev/kfd" else 4343)
    return root


@dataclass
class User:
    uid: int
    prefix: list
    env: dict
    home: Path

    def takes(self, folder):
        """A copy of `folder` in the user's home."""
        copy = Path(shutil.copytree(folder, self.home / folder.name))
        for path in [copy, *copy.rglob("*")]:
            os.chown(path, self.uid, -1)
        return copy


@contextmanager
def ordinary_user(engine):
    """UID 1234 when the tests run as root. It keeps one capability, to reach root's Python and engine socket."""
    with tempfile.TemporaryDirectory() as name:
        home = Path(name)
        if os.geteuid() != 0:
            yield User(os.getuid(), [], {}, home)
            return
        plugin = engine.docker(
            "info", '--format={{range .ClientInfo.Plugins}}{{if eq .Name "buildx"}}{{.Path}}{{end}}{{end}}'
        )
        (home / "config/cli-plugins").mkdir(parents=True)
        shutil.copy(plugin.strip(), home / "config/cli-plugins/docker-buildx")
        shutil.copy(shutil.which("docker", path=engine.env["PATH"]), home)
        for path in [home, *home.rglob("*")]:
            os.chown(path, 1234, 1234)
        env = {"HOME": name, "TMPDIR": name, "DOCKER_CONFIG": f"{name}/config", "PATH": f"{name}:{engine.env['PATH']}"}
        caps = ["--inh-caps=+dac_override", "--ambient-caps=+dac_override"]
        # It has an account only in a mount namespace of its own.
        (home / "passwd").write_text(Path("/etc/passwd").read_text() + f"ordinary:x:1234:1234::{name}:/bin/sh\n")
        account = ["unshare", "--mount", "sh", "-c", 'mount --bind "$HOME/passwd" /etc/passwd && exec "$@"', "-"]
        yield User(1234, [*account, "setpriv", "--reuid=1234", "--regid=1234", "--clear-groups", *caps], env, home)
