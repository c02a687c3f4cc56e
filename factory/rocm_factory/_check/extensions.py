"""Adds to a request what the row's extensions need at run time, since pip installs all of that together."""

from dataclasses import replace
from functools import cached_property
from pathlib import Path

from packaging.requirements import Requirement

from rocm_factory._addresses import remove_credentials_and_query
from rocm_factory._catalog.model import Catalog
from rocm_factory._errors import FactoryError
from rocm_factory._lock.demands import DemandReader, keep_wanted
from rocm_factory._lock.web import Web
from rocm_factory._plan.model import Resolved
from rocm_factory._resolve.model import Line, Request, Skipped
from rocm_factory._resolve.request import LocatePackage
from rocm_factory._resolve.resolver import Resolver


class ExtensionAdder:
    """It downloads each source once, however many rows it is asked about."""

    def __init__(self, catalog: Catalog, resolver: Resolver, project_folder: Path) -> None:
        self._catalog = catalog
        self._resolver = resolver
        self._project_folder = project_folder

    @cached_property
    def _reader(self) -> DemandReader:
        """Most rows have no extension, and so need none."""
        network = self._resolver.network
        web = Web(self._resolver.folder, network.mirrors, network.secrets, network.proxies)
        return DemandReader(web, self._catalog, self._project_folder, self._resolver.find_pypi())

    def add(self, request: Request, resolved: Resolved, locate: LocatePackage) -> Request:
        for extension in resolved.builds:
            name = str(extension.facts.distribution)
            try:
                demands = self._reader.read(extension, request.python)
            except FactoryError as error:
                why = remove_credentials_and_query(error.problem).rstrip(".")
                request = _skip(request, Skipped(name, locate(name), extension.title, why))
                continue
            if not demands.is_whole:
                why = "only its build script knows them all"
                request = _skip(request, Skipped(name, locate(name), extension.title, why))
            requirements = keep_wanted(demands.run_time, request.python, extension.list_unwanted(self._catalog))
            if requirements:
                request = _add_extension(request, Line(Requirement(name), locate(name)), requirements)
        return request


def _skip(request: Request, skipped: Skipped) -> Request:
    return replace(request, skipped=(*request.skipped, skipped))


def _add_extension(request: Request, line: Line, requirements: list[str]) -> Request:
    """uv gets it as a package with these requirements, so that a finding's chain leads through its name."""
    readable = []
    for text in requirements:
        requirement = Requirement(text)
        if requirement.url:
            request = _skip(request, Skipped(requirement.name, line.place, requirement.name, "no index serves it"))
        else:
            readable.append(text)
    lines = request.lines
    if not request.find_line(line.name):
        lines += (line,)
    if line.name not in request.supplied:
        supplied = {**request.supplied, line.name: "0"}
        request = replace(request, supplied=supplied, unversioned=request.unversioned | {line.name})
    extensions = {**request.extensions, line.name: tuple(readable)}
    return replace(request, lines=lines, extensions=extensions, ignored=request.ignored - {line.name})
