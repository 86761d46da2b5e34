"""One model on one device: all that outlives a single render."""

import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from ltxchain.checkpoint import hub, locations
from ltxchain.checkpoint.checkpoint import Checkpoint
from ltxchain.errors import LtxchainError, NotEnoughMemoryError
from ltxchain.memory import products
from ltxchain.memory.device import Device, is_out_of_memory
from ltxchain.memory.phases import Phases
from ltxchain.model import kernels
from ltxchain.model.embeds import ConnectorEmbeds
from ltxchain.options import Options
from ltxchain.pipeline.processes import Team
from ltxchain.pipeline.prompts import encode_prompts
from ltxchain.placement.catalogue import Catalogue
from ltxchain.placement.machine import CONTEXT_BYTES, Machine
from ltxchain.placement.parts import PARTS
from ltxchain.placement.placement import Placement
from ltxchain.placement.planner import Choices, Job, MemoryPlan, Planner
from ltxchain.placement.refusal import refusal
from ltxchain.placement.sharing import plan_share
from ltxchain.progress import Progress
from ltxchain.track.windows import Geometry


def open_catalogue(options: Options) -> Catalogue:
    return Catalogue(Checkpoint(options.model, options.text_encoder, options.upsampler, options.lora))


class Studio:
    """Opening reads headers only. Weights are fetched and loaded when a render first needs them."""

    def __init__(self, options: Options) -> None:
        self.options, self.team = options, Team.launched()
        self.device = Device(options.device, self.team.local_rank)
        if options.device is None and self.device.is_cpu and locations.is_published(options.model):
            raise LtxchainError(
                f"The model {options.model!r} needs a CUDA GPU, and PyTorch finds none, so nothing was downloaded. "
                'Try the bundled miniature with `--model demo` (model="demo"), or insist with `--device cpu`, '
                "at hours for each clip."
            )
        self.catalogue = open_catalogue(options)
        self.checkpoint = self.catalogue.checkpoint
        self.machine = Machine.found(options, self.device, self.team.local_size)
        self.placement = Placement(self.catalogue, self.device, self.machine)
        self._planner = Planner(self.catalogue, self.machine, options)
        self._attention: dict[str, list[str]] = {}  # by the precisions whose kernels have been checked
        self._compiled: kernels.CompiledBlock | None = None
        self._busy = threading.RLock()

    def plan(self, job: Job, earlier: Choices | None = None) -> MemoryPlan:
        """Refuses a job that does not fit."""
        plan = plan_share(self._planner, self.team.local_size, job, earlier, self.placement.precision)
        if plan.shortfall:
            raise NotEnoughMemoryError(refusal(self._planner, job, plan))
        return plan

    def fetch(self, plans: Iterable[MemoryPlan], progress: Progress) -> None:
        components = {PARTS[part].component for plan in plans for part in plan.tiers}
        files = dict.fromkeys(
            [*(f for name in sorted(components) for f in self.checkpoint[name].files), *self.checkpoint.lora_files]
        )
        missing = [
            (file.location, file.nbytes)
            for file in files
            if isinstance(file.location, hub.HubFile) and not file.location.cached()
        ]
        if missing:
            progress.announce(hub.download_notice(missing))
            with progress.task("Downloading", sum(size for _, size in missing)) as task:
                for file in files:
                    file.fetch(task.advance)
        for file in files:  # those that another process has fetched
            file.fetch(lambda _: None)

    def checked_attention(self, plan: MemoryPlan) -> list[str]:
        """Check the precision's kernels on the device, and give the attention kernels that pass."""
        precision = plan.choices.precision
        if precision not in self._attention:
            weights = self.catalogue.weights("transformer", plan.precisions)
            config = weights.component.skeleton.config
            heads, width = config.num_attention_heads, config.attention_head_dim
            with self._checking():
                products.check_products(precision, weights.product_shapes, self.device)
                found = kernels.attention_kernels(self.device, heads, width, products.compute_dtype(precision))
            self._attention[precision] = found
        return self._attention[precision]

    def compiled_block(self) -> kernels.CompiledBlock:
        self._compiled = self._compiled or kernels.CompiledBlock()
        return self._compiled

    @contextmanager
    def working(self, plan: MemoryPlan, phases: Phases, progress: Progress) -> Iterator[None]:
        limit = self.options.vram and self.options.vram - CONTEXT_BYTES
        with self._busy, self.device.capped(limit), self.placement.following(plan, phases, progress):
            yield

    def encode_prompts(self, prompts: list[str], progress: Progress) -> Iterator[ConnectorEmbeds]:
        """While `working`."""
        gemma = self.catalogue.weights("gemma", self.placement.plan.precisions)
        if gemma.needs_preparing(mapped=False):
            with self._checking():
                products.check_products(gemma.precision.name, gemma.product_shapes, self.device)
        return encode_prompts(prompts, self.checkpoint, self.placement, self.device, progress)

    def encode(self, prompt: str, progress: Progress) -> ConnectorEmbeds:
        self.checkpoint.tokenize(prompt)
        plan = self.plan(Job(Geometry((32, 32), stages=1), window_frames=1, window_audio=1, prompts=1))
        self.fetch([plan], progress)
        with self.working(plan, Phases(self.device), progress):
            (embeds,) = self.encode_prompts([prompt], progress)
        return embeds

    def close(self) -> None:
        with self._busy:
            self.placement.close()
            if self._compiled:
                self._compiled.close()

    @contextmanager
    def _checking(self) -> Iterator[None]:
        try:
            with self.device.current():
                yield
        except RuntimeError as error:
            if not is_out_of_memory(error):
                raise
            raise NotEnoughMemoryError(
                f"{self.device.name} has no room for even one layer. Close other programs that use it."
            ) from error
