"""Finds the images that the tool has built or pulled.

Labels alone do not tell, because an image that the user builds FROM one of them inherits its labels.
"""

import json
import re
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from rocm_factory._catalog.flavors import load_flavors
from rocm_factory._clean.containers import Container, find_image_holder
from rocm_factory._clean.model import Kind, Leftover
from rocm_factory._engine.engine import Engine
from rocm_factory._errors import MachineError
from rocm_factory._matrix.model import APP_FOLDER, APP_UID, DEFAULT_IMAGE
from rocm_factory._plan.artifacts import list_artifacts
from rocm_factory._project import Project
from rocm_factory._render.inputs import INPUTS_LABEL, make_artifact_tag

_FINAL_CHECK = re.compile(r"/rocm-verify\W+image\W+\w+\W+--write-manifest")
_APPS_COMMAND_CHECK = re.compile(r"\brocm-project\W+check\b")
_APPS_SOURCE = re.compile(rf"\bCOPY .* {APP_FOLDER}\b")
_USER_STEP = re.compile(r"(/bin/sh -c #\(nop\) +)?USER (?P<user>\S+)")
_PODMANS_LABEL_STEP = re.compile(rf'/bin/sh -c #\(nop\) +LABEL "?{INPUTS_LABEL}"?=\S+')
_ARTIFACT_TAG = re.compile(r"[a-z0-9_.-]+-[0-9a-f]{16}(-[0-9a-f]{8,16})*")


class _Image(NamedTuple):
    id: str
    size: int
    names: Sequence[str]
    labels: dict[str, str]
    steps: Sequence[str]
    """What made each layer or setting, the last step first."""

    @property
    def moving_tag(self) -> str:
        return f"{self.labels.get('rocm-factory.row')}-{self.labels.get('rocm-factory.flavor')}"


def find_images(engine: Engine, project: Project | None, containers: Sequence[Container]) -> list[Leftover]:
    """Row images of every project are found, but only this project's artifacts, which have no labels."""
    current_tags = _list_current_tags(project)
    leftovers = []
    for image in _list_candidates(engine, project):
        if not _is_row_image(image) and not _is_artifact(image, project):
            continue
        kind, note = _judge_age(image, project, current_tags)
        name = image.id.removeprefix("sha256:")[:12]
        if image.names:
            name = min(image.names, key=len)
        remove = partial(_remove_image, engine, image)
        leftovers.append(Leftover(kind, name, image.size, remove, note, find_image_holder(containers, image.id)))
    return sorted(leftovers, key=lambda leftover: (leftover.kind is Kind.IMAGE, leftover.name))


def _list_candidates(engine: Engine, project: Project | None) -> list[_Image]:
    listing = ["images", "--quiet", "--no-trunc"]
    ids = engine.ask(*listing, f"--filter=label={INPUTS_LABEL}").split()
    ids += engine.ask(*listing, f"--filter=label={INPUTS_LABEL}", "--filter=dangling=true").split()
    if project:
        ids += engine.ask(*listing, project.image).split()
    images = []
    for image_id in dict.fromkeys(ids):
        info = engine.inspect_image(image_id)
        if info:
            history = engine.ask("history", "--no-trunc", "--format={{json .CreatedBy}}", image_id)
            steps = [json.loads(line).strip() for line in history.splitlines()]
            images.append(_Image(info.id, info.size, info.names, info.labels, steps))
    return images


def _is_row_image(image: _Image) -> bool:
    """It ends as our Dockerfiles do, and has no name that the user has given it."""
    if INPUTS_LABEL not in image.labels:
        return False
    our_name = re.compile(rf".+:{re.escape(image.moving_tag)}(-[0-9a-f]{{16}})?")
    if not all(our_name.fullmatch(name) for name in image.names):
        return False

    steps = list(image.steps)
    if steps and _PODMANS_LABEL_STEP.fullmatch(steps[0]):
        steps.pop(0)
    if steps and _is_our_user_step(image, steps[0]):
        steps.pop(0)
    if steps and _APPS_COMMAND_CHECK.search(steps[0]):
        steps.pop(0)
        if steps and _APPS_SOURCE.search(steps[0]):
            steps.pop(0)
    if len(steps) < 2:
        return False
    last_step, step_before = steps[:2]
    return bool(_FINAL_CHECK.search(last_step)) and "COPY " in step_before and "/opt/rocm-factory/" in step_before


def _is_our_user_step(image: _Image, step: str) -> bool:
    """The matrix's own steps may choose any user. But with no tag to go by, that cannot be told from a later USER."""
    match = _USER_STEP.fullmatch(step)
    if not match:
        return False
    if image.names:
        return True
    flavor = load_flavors().by_name.get(image.labels.get("rocm-factory.flavor", ""))
    if flavor and flavor.holds_app:
        return match["user"] == str(APP_UID)
    return flavor is not None and match["user"] == flavor.user


def _is_artifact(image: _Image, project: Project | None) -> bool:
    """An artifact holds nothing but copied files."""
    if not image.names or not image.steps or not all(step.startswith("COPY ") for step in image.steps):
        return False
    return all(_ARTIFACT_TAG.fullmatch(_find_projects_tag(name, project)) for name in image.names)


def _find_projects_tag(name: str, project: Project | None) -> str:
    """Return the tag in an image's name, or an empty string if the name is not this project's."""
    repository, _, tag = name.rpartition(":")
    if project and repository in (project.image, f"localhost/{project.image}"):  # Podman adds localhost/
        return tag
    return ""


def _list_current_tags(project: Project | None) -> set[str]:
    tags: set[str] = set()
    if not project:
        return tags
    for row in project.plan.rows:
        tags.update(f"{row.id}-{flavor}" for flavor in project.plan.matrix.flavors)
        for artifact in list_artifacts(project.catalog, row):
            tags.add(make_artifact_tag(project.catalog, row, artifact, project.folder))
    return tags


def _judge_age(image: _Image, project: Project | None, current_tags: set[str]) -> tuple[Kind, str]:
    has_moving_tag = any(name.endswith(f":{image.moving_tag}") for name in image.names)
    if INPUTS_LABEL in image.labels and not has_moving_tag:
        return Kind.OLD_IMAGE, f"an earlier {image.moving_tag}"
    tags = [_find_projects_tag(name, project) for name in image.names]
    if not current_tags.isdisjoint(tags):
        return Kind.IMAGE, "in the matrix"
    # Every matrix without an `image` has the default name, so such an image may be another project's.
    if project and project.image != DEFAULT_IMAGE and all(tags):
        return Kind.OLD_IMAGE, "no longer in the matrix"
    return Kind.IMAGE, "may be another project's"


def _remove_image(engine: Engine, image: _Image) -> None:
    """Without --force, so that the engine refuses if something has come to use the image meanwhile."""
    for name in image.names:
        now = engine.inspect_image(name)
        if now and now.id != image.id:
            raise MachineError("it has been built again since it was listed.", "Run `rocm-factory clean` again.")
    engine.require("rmi", "--no-prune", *(image.names or [image.id]))
