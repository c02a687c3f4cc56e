"""Every generated file, as path -> text."""

import json
from typing import Any

from .._catalog.model import Catalog
from .._plan.model import FLAVORS, Plan
from .._shipped import PACKAGE, shipped
from .dockerfile import dockerfile, image_plan, row_folder, support_folder
from .ownership import mark, with_comment


def bake_file(plan: Plan) -> str:
    return f"{plan.matrix.images_folder}/docker-bake.json"


def generate(catalog: Catalog, plan: Plan) -> dict[str, str]:
    support = support_folder(plan.matrix)
    texts = {f"{support}/.gitattributes": "# The scripts break with Windows line ends.\n* text eol=lf\n"}
    for script in sorted(shipped("templates/bin").iterdir()):
        if script.is_file():
            texts[f"{support}/bin/{script.name}"] = script.read_text(encoding="utf-8")
    for module in sorted((PACKAGE / "_verify").glob("*.py")):
        texts[f"{support}/verify/{module.name}"] = module.read_text(encoding="utf-8")
    documents = {bake_file(plan): _bake(plan)}
    for row in plan.rows:
        texts[f"{row_folder(plan.matrix, row)}/Dockerfile"] = dockerfile(catalog, plan.matrix, row)
        documents[f"{row_folder(plan.matrix, row)}/plan.json"] = image_plan(row)
    return {path: with_comment(path, text) for path, text in texts.items()} | {
        path: json.dumps({"//": mark(path)} | document, indent=2) + "\n" for path, document in documents.items()
    }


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
