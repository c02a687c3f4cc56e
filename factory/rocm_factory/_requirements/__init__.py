"""A project's own dependencies: requirements files, pyproject.toml, uv.lock and poetry.lock."""
