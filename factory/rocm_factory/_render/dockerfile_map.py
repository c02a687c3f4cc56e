"""Reads the map at the top of a Dockerfile from the text below it, so that the two cannot disagree."""

import re
import tomllib
from dataclasses import dataclass, field
from functools import cache
from typing import NamedTuple

from rocm_factory._shipped import find_shipped

_OWN_STEPS = re.compile(r"\n# From (.+)\n(?s:.*?)\n# End of \1$", re.MULTILINE)
_BANNER = re.compile(r"# =+ (?P<title>.+?) =+")
_FROM = re.compile(r"FROM (?P<parent>\S+) AS (?P<name>\S+)")


class MappedStage(NamedTuple):
    name: str
    parent: str
    """The stage that it starts from, or a word that says that it starts from an image."""
    summary: str


@dataclass
class Section:
    title: str
    stages: list[MappedStage] = field(default_factory=list)


@dataclass(frozen=True)
class DockerfileMap:
    sections: list[Section]
    helpers: dict[str, str]
    """What each helper command that the Dockerfile copies does, by its name."""

    @property
    def name_width(self) -> int:
        """The length of the longest name of a stage or a helper."""
        names = list(self.helpers)
        for section in self.sections:
            names += [stage.name for stage in section.stages]
        return max(map(len, names))

    @property
    def parent_width(self) -> int:
        parents = []
        for section in self.sections:
            parents += [stage.parent for stage in section.stages]
        return max(map(len, parents))


def read_map(stages_text: str, support_folder: str) -> DockerfileMap:
    """A stage's summary is the comment `# <name>: <summary>` above its FROM."""
    our_text = _OWN_STEPS.sub("", stages_text)
    copied = set(re.findall(rf"{re.escape(support_folder)}/helpers/(\S+)", our_text))
    summaries = _load_helper_summaries()
    return DockerfileMap(_read_sections(our_text), {name: summaries.get(name, "") for name in sorted(copied)})


def _read_sections(text: str) -> list[Section]:
    sections = []
    known_parents = {"scratch"}
    # Two blank lines come before each banner and each stage.
    for passage in text.split("\n\n\n"):
        banner = _BANNER.match(passage.lstrip())
        if banner:
            sections.append(Section(banner["title"]))
        for start in _FROM.finditer(passage):
            parent = start["parent"]
            if parent not in known_parents:
                parent = "(an image)"
            sections[-1].stages.append(MappedStage(start["name"], parent, _find_summary(passage, start["name"])))
            known_parents.add(start["name"])
    return sections


def _find_summary(passage: str, stage_name: str) -> str:
    _, _, rest = passage.partition(f"# {stage_name}: ")
    return rest.partition("\n")[0]


@cache
def _load_helper_summaries() -> dict[str, str]:
    return tomllib.loads(find_shipped("templates/helpers.toml").read_text(encoding="utf-8"))
