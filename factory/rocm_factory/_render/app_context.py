"""What the template of the app's image can ask about the project."""

from rocm_factory._matrix.model import APP_FOLDER, APP_UID, App, Matrix
from rocm_factory._plan.model import Row
from rocm_factory._render import pip_steps
from rocm_factory._render.paths import list_generated_patterns, locate_ignore_file
from rocm_factory._render.pip_steps import PipStep


class AppContext:
    """The value of `row.app`."""

    folder = APP_FOLDER
    owner = f"{APP_UID}:{APP_UID}"
    tools = "/app-tools"
    handover = "/installed"

    def __init__(self, matrix: Matrix, row: Row, app: App) -> None:
        self._row = row
        self._app = app
        self.command = app.command
        self.copy_options = [f"--rules={locate_ignore_file(matrix, row)}"]
        self.copy_options += [f"--without={pattern}" for pattern in list_generated_patterns(matrix)]
        self.extension = None
        """The name of the extension that is this very project, which is then installed already."""
        for extension in row.builds:
            if extension.path == ".":
                self.extension = extension.facts.name

    @property
    def install_tools(self) -> PipStep | None:
        """Puts the project's build system in a folder of its own. A build script gets the image's own torch."""
        if self._app.build_requirements is None or self.extension:
            return None
        supplied = {*self._row.resolved.wheels.versions, "triton", *self._row.additions.omit}
        wanted = [str(requirement) for requirement in self._app.build_requirements if requirement.name not in supplied]
        return pip_steps.install_to_folder(self.tools, wanted or ["wheel"])
