"""Upstream facts, read from the files in data/."""

import tomllib
from collections import defaultdict
from functools import cache
from pathlib import Path
from typing import Any

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from .._verify.rules import Rules
from .listing import builds_in
from .model import (
    Catalog,
    Driver,
    Extension,
    ExtensionVersion,
    Gpu,
    KnownTargets,
    NumpyRule,
    Option,
    Package,
    Release,
    Wsl2,
)

_DATA = Path(__file__).parent / "data"


@cache
def load_catalog() -> Catalog:
    rocm, torch, hosts, tools = map(_read, ("releases", "torch", "hosts", "tools"))
    return Catalog(
        releases={release.version: release for release in _releases(rocm)},
        default_sources={name: SpecifierSet(versions) for name, versions in rocm["default_source"].items()},
        gpus={target: Gpu(target, **facts) for target, facts in _read("gpus").items()},
        companions=torch["companions"],
        names=torch["names"],
        numpy=tuple(NumpyRule(**rule) for rule in torch["numpy"]),
        targets=tuple(KnownTargets(**known) for known in torch["targets"]),
        extensions={name: _extension(name, **facts) for name, facts in _read("extensions").items()},
        packages={name: Package(name, **facts) for name, facts in _read("packages").items()},
        rules=Rules(_read("cuda") | {"family": torch["names"]}),
        wsl2=Wsl2(**hosts["wsl2"]),
        drivers=tuple(Driver(**driver) for driver in hosts["drivers"]),
        **tools,
    )


def _read(name: str) -> Any:
    return _with_tuples(tomllib.loads((_DATA / f"{name}.toml").read_text(encoding="utf-8")))


def _with_tuples(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _with_tuples(item) for key, item in value.items()}
    return tuple(map(_with_tuples, value)) if isinstance(value, list) else value


def _releases(rocm: Any) -> list[Release]:
    files = defaultdict(list)
    for line in (_DATA / "radeon-wheels.tsv").read_text(encoding="utf-8").splitlines():
        if not line.startswith("#"):
            directory, filename, _source = line.split("\t")
            files[directory].append(filename)
    releases = []
    for version, facts in rocm["releases"].items():
        directory = facts.pop("directory", None)
        find_links = directory and f"{rocm['radeon']['root']}/{directory}/"
        releases.append(Release(Version(version), find_links=find_links, builds=builds_in(files[directory]), **facts))
    return releases


def _extension(name: str, options: Any, versions: Any, **facts: Any) -> Extension:
    return Extension(
        name,
        options={key: Option(**option) for key, option in options.items()},
        versions=tuple(ExtensionVersion(**entry) for entry in versions),
        **facts,
    )
