"""Made-up libraries in the real formats."""

import struct
import zlib

import zstandard

CODE_OBJECT = b"\x7fELF" + bytes(14) + struct.pack("<H", 224) + bytes(range(256)) * 2000
FORMATS = ["plain", "1 zlib", "1 zstd", "2 zlib", "2 zstd", "3 zstd"]


def bundle(targets, form="plain", code=CODE_OBJECT):
    entries = [(b"host-x86_64-unknown-linux--", b"")]
    entries += [(f"hipv4-amdgcn-amd-amdhsa--{target}".encode(), code) for target in targets]
    data, offset = b"__CLANG_OFFLOAD_BUNDLE__" + struct.pack("<Q", len(entries)), 4096
    for name, content in entries:
        data += struct.pack("<QQQ", offset, len(content), len(name)) + name
        offset += len(content)
    data = data.ljust(4096, b"\0") + b"".join(content for _, content in entries)
    if form == "plain":
        return data
    version, method = int(form[0]), int(form.endswith("zstd"))
    packed = zstandard.compress(data) if method else zlib.compress(data)
    sizes = {
        1: struct.pack("<I", len(data)),
        2: struct.pack("<II", 24 + len(packed), len(data)),
        3: struct.pack("<QQ", 32 + len(packed), len(data)),
    }
    return b"CCOB" + struct.pack("<HH", version, method) + sizes[version] + bytes(8) + packed


def elf(*bundles):
    fatbin = b"".join(each + bytes(-len(each) % 4096) for each in bundles)
    names = b"\0.hip_fatbin\0"
    sections = [(0, 0, 0), (0, 256, len(names)), (1, 256 + len(names), len(fatbin))]
    header = b"\x7fELF\x02\x01".ljust(0x28, b"\0") + struct.pack("<Q10xHHH", 64, 64, 3, 1)
    return header + b"".join(struct.pack("<I20xQQ24x", *each) for each in sections) + names + fatbin


def archive(*members):
    return b"!<arch>\n" + b"".join(b"%-48s%-10d`\n" % (b"x.o/", len(m)) + m + b"\n" * (len(m) % 2) for m in members)
