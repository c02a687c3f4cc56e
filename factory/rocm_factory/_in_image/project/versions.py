"""How a project that takes its version from git gets one in a build."""

# The image has no git history. These tell the plugins that would read a version from it which one to take.
VERSION_VARIABLES = (
    "PBR_VERSION",
    "PDM_BUILD_SCM_VERSION",
    "POETRY_DYNAMIC_VERSIONING_BYPASS",
    "SETUPTOOLS_SCM_PRETEND_VERSION",
    "UV_DYNAMIC_VERSIONING_BYPASS",
)
