"""Reads which GPU targets a library holds code for.

HIP keeps device code in the ELF section .hip_fatbin as a run of offload bundles, each plain or compressed.
The formats are described in clang's ClangOffloadBundler documentation.
"""

from __future__ import annotations

import struct
from collections.abc import Callable, Iterator
from pathlib import Path

from .streams import CHUNK, Corrupt, Decompressed, Region

_ELF = b"\x7fELF"
_ARCHIVE = b"!<arch>\n"
_PLAIN = b"__CLANG_OFFLOAD_BUNDLE__"
_COMPRESSED = b"CCOB"
# After the magic, version and method: [total size,] plain size, hash.
_COMPRESSED_HEADERS = {1: "<I8x", 2: "<II8x", 3: "<QQ8x"}
_MACHINE_AMDGPU = struct.pack("<H", 224)
_MAX_ENTRIES = 4096


def gpu_targets(path: Path) -> list[str]:
    """The targets in a shared library, object file or static archive. Raises Corrupt."""
    with path.open("rb") as file:
        whole = Region(file, 0, path.stat().st_size)
        if whole.peek(0, 8) == _ARCHIVE:
            objects = [member for member in _archive_members(whole) if member.peek(0, 4) == _ELF]
        elif whole.peek(0, 4) == _ELF:
            objects = [whole]
        else:
            raise Corrupt("it is neither an ELF file nor an archive")
        return sorted({target for elf in objects for section in _fat_binaries(elf) for target in _targets(section)})


def _archive_members(archive: Region) -> Iterator[Region]:
    offset = len(_ARCHIVE)
    while offset < archive.size:
        size, end = archive.unpack("48x10s2s", offset)
        if end != b"`\n" or not size.strip().isdigit():
            raise Corrupt("an archive member has a broken header")
        yield archive.part(offset + 60, int(size))
        offset += 60 + int(size) + int(size) % 2


def _fat_binaries(elf: Region) -> Iterator[Region]:
    if elf.peek(4, 2) != b"\x02\x01":  # HIP is for 64-bit little-endian hosts only
        return
    table, entry_size, count, names_index = elf.unpack("<Q10xHHH", 0x28)
    if not table:
        return
    if entry_size < 64:
        raise Corrupt("its section table is broken")

    def section(index: int) -> tuple[int, ...]:
        """name, offset, size, link"""
        return elf.unpack("<I20xQQI", table + index * entry_size)

    # Template-heavy objects overflow the 16-bit fields; section 0 then holds the real values.
    count = count or section(0)[2]
    names = elf.part(*section(section(0)[3] if names_index == 0xFFFF else names_index)[1:3])
    for index in range(count):
        name, offset, size, _ = section(index)
        if names.peek(name, 12) == b".hip_fatbin\0":
            yield elf.part(offset, size)


def _targets(section: Region) -> Iterator[str]:
    offset = 0
    while offset < section.size:
        bundle = section.part(offset)
        if bundle.peek(0, 4) == _COMPRESSED:
            targets, size = _compressed_bundle(bundle)
        else:
            targets, size = _plain_bundle(bundle.peek, bundle.size)
        yield from targets
        offset = _after_padding(section, offset + size)


def _after_padding(section: Region, offset: int) -> int:
    while (data := section.peek(offset, CHUNK // 32)) and not data.lstrip(b"\0"):
        offset += len(data)
    return offset + len(data) - len(data.lstrip(b"\0"))


def _compressed_bundle(bundle: Region) -> tuple[list[str], int]:
    version, method = bundle.unpack("<HH", 4)
    if version not in _COMPRESSED_HEADERS:
        raise Corrupt(f"a compressed bundle has unknown format version {version}")
    plain_size = bundle.unpack(_COMPRESSED_HEADERS[version], 8)[-1]
    start = 8 + struct.calcsize(_COMPRESSED_HEADERS[version])
    plain = Decompressed(bundle.part(start), method)
    targets, _ = _plain_bundle(plain.peek, plain_size)
    if plain.finish() != plain_size:
        raise Corrupt("a compressed bundle has the wrong size")
    return targets, start + plain.consumed


def _plain_bundle(peek: Callable[[int, int], bytes], limit: int) -> tuple[list[str], int]:
    """The targets whose entry really is an AMD GPU code object, and the bundle's size."""

    def read(offset: int, size: int) -> bytes:
        if offset + size > limit or len(data := peek(offset, size)) < size:
            raise Corrupt("a bundle is cut short")
        return data

    magic, count = struct.unpack("<24sQ", read(0, 32))
    if magic != _PLAIN or count > _MAX_ENTRIES:
        raise Corrupt(".hip_fatbin holds something that is not an offload bundle")
    position, entries = 32, []
    for _ in range(count):
        offset, size, name_size = struct.unpack("<QQQ", read(position, 24))
        if name_size > 1024 or offset + size > limit:
            raise Corrupt("a bundle's entry points outside it")
        entries.append((offset, size, read(position + 24, name_size).decode("ascii", "replace")))
        position += 24 + name_size
    targets = []
    for offset, size, name in sorted(entries):
        if "-gfx" in name and size >= 20:
            header = read(offset, 20)
            if header[:4] == _ELF and header[18:] == _MACHINE_AMDGPU:
                targets.append(name[name.index("-gfx") + 1 :])
    return targets, max([position, *(offset + size for offset, size, _ in entries)])
