"""A stand-in for the SDK's `rocm`, which works out its requirements only when it is built."""

import json
from pathlib import Path

from setuptools import setup

facts = json.loads(Path("facts.json").read_text())
setup(
    name="rocm",
    version=facts["version"],
    py_modules=["rocm_sdk"],
    install_requires=[f"rocm-sdk-core=={facts['version']}"],
    extras_require={part: [f"rocm-sdk-{part}=={facts['version']}"] for part in facts["parts"]},
    entry_points={"console_scripts": ["rocm-sdk = rocm_sdk:main"]},
)
