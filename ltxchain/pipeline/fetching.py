"""Downloading the files that memory plans will read, and no others."""

from collections.abc import Sequence

from ltxchain.base.progress import Progress
from ltxchain.checkpoint import downloads
from ltxchain.checkpoint.formats.tensor_file import TensorFile
from ltxchain.pipeline.model import Model
from ltxchain.placement.host import LoraRoles
from ltxchain.placement.memory_plan import MemoryPlan
from ltxchain.placement.parts import PARTS


def files_for(model: Model, plans: Sequence[MemoryPlan], loras: list[LoraRoles]) -> list[TensorFile]:
    """`loras` has those that each stage adds."""
    components = sorted({PARTS[part].component for plan in plans for part in plan.tiers})
    files = model.checkpoint.files_for(components, tuple(sorted({role for roles in loras for role in roles})))
    return list(dict.fromkeys([*files, *(lora.file for plan in plans for lora in plan.branches)]))


def download_for(model: Model, plans: Sequence[MemoryPlan], loras: list[LoraRoles], progress: Progress) -> None:
    files = files_for(model, plans, loras)
    while model.checkpoint.notices:
        progress.say(model.checkpoint.notices.pop(0))
    needs_room = downloads.missing(files)
    cache_bytes = max(model.placement.host.cache_bytes(plan, loras) for plan in plans) if needs_room else 0
    downloads.download(files, cache_bytes, progress.announce, progress.task)
