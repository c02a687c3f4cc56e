"""A stand-in for `rocm-sdk`: `init` lays out a tree whose hipcc is the base's, and which marks what it compiles."""

import sys
from pathlib import Path

SITE = Path(__file__).parent
ROOT = SITE / "_rocm_sdk_devel"
HIPCC = '#!/bin/sh\nexec env -u ROCM_PATH -u HIP_DEVICE_LIB_PATH /usr/bin/hipcc -Wl,--build-id=0x5d5d5d5d -Wno-unused-command-line-argument "$@"\n'


def main():
    if not (SITE / "rocm_sdk_devel").exists():
        sys.exit("rocm[devel] is not installed")
    if sys.argv[1] == "init":
        (ROOT / "bin").mkdir(parents=True, exist_ok=True)
        (ROOT / "bin/hipcc").write_text(HIPCC)
        (ROOT / "bin/hipcc").chmod(0o755)
    print(ROOT)
