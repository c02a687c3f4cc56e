"""The names that a setup.py imports from a ROCm torch. It can compile nothing."""

from setuptools import Extension
from setuptools.command.build_ext import build_ext

BuildExtension = build_ext
CppExtension = CUDAExtension = Extension
CUDA_HOME, ROCM_HOME, IS_HIP_EXTENSION = None, "/opt/rocm", True
