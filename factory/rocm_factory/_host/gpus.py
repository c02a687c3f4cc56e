"""The host's AMD GPUs, from the kernel's KFD topology. No ROCm is needed on the host."""

import re
from dataclasses import dataclass
from pathlib import Path

_NODES = "sys/class/kfd/kfd/topology/nodes"


@dataclass(frozen=True)
class HostGpu:
    gfx: str
    render_node: str


def host_gpus(sysroot: Path = Path("/")) -> list[HostGpu]:
    gpus = []
    for file in sorted((sysroot / _NODES).glob("[0-9]*/properties"), key=lambda file: int(file.parent.name)):
        try:
            facts = {name: int(value) for name, value in re.findall(r"^(\w+) (\d+)$", file.read_text(), re.MULTILINE)}
        except OSError:  # a GPU that this container may not use
            continue
        if version := facts.get("gfx_target_version"):
            gfx = f"gfx{version // 10000}{version // 100 % 100:x}{version % 100:x}"
            gpus.append(HostGpu(gfx, f"/dev/dri/renderD{facts.get('drm_render_minor')}"))
    return gpus
