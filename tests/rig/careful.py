"""What the packages that need care download from AMD and GitHub."""

import io
import json
import tarfile
import zipfile

from . import repositories
from .downloads import BITSANDBYTES, LIGER_SDIST, pypi_file
from .wheels import STANDINS, write_wheel

FLASH_ATTENTION = "flash_attn-2.8.3.tar.gz"


def real_rocm_library():
    with zipfile.ZipFile(pypi_file(*BITSANDBYTES)) as wheel:
        return wheel.read("bitsandbytes/libbitsandbytes_rocm72.so")


def _source_archive(path, variable, library, modules=()):
    stem = path.name.removesuffix(".tar.gz")
    name, version = stem.split("-")
    packages = sorted({module.partition("/")[0] for module in modules})
    facts = {"name": name, "version": version, "variable": variable, "library": library, "packages": packages}
    members = {"setup.py": (STANDINS / "careful/setup.py").read_text(), "facts.json": json.dumps(facts)}
    with tarfile.open(path, "w:gz") as archive:
        for member, text in (members | dict.fromkeys(modules, "")).items():
            entry = tarfile.TarInfo(f"{stem}/{member}")
            entry.size, entry.mtime = len(text.encode()), 1_700_000_000
            archive.addfile(entry, io.BytesIO(text.encode()))


def write_all(root):
    """TransformerEngine has its old names in one directory and its new ones in another. PyPI has 2.4.0 too."""
    core = {
        "transformer_engine/__init__.py": "AMD = True",
        "transformer_engine/pytorch.py": "",
        "transformer_engine/wheel_lib/libtransformer_engine.so": real_rocm_library(),
    }
    old, new = root / "radeon/rocm/manylinux/rocm-rel-7.2", root / "radeon/rocm/manylinux/rocm-rel-7.2.4"
    write_wheel(old / "transformer_engine-2.4.0-py3-none-any.whl", {}, ["transformer_engine_rocm==2.4.0"])
    write_wheel(old / "transformer_engine_rocm-2.4.0-py3-none-manylinux_2_28_x86_64.whl", core, ["six"])
    write_wheel(new / "transformer_engine_rocm7-2.10.0-py3-none-manylinux_2_28_x86_64.whl", core, ["six"])
    for path in (old / "transformer_engine_torch-2.4.0.tar.gz", new / "transformer_engine_rocm_torch-2.10.0.tar.gz"):
        _source_archive(path, "NVTE_ROCM_ARCH", "transformer_engine.wheel_lib.transformer_engine_torch")

    modules = ["flash_attn/__init__.py", "flash_attn/flash_attn_interface.py"]
    _source_archive(root / "radeon" / FLASH_ATTENTION, "GPU_ARCHS", "flash_attn_2_cuda", modules)
    flashinfer = root / "amd/simple/amd-flashinfer/amd_flashinfer-0.5.3+amd.1-py3-none-any.whl"
    write_wheel(flashinfer, {"flashinfer/__init__.py": "raise RuntimeError('no GPU')"}, ["iniparse"])

    # Liger's real source, from the time when its ROCm branch asked for a nightly torch.
    with tarfile.open(pypi_file(*LIGER_SDIST)) as archive:
        archive.extractall(root / "git/linkedin", filter="data")
    liger = (root / "git/linkedin/liger_kernel-0.6.2").rename(root / "git/linkedin/Liger-Kernel.git")
    repositories.git(repositories.new_repository(liger), "add", ".")
    repositories.commit(liger, "v0.6.2")
