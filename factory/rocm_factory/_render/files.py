"""Every generated file, as path -> text."""

import json
import posixpath
from pathlib import PurePosixPath
from typing import Any

from .._catalog.model import Catalog
from .._errors import InputError
from .._matrix.model import FLAVORS, Matrix, Outputs
from .._matrix.settings import WORKFLOWS
from .._plan.model import Plan, Row
from .._shipped import PACKAGE, shipped
from .devcontainer import devcontainers
from .dockerfile import dockerfile, image_plan
from .ownership import mark, with_comment
from .places import row_folder, support_folder
from .schema import matrix_schema
from .stacks import requirement_files
from .workflows import workflows


def bake_file(plan: Plan) -> str:
    return f"{plan.matrix.outputs.images}/docker-bake.json"


def generate(catalog: Catalog, plan: Plan, filename: str | None) -> dict[str, str]:
    files = support_files(catalog, plan.matrix) | {bake_file(plan): _marked_json(bake_file(plan), _bake(plan))}
    schema = f"{plan.matrix.outputs.images}/matrix.schema.json"
    files[schema] = _marked_json(schema, matrix_schema(catalog))
    for row in plan.rows:
        files |= row_files(catalog, plan.matrix, row)
    clashes: set[str] = set()
    for more in (devcontainers(catalog, plan), workflows(catalog, plan, filename or "matrix.yaml")):
        clashes |= more.keys() & files.keys()
        files |= more
    folders = {str(parent) for path in files for parent in PurePosixPath(path).parents}
    clashes |= folders & files.keys()
    if clashes:
        raise InputError(f"two outputs both need {min(clashes)}. Give one of them another place under `outputs`.")
    return files


def output_folders(matrix: Matrix) -> list[str]:
    """Where generated files may be left over: the usual places too, in case an output was turned off or moved."""
    chosen, usual = matrix.outputs, Outputs()
    workflow_folders = [posixpath.dirname(path) for path in (chosen.github, chosen.gitlab, *WORKFLOWS.values()) if path]
    folders = [chosen.images, usual.images, chosen.devcontainer, usual.devcontainer, *workflow_folders]
    return list(dict.fromkeys(filter(None, folders)))


def support_files(catalog: Catalog, matrix: Matrix) -> dict[str, str]:
    """What the Dockerfiles copy in."""
    support = support_folder(matrix)
    texts = {f"{support}/.gitattributes": "# The scripts break with Windows line ends.\n* text eol=lf\n"}
    for script in sorted(shipped("templates/bin").iterdir()):
        if script.is_file():
            texts[f"{support}/bin/{script.name}"] = script.read_text(encoding="utf-8")
    for module in sorted((PACKAGE / "_verify").glob("*.py")):
        texts[f"{support}/verify/{module.name}"] = module.read_text(encoding="utf-8")
    rules = f"{support}/rules.json"
    return {path: with_comment(path, text) for path, text in texts.items()} | {
        rules: _marked_json(rules, dict(catalog.rules.facts))
    }


def row_files(catalog: Catalog, matrix: Matrix, row: Row) -> dict[str, str]:
    folder = row_folder(matrix, row)
    texts = {"Dockerfile": dockerfile(catalog, matrix, row)} | requirement_files(catalog, row)
    files = {f"{folder}/{name}": with_comment(f"{folder}/{name}", text) for name, text in texts.items()}
    return files | {f"{folder}/plan.json": _marked_json(f"{folder}/plan.json", image_plan(catalog, row))}


def _marked_json(path: str, document: dict[str, Any]) -> str:
    return json.dumps({"//": mark(path)} | document, indent=2) + "\n"


def _bake(plan: Plan) -> dict[str, Any]:
    groups = {"default": [plan.rows[0].bake_target("dev")]}
    groups |= {flavor: [row.bake_target(flavor) for row in plan.rows] for flavor in FLAVORS}
    return {
        "group": {name: {"targets": targets} for name, targets in groups.items()},
        "target": {
            row.bake_target(flavor): {
                "context": ".",
                "dockerfile": f"{row_folder(plan.matrix, row)}/Dockerfile",
                "target": flavor,
                "platforms": ["linux/amd64"],
                "tags": [plan.tag(row, flavor)],
            }
            for row in plan.rows
            for flavor in FLAVORS
        },
    }
