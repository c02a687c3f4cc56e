"""Whether a release and its torch can serve a GPU."""

from packaging.version import Version

from .._catalog.model import Catalog, Gpu
from .model import Refusal, Remarks, impossible


def official_gpus(catalog: Catalog, rocm: Version) -> tuple[str, ...]:
    return tuple(gpu.target for gpu in catalog.gpus.values() if gpu.official and rocm >= Version(gpu.official))


def described(gpu: Gpu) -> str:
    return f"{gpu.target} ({gpu.products[0]})" if gpu.products else gpu.target


def judge_gpu(catalog: Catalog, rocm: Version, torch: str | None, gpu: Gpu) -> Remarks | Refusal:
    known = catalog.known_targets(rocm, torch)
    if known and gpu.target in known:
        return Remarks()
    if gpu.first_usable and rocm < Version(gpu.first_usable):
        return impossible(f"{described(gpu)} needs ROCm {gpu.first_usable} or later.")
    if gpu.sources:
        sources = " or ".join(gpu.sources)
        return impossible(
            f"AMD's radeon wheels have no kernels for {described(gpu)}; torch for it comes from the {sources} source."
            + _workaround(gpu)
        )
    if known:
        return impossible(f"torch {torch} for ROCm {rocm} has no kernels for {described(gpu)}.{_workaround(gpu)}")
    if gpu.target in official_gpus(catalog, rocm):
        return Remarks()
    hint = (
        "" if seen_in_a_wheel(catalog, gpu.target) else " No radeon wheel is known to have any, so expect it to fail."
    )
    doubt = f"ROCm {rocm} does not officially support {described(gpu)}; the build checks torch for its kernels.{hint}"
    return Remarks(doubts=(doubt,))


def seen_in_a_wheel(catalog: Catalog, target: str) -> bool:
    return any(target in each.gpus for each in catalog.targets)


def _workaround(gpu: Gpu) -> str:
    if not gpu.override:
        return ""
    return (
        f" Users report that it runs a {gpu.override['gpu']} image"
        f" with HSA_OVERRIDE_GFX_VERSION={gpu.override['value']}, which AMD does not support."
    )
