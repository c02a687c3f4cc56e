"""The lines with which a command that builds ends."""

import os
from collections.abc import Sequence

from rocm_factory._cli.output import format_count, format_size
from rocm_factory._images.model import BuildResult, format_duration
from rocm_factory._in_image.basics.findings import fold


def summarize_builds(results: Sequence[BuildResult]) -> str:
    lines = [""]
    for result in results:
        duration = format_duration(result.seconds)
        if result.failure:
            lines.append(f"FAILED  {result.row.id}  {duration}")
        else:
            lines.append(f"built   {result.row.id}  {duration}")
        lines.append(fold("\n".join(_list_build_details(result))))
    failed = sum(1 for result in results if result.failure)
    lines.append(f"{format_count(len(results) - failed, 'row')} built, {failed} failed.")
    return "\n".join(lines)


def _list_build_details(result: BuildResult) -> list[str]:
    """Return the images with their sizes, or else what went wrong."""
    if not result.failure:
        return [_describe_image(image, result.sizes.get(image)) for image in result.images]
    details = []
    if result.failure.step:
        details.append(f"step: {result.failure.step}")
    if result.failure.cause:
        details.append(result.failure.cause)
    if result.log:
        details.append(f"log: {os.path.relpath(result.log)}")
    return details


def _describe_image(name: str, size: int | None) -> str:
    if size is None:
        return name
    return f"{name}  {format_size(size)}"
