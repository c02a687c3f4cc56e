"""ROCm PyTorch images from one matrix.yaml. The interface is the `rocm-factory` command."""

__all__ = ["__version__"]
__version__ = "0.2.1"
