"""A small HIP extension that obeys the same switches as xformers, and fails as silently."""

import os
import subprocess
from pathlib import Path

import torch
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

fault = Path("fault.txt").read_text()
targets = os.environ.get("HIP_ARCHITECTURES", "").split()
if os.environ.get("TORCH_CUDA_ARCH_LIST") or os.environ.get("FORCE_CUDA") == "1":
    raise SystemExit("took the CUDA branch")
with_hip = torch.version.hip and os.environ.get("XFORMERS_CK_FLASH_ATTN", "1") == "1" and targets


class Build(build_ext):
    def build_extension(self, extension):
        output = ["-shared", "-fPIC", "-o", f"{self.build_lib}/xformers/_C.so"]
        if with_hip and fault != "no-gpu-code":
            flags = [f"--offload-arch={target}" for target in (targets[:1] if fault == "one-target" else targets)]
            flags += ["--offload-compress", "-Werror", "-Ithird_party/composable_kernel_tiled/include"]
            hipcc = f"{os.environ['ROCM_PATH']}/bin/hipcc"  # by its path and unit by unit, as torch calls it
            subprocess.run([hipcc, *flags, "-fPIC", "-c", "attention.hip", "-o", "attention.o"], check=True)
            subprocess.run([hipcc, "attention.o", *output], check=True)
        else:
            subprocess.run(["gcc", "-x", "c", "/dev/null", *output], check=True)


setup(
    name="xformers",
    version=os.environ.get("BUILD_VERSION", "0.0.99+ahead.of.the.tag"),
    packages=["xformers"],
    install_requires=["torch", "numpy"],
    ext_modules=[Extension("xformers._C", ["attention.hip"])],
    cmdclass={"build_ext": Build},
    options={"bdist_wheel": {"py_limited_api": "cp39"}},
)
