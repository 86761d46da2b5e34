"""Chooses the precision, and where every weight is in every phase: a pure function of headers and budgets."""

from dataclasses import dataclass, replace

from ltxchain.kernels.precision import BF16, FP32, INT8, INT8_WEIGHTS, PRECISIONS, Precision
from ltxchain.memory.budget import MIB, format_bytes
from ltxchain.memory.streaming import SLOTS, streaming_order
from ltxchain.options import Options
from ltxchain.placement.branch_weights import unit_sizes
from ltxchain.placement.host import Host, UnitKey
from ltxchain.placement.machine import Machine
from ltxchain.placement.memory_plan import (
    CODEC_BYTES,
    CODEC_PHASES,
    DENOISE_PHASES,
    FEED_FORWARD_TOKENS,
    TEXT_PHASES,
    MemoryPlan,
    PhasePlan,
    PortionSizes,
    Precisions,
    reported_name,
)
from ltxchain.placement.needs import Demand, Need, phase_needs
from ltxchain.placement.parts import PARTS
from ltxchain.placement.tiers import assign_tiers, tier_bytes

_CPU_CODEC_BYTES = 32 * MIB
_BUFFERED_FRAMES = 64  # in the encoder's queue and look-ahead


@dataclass(frozen=True)
class Planner:
    host: Host
    machine: Machine
    options: Options
    once: bool = False  # whether the pipeline is closed after one film, so that no phase comes round again
    layers: str | None = None  # the kernels that run the quantised layers, once they have been chosen

    def plan(
        self, demand: Demand, precision: Precision | None = None, portions: PortionSizes | None = None
    ) -> MemoryPlan:
        """`precision` settles "auto", and `portions` are kept where they still fit.

        Several processes on a machine make the choices of one with all the RAM, so the frames do not depend on how many
        there are. A transformer that is too large for a share is mapped, and the system then holds one copy for all.
        """
        sharers = self.machine.sharers
        all_ram = self.machine.ram * sharers
        alone = self._with_ram(all_ram)._plan_alone(demand, precision, portions)
        if sharers == 1:
            return alone
        share = self._plan_alone(demand, alone.precision, alone.portions)
        if "mapped" not in share.tiers["transformer"]:
            return share
        mapped = sum(unit.nbytes for unit in self.host.units("transformer", share.precisions))
        leaving_room = self._with_ram((all_ram - mapped) // sharers)._plan_alone(
            demand, alone.precision, alone.portions
        )
        return share if leaving_room.shortfall else leaving_room

    def with_options(self, **changes: str) -> "Planner":
        return replace(self, options=replace(self.options, **changes))  # type: ignore[arg-type]

    def with_layers(self, layers: str | None) -> "Planner":
        return replace(self, layers=layers)

    def _with_ram(self, ram: int) -> "Planner":
        return replace(self, machine=replace(self.machine, ram=ram))

    def _plan_alone(self, demand: Demand, precision: Precision | None, portions: PortionSizes | None) -> MemoryPlan:
        if self.options.precision != "auto":
            precision = PRECISIONS[self.options.precision]
        precisions = self._precisions(precision or self._best_precision(demand))
        if portions and (kept := self._plan(demand, precisions, portions)).shortfall is None:
            return kept
        return self._plan(demand, precisions, self._largest_portions(demand, precisions))

    def _precisions(self, transformer: Precision) -> Precisions:
        text = self.options.text_precision
        return Precisions(transformer, INT8_WEIGHTS if text == "int8" else PRECISIONS[text])

    def _best_precision(self, demand: Demand) -> Precision:
        """The first that no step reads from disk, and failing that the best quantised one.

        One that the device has no room for is passed over, unless none fits. How the film is finished plays no part,
        since the takes that were approved must stay.
        """
        decoder = self.host.checkpoint.decoder_for("diffusion", draft=True) if demand.decoder != "conv" else "conv"
        demand = replace(demand.before_upscaling, decoder=decoder, preview_decoder=None)
        suited = [PRECISIONS[name] for name in self.host.checkpoint["transformer"].suited_precisions]
        candidates = [FP32, *suited] if self.machine.emulates_bf16 else suited
        if self.machine.is_geforce and suited[:2] == [BF16, INT8] and self._must_stream(demand, BF16):
            candidates = [INT8, BF16, *suited[2:]]  # There, int8 takes about half as long, whatever the RAM.
        fitting = []
        for candidate in candidates:
            precisions = self._precisions(candidate)
            plan = self._plan(demand, precisions, self._largest_portions(demand, precisions))
            if plan.shortfall is None:
                if self._is_in_ram(demand, plan):
                    return candidate
                fitting.append(candidate)
        quantised = next((candidate for candidate in suited if candidate.layer), suited[-1])
        return quantised if quantised in fitting or not fitting else fitting[-1]

    def _must_stream(self, demand: Demand, precision: Precision) -> bool:
        precisions = self._precisions(precision)
        return bool(self._fewest_streamed(demand, precisions, self._largest_portions(demand, precisions)))

    def _fewest_streamed(self, demand: Demand, precisions: Precisions, portions: PortionSizes) -> set[UnitKey]:
        """Whatever the residency, so that it cannot change the precision."""
        return _streamed_blocks(self.with_options(residency="auto")._phases(demand, precisions, portions))

    def _is_in_ram(self, demand: Demand, plan: MemoryPlan) -> bool:
        """Blocks that stay on a card are read once, so a quantised model may leave those on disk.

        An unquantised one may not: where RAM is that short, 8 bits stream half as many bytes and multiply faster.
        """
        tiers = plan.tiers["transformer"]
        if plan.precision.layer is None or self.machine.kind == "cpu":
            return "mapped" not in tiers
        return all(tiers[n] != "mapped" for _, n in self._fewest_streamed(demand, plan.precisions, plan.portions))

    def _largest_portions(self, demand: Demand, precisions: Precisions) -> PortionSizes:
        """The largest that fit, whatever the residency, so that it cannot change the frames."""
        streaming = self.with_options(residency="auto")
        on_cpu = self.machine.kind == "cpu"

        def fits(portions: PortionSizes, *names: str) -> bool:
            phases = [phase for name, phase in streaming._phases(demand, precisions, portions).items() if name in names]
            if on_cpu and any(phase.working_bytes > self.machine.ram // 4 for phase in phases):
                return False
            return all(self._fits(phase.peak_bytes) for phase in phases)

        portions = PortionSizes(FEED_FORWARD_TOKENS[-1], CODEC_BYTES[-1])
        tokens = (replace(portions, feed_forward_tokens=count) for count in FEED_FORWARD_TOKENS)
        portions = next((candidate for candidate in tokens if fits(candidate, *DENOISE_PHASES)), portions)
        sizes = (replace(portions, codec_bytes=size) for size in CODEC_BYTES if not on_cpu or size <= _CPU_CODEC_BYTES)
        return next((candidate for candidate in sizes if fits(candidate, *CODEC_PHASES)), portions)

    def _plan(self, demand: Demand, precisions: Precisions, portions: PortionSizes) -> MemoryPlan:
        machine = self.machine
        residency = self.options.residency
        phases = self._phases(demand, precisions, portions)
        together = self._all_resident(demand, phases, precisions)
        all_fit = all(self._fits(phase.peak_bytes) for phase in together.values())
        if resident := residency == "resident" or (residency == "auto" and all_fit):
            phases |= together
        largest = max(phases, key=lambda name: phases[name].peak_bytes)
        vram_bytes = phases[largest].peak_bytes + machine.room

        ram_bytes = self._ram_beside_weights(demand, phases) + self._branch_bytes(demand, precisions)
        needed = {part for phase in phases.values() for part in phase.parts}
        units = {part: self.host.units(part, precisions) for part in PARTS if part in needed}
        reused = _streamed_blocks(phases) if self.once else None
        tiers = assign_tiers(units, machine.fillable_ram - ram_bytes, machine.pinnable, reused)
        host_bytes = tier_bytes(units, tiers)
        ram_bytes += host_bytes["pinned"] + host_bytes["pageable"]

        shortfall = None
        if not self._fits(phases[largest].peak_bytes):
            work = "encode the prompt" if largest in TEXT_PHASES else reported_name(largest)
            shortfall = _short_of(f"device memory to {work}", vram_bytes, machine.vram or 0)
        elif ram_bytes > machine.ram:
            shortfall = _short_of("RAM", ram_bytes, machine.ram)
        return MemoryPlan(
            precisions, portions, phases, resident, tiers, vram_bytes, ram_bytes, host_bytes, shortfall, demand.branches
        )

    def _all_resident(
        self, demand: Demand, phases: dict[str, PhasePlan], precisions: Precisions
    ) -> dict[str, PhasePlan]:
        """The phases after the text's, each with all of their weights on the device."""
        staying = {name: phase for name, phase in phases.items() if name not in TEXT_PHASES}
        parts = {part for phase in staying.values() for part in phase.parts}
        weight_bytes = sum(sum(self._sizes(part, precisions)) for part in parts) + self._branch_bytes(
            demand, precisions
        )
        return {name: replace(phase, weight_bytes=weight_bytes) for name, phase in staying.items()}

    def _branch_bytes(self, demand: Demand, precisions: Precisions) -> int:
        """Of the largest combination of LoRAs that a window has."""
        combinations = {branches for stage in demand.extras for branches in stage.branches}
        return max((sum(unit_sizes(each, precisions.transformer.dtype).values()) for each in combinations), default=0)

    def _ram_beside_weights(self, demand: Demand, phases: dict[str, PhasePlan]) -> int:
        width, height = demand.geometry.canvas
        frames = (_BUFFERED_FRAMES + demand.picture_frames) * width * height * 3
        working = max(phase.working_bytes for phase in phases.values()) if self.machine.kind == "cpu" else 0
        return self.machine.process_bytes + frames + max(working, demand.reading_bytes)

    def _phases(self, demand: Demand, precisions: Precisions, portions: PortionSizes) -> dict[str, PhasePlan]:
        layers = self._layers_for(precisions.transformer)
        needs = phase_needs(self.host.checkpoint, demand, precisions, portions, layers)
        return {name: self._phase(name, need, precisions) for name, need in needs.items()}

    def _layers_for(self, precision: Precision) -> str:
        """Until they are chosen, int8 on a card is given room for the library's, the larger of the two fused kinds."""
        if self.machine.kind == "cpu":  # where the library's are not fused
            return "plain"
        return self.layers or ("library" if self.machine.kind == "cuda" and precision is INT8 else "plain")

    def _phase(self, name: str, need: Need, precisions: Precisions) -> PhasePlan:
        """With as few blocks streamed as the budget and the residency allow."""
        parts, working, combinations = need
        added = [unit_sizes(branches, precisions.transformer.dtype) for branches in combinations]
        trunk, *blocks = (
            size + max((sizes.get(number, 0) for sizes in added), default=0)
            for number, size in enumerate(self._sizes(parts[0], precisions))
        )
        fixed = trunk + sum(sum(self._sizes(part, precisions)) for part in parts[1:])
        blocks = streaming_order(blocks)

        def streaming(count: int) -> PhasePlan:
            passing, kept = blocks[:count], blocks[count:]
            slots = min(count, SLOTS) * max(passing, default=0)
            return PhasePlan(parts, len(blocks), count, fixed + sum(kept) + slots, working)

        if self.options.residency == "streamed":
            return streaming(len(blocks))
        if self.options.residency != "auto" and name not in TEXT_PHASES:
            return streaming(0)
        candidates = map(streaming, [0, *range(SLOTS + 1, len(blocks))])
        return next((phase for phase in candidates if self._fits(phase.peak_bytes)), streaming(len(blocks)))

    def _sizes(self, part: str, precisions: Precisions) -> list[int]:
        return [unit.device_bytes for unit in self.host.units(part, precisions)]

    def _fits(self, peak_bytes: int) -> bool:
        return self.machine.vram is None or peak_bytes + self.machine.room <= self.machine.vram


def _streamed_blocks(phases: dict[str, PhasePlan]) -> set[UnitKey]:
    """The transformer's, which every step uploads again."""
    stages = [phase for name, phase in phases.items() if name in DENOISE_PHASES]
    numbers = streaming_order(range(1, stages[0].blocks + 1))
    return {("transformer", number) for stage in stages for number in numbers[: stage.streamed]}


def _short_of(what: str, needed: int, budget: int) -> str:
    over = format_bytes(needed - budget)
    return f"needs {format_bytes(needed)} of {what}, {over} over the {format_bytes(budget)} budget"
