"""A stand-in for xformers. Like the real one, it imports even when its library does not load."""

from pathlib import Path

import torch

try:
    torch.ops.load_library(str(Path(__file__).with_name("_C.so")))
    _has_cpp_library = True
except (OSError, AttributeError):
    _has_cpp_library = False
