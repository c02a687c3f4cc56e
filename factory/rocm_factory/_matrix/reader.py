"""Reads matrix.yaml: the top level, the blocks and the exclusions."""

from functools import cache, partial
from math import prod
from typing import NamedTuple

from packaging.requirements import Requirement

from rocm_factory._catalog.model import Catalog
from rocm_factory._errors import quote_value
from rocm_factory._matrix import keys, package_values, values
from rocm_factory._matrix.app import read_app
from rocm_factory._matrix.devcontainer import read_devcontainer
from rocm_factory._matrix.extensions import ExtensionReader, write_package_requirement
from rocm_factory._matrix.model import (
    DEFAULT_IMAGE,
    Additions,
    Block,
    Exclusion,
    ExtensionRequest,
    Matrix,
    Needs,
    Problem,
    has_registry,
)
from rocm_factory._matrix.run_reader import read_run, read_tasks
from rocm_factory._matrix.settings import read_ci, read_env, read_mirrors, read_outputs
from rocm_factory._matrix.steps import load_steps, read_last_steps
from rocm_factory._matrix.walker import Fields, Walker, list_items
from rocm_factory._requirements.model import Declared, ReadFile
from rocm_factory._requirements.reading import read_declared
from rocm_factory._yaml_tree import Empty, Node, Pairs, UnreadableError, parse_yaml

MAX_COMBINATIONS = 10_000
MAX_EXCLUSIONS = 500

_EXAMPLE_VERSIONS = {"rocm": "7.2", "python": "3.12", "torch": "2.9.1"}


class Reading(NamedTuple):
    matrix: Matrix
    """Without the blocks that have problems."""
    problems: list[Problem]


class _BlockNode(NamedTuple):
    node: Node
    fields: Fields


def read_matrix(data: bytes, catalog: Catalog, read_file: ReadFile) -> Reading:
    """`read_file` reads the files that the matrix names."""
    walker = Walker()
    try:
        matrix = _Reader(walker, catalog, read_file).read_top_level(parse_yaml(data))
    except UnreadableError as error:
        return Reading(Matrix(), [*walker.problems, Problem(error.line, str(error))])
    return Reading(matrix, walker.problems)


class _Reader:
    def __init__(self, walker: Walker, catalog: Catalog, read_file: ReadFile) -> None:
        self.walker = walker
        self.catalog = catalog
        self.read_file = read_file
        self.flavors: tuple[str, ...] = ()
        self.block_keys = keys.make_block_keys(catalog)
        self.parse_source = partial(values.parse_source, catalog)
        self.extension_reader = ExtensionReader(walker, catalog, read_file)
        # These are cached because an alias can repeat one value in thousands of blocks.
        self.parse_gpu = cache(partial(values.parse_gpu, catalog))
        self.parse_requirement = cache(partial(package_values.parse_requirement, catalog))
        self.load_steps = cache(partial(load_steps, read_file))
        self.load_requirements = cache(partial(_load_requirements, read_file))

    def read_top_level(self, root: Node) -> Matrix:
        walker = self.walker
        misplaced = dict.fromkeys(self.block_keys, "Move it into a block under `matrix`, beside `rocm` and `torch`.")
        top = walker.read_fields(root, "the file", keys.TOP, keys.USER_KEY_PREFIX, misplaced)
        _require_known_format(top)
        block_nodes = self._list_blocks(root, top)
        _limit_combinations(block_nodes)
        _limit_exclusions(top)

        app = read_app(walker, top.get("app"), self.read_file)
        self.flavors = self.catalog.flavors.list_offered(has_app=app is not None)
        outputs = read_outputs(walker, top.get("outputs"))
        blocks = [self._read_block(node, fields) for node, fields in block_nodes]
        exclusions = [self._read_exclusion(node) for node in list_items(top.get("exclude"))]
        matrix = Matrix(
            blocks=tuple(block for block in blocks if block),
            exclude=tuple(exclusion for exclusion in exclusions if exclusion),
            image=top.read_value("image", values.parse_repository) or DEFAULT_IMAGE,
            mirrors=read_mirrors(walker, top.get("mirrors")),
            prebuilt=top.read_flag("prebuilt", default=False),
            devcontainer=read_devcontainer(walker, top.get("devcontainer")),
            run=read_run(walker, top.get("run")),
            tasks=read_tasks(walker, top.get("tasks")),
            outputs=outputs,
            ci=read_ci(walker, top, outputs, self.flavors),
            app=app,
        )
        if matrix.prebuilt and not has_registry(matrix.image):
            fix = "Set `image`, like ghcr.io/acme/rocm-torch."
            walker.report(top.nodes["prebuilt"], "prebuilt images need a registry.", fix)
        return matrix

    def _list_blocks(self, root: Node, top: Fields) -> list[_BlockNode]:
        nodes = list_items(top.get("matrix"))
        if not nodes:
            fix = "Start with `matrix: [{rocm: 7.2, python: 3.12, torch: 2.9.1}]`."
            self.walker.report(top.get("matrix") or root, "there is no block under `matrix`.", fix)
        blocks = []
        for node in nodes:
            misplaced = dict.fromkeys(keys.TOP, "Move it to the top level of the file, with no indent.")
            fields = self.walker.read_fields(node, "a matrix block", self.block_keys, misplaced=misplaced)
            blocks.append(_BlockNode(node, fields))
        return blocks

    def _read_block(self, node: Node, fields: Fields) -> Block | None:
        if not isinstance(node, Pairs | Empty):
            return None  # _list_blocks has reported it
        earlier_problems = len(self.walker.problems)
        for axis in keys.AXES:
            if not list_items(fields.get(axis)):
                fix = f"Add one, like `{axis}: {_EXAMPLE_VERSIONS[axis]}`."
                self.walker.report(fields.get(axis) or node, f"the block has no {axis} version.", fix)

        pythons = fields.read_list("python", values.parse_python)
        requests = self.extension_reader.read_all(fields.get("extensions"))
        package_recipes = tuple(request for request in requests if request.name in self.catalog.packages)
        additions = self._read_additions(fields, pythons)
        block = Block(
            line=node.line,
            rocm=fields.read_list("rocm", values.parse_rocm),
            python=pythons,
            torch=fields.read_list("torch", values.parse_torch),
            name=fields.read_value("name", values.parse_row_name),
            needs=Needs(
                gpus=fields.read_distinct("gpus", self.parse_gpu),
                extensions=tuple(request for request in requests if request not in package_recipes),
                source=fields.read_value("source", self.parse_source),
                package_recipes=package_recipes,
            ),
            additions=self._add_package_recipes(additions, package_recipes, fields),
        )
        self._report_omitted_but_wanted(block, fields)
        self._report_what_thinning_lacks(block, fields)
        if len(self.walker.problems) > earlier_problems:
            return None
        return block

    def _read_additions(self, fields: Fields, pythons: tuple[str, ...]) -> Additions:
        requirements = {}
        for python in pythons:
            requirements[python] = fields.read_list("requirements", partial(self.load_requirements, python))
        steps = self.walker.read_fields(fields.get("steps"), "`steps`", keys.STEPS)
        return Additions(
            packages=fields.read_distinct("packages", self.parse_requirement),
            requirements=requirements,
            requirement_files=fields.read_list("requirements", str),
            allow=fields.read_distinct("allow", package_values.parse_package_name),
            omit=fields.read_distinct("omit", partial(package_values.parse_omitted_package, self.catalog)),
            apt=fields.read_distinct("apt", values.parse_apt_package),
            env=read_env(self.walker, fields.get("env")),
            base=fields.read_value("base", values.parse_image),
            runtime_base=fields.read_value("runtime_base", values.parse_image),
            before=self.walker.read_value(steps.get("before"), "steps", self.load_steps),
            after=read_last_steps(self.walker, steps.get("after"), self.flavors, self.load_steps),
            runner=fields.read_distinct("runner", values.parse_runner),
            prune=fields.read_flag("prune", default=True),
            thin=fields.read_flag("thin", default=False),
        )

    def _add_package_recipes(
        self, additions: Additions, requests: tuple[ExtensionRequest, ...], fields: Fields
    ) -> Additions:
        """A preset that is one of the catalog's packages counts as if it were listed under `packages`."""
        packages = list(additions.packages)
        listed = [self.catalog.package_named(Requirement(text).name) for text in packages]
        for request in requests:
            if self.catalog.packages[request.name] not in listed:
                packages.append(write_package_requirement(self.catalog.presets[request.name], request))
            elif request != ExtensionRequest(request.name):  # its name alone may have come from a `needs`
                problem = f"{request.name} is under both `packages` and `extensions`."
                self.walker.report(fields.nodes["packages"], problem, "Keep it under `extensions` only.")
        return additions._replace(packages=tuple(packages))

    def _report_omitted_but_wanted(self, block: Block, fields: Fields) -> None:
        if not block.additions.omit:
            return
        wanted_by_key = {
            "packages": [Requirement(text).name for text in block.additions.packages],
            "allow": list(block.additions.allow),
            "extensions": [],
        }
        for request in block.needs.extensions:
            wanted_by_key["extensions"].append(request.name)
            preset = self.catalog.extensions.get(request.name)
            if preset and preset.distribution:
                wanted_by_key["extensions"].append(preset.distribution)
        for key, wanted in wanted_by_key.items():
            for name in block.additions.omit:
                if name in wanted:
                    problem = f"{name} is under both `omit` and `{key}`."
                    self.walker.report(fields.nodes["omit"], problem, "Remove one of them.")

    def _report_what_thinning_lacks(self, block: Block, fields: Fields) -> None:
        if not block.additions.thin:
            return
        node = fields.nodes["thin"]
        if not list_items(fields.get("gpus")):
            problem = "`thin` keeps only the code of the block's `gpus`, and it lists none."
            self.walker.report(node, problem, "Add those that the image is for, like `gpus: [MI300X]`.")
        if not block.additions.prune:
            problem = "`thin` makes the other GPUs unusable, but `prune: false` keeps their kernel files."
            self.walker.report(node, problem, "Remove one of them.")

    def _read_exclusion(self, node: Node) -> Exclusion | None:
        earlier_problems = len(self.walker.problems)
        fields = self.walker.read_fields(node, "an `exclude` entry", keys.EXCLUSION)
        exclusion = Exclusion(
            rocm=frozenset(fields.read_list("rocm", values.parse_rocm)),
            python=frozenset(fields.read_list("python", values.parse_python)),
            torch=frozenset(str(version) for version in fields.read_list("torch", values.parse_torch)),
            name=frozenset(fields.read_list("name", values.parse_row_name)),
            source=frozenset(fields.read_list("source", self.parse_source)),
        )
        if len(self.walker.problems) > earlier_problems:
            return None
        if not fields.nodes or not all(list_items(value) for value in fields.nodes.values()):
            problem = "an `exclude` entry has an empty part, which would match every combination."
            self.walker.report(node, problem, "Fill it or remove it.")
            return None
        return exclusion


def _require_known_format(top: Fields) -> None:
    version = top.read_value("version", str)
    if version is None or version in (f"{keys.FORMAT_VERSION}", f"{keys.FORMAT_VERSION}.0"):
        return
    raise UnreadableError(
        top.nodes["version"].line,
        f"format version {quote_value(version)} is not known to this rocm-factory.",
        f"Write `version: {keys.FORMAT_VERSION}`, or upgrade rocm-factory.",
    )


def _limit_combinations(blocks: list[_BlockNode]) -> None:
    count = 0
    for node, fields in blocks:
        count += prod(len(list_items(fields.get(axis))) for axis in keys.AXES)
        if count > MAX_COMBINATIONS:
            problem = f"the matrix has over {MAX_COMBINATIONS:,} combinations."
            raise UnreadableError(node.line, problem, "List fewer versions, or split it.")


def _limit_exclusions(top: Fields) -> None:
    if len(list_items(top.get("exclude"))) > MAX_EXCLUSIONS:
        problem = f"`exclude` has over {MAX_EXCLUSIONS} entries."
        raise UnreadableError(top.nodes["exclude"].line, problem, "Merge them: one entry can list several versions.")


def _load_requirements(read_file: ReadFile, python: str, path_text: str) -> Declared:
    return read_declared(values.parse_dependency_file(path_text), read_file, python)
