"""Chooses the precision, and where every weight is in every phase: a pure function of headers and budgets."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass, replace

from ltxchain.checkpoint.configs import TEXT_POSITIONS
from ltxchain.checkpoint.modules import Network
from ltxchain.memory.budget import MIB, format_bytes
from ltxchain.memory.precision import PRECISIONS
from ltxchain.memory.staging import Tier
from ltxchain.memory.streaming import SLOTS, streaming_order
from ltxchain.model import costs
from ltxchain.options import Options
from ltxchain.placement.catalogue import Catalogue, Precisions
from ltxchain.placement.machine import Machine
from ltxchain.placement.parts import PARTS
from ltxchain.placement.tiers import assign_tiers, tier_bytes
from ltxchain.track.track import Track
from ltxchain.track.windows import Geometry, Run

GEMMA_TOKENS = 2 * TEXT_POSITIONS  # whose hidden states are on the device at once
CONNECTOR_PROMPTS = 8  # that pass through the connectors together
TEXT_VISITS = "gemma", "video_connector", "audio_connector"
CODEC_VISITS = "encode", "decode"
# Largest first. None is the whole window; 1 is a frame at a time.
FEED_FORWARD_TOKENS = None, 4096, 1
CODEC_BYTES = 128 * MIB, 32 * MIB, 4 * MIB, 1
_CPU_CODEC_BYTES = 32 * MIB
_BUFFERED_FRAMES = 64  # in the encoder's queue and look-ahead


@dataclass(frozen=True)
class Job:
    """What of a track matters to memory."""

    geometry: Geometry
    window_frames: int  # latent frames of the largest window, with its keyframes
    window_audio: int
    prompts: int  # to be encoded
    picture_frames: int = 0  # of the longest image or footage to be encoded
    encodes_sound: bool = False
    keyframes: int = 0  # the most in one window
    timeline_audio: int = sys.maxsize  # latents of the longest timeline

    @classmethod
    def of(cls, track: Track, geometry: Geometry, runs: Sequence[Run], prompts: int) -> "Job":
        windows = [window for run in runs for window in run.windows]
        footage = any(run.lead for run in runs)
        images = bool(track.keyframes) or any(run.opening.image for run in runs)
        return cls(
            geometry,
            max(len(window.video.seen) + len(window.keyframes) for window in windows),
            max(len(window.audio.seen) for window in windows),
            prompts,
            track.overlap if footage else int(images),
            footage or track.audio is not None,
            max(len(window.keyframes) for window in windows),
            max(run.audio_latents for run in runs),
        )


@dataclass(frozen=True)
class Choices:
    """What changes a result by rounding, and so is kept for a resumed render."""

    precision: str
    piece_tokens: int | None
    piece_bytes: int


@dataclass(frozen=True)
class Visit:
    """Parts that are on the device together. The blocks of the first may be streamed."""

    parts: tuple[str, ...]
    blocks: int
    streamed: int
    weight_bytes: int
    working_bytes: int

    @property
    def peak_bytes(self) -> int:
        return self.weight_bytes + self.working_bytes


@dataclass(frozen=True)
class MemoryPlan:
    precisions: Precisions
    choices: Choices
    visits: dict[str, Visit]
    resident: bool  # whether all but the text parts stay on the device between phases
    tiers: dict[str, list[Tier]]  # of each part's units
    vram_bytes: int
    ram_bytes: int
    host_bytes: dict[Tier, int]
    shortfall: str | None  # why it does not fit


@dataclass(frozen=True)
class Planner:
    catalogue: Catalogue
    machine: Machine
    options: Options

    def plan(self, job: Job, earlier: Choices | None = None, precision: str | None = None) -> MemoryPlan:
        """Keeps to the `earlier` choices where they still fit, and to a `precision` that is already loaded."""
        precision = earlier.precision if earlier else precision
        if self.options.precision != "auto" or precision is None:
            precision = self._precision(job)
        if earlier and (kept := self._plan(job, replace(earlier, precision=precision))).shortfall is None:
            return kept
        return self._plan(job, self._pieces(job, precision))

    def _precision(self, job: Job) -> str:
        """The first whose host copy fits in RAM, and failing that one that is mapped from disk.

        One that the device has no room for is passed over, unless none fits.
        """
        if self.options.precision != "auto":
            return self.options.precision
        published_fp8 = bool(self.catalogue.checkpoint["transformer"].scales)
        candidates = ["fp8", "nf4"] if published_fp8 else ["bf16", "int8", "nf4"]
        fitting = []
        for candidate in ["fp32", *candidates] if self.machine.emulates_bf16 else candidates:
            plan = self._plan(job, self._pieces(job, candidate))
            if plan.shortfall is None:
                if "mapped" not in plan.tiers["transformer"]:
                    return candidate
                fitting.append(candidate)
        mapped = "fp8" if published_fp8 else "int8"
        return mapped if mapped in fitting or not fitting else fitting[-1]

    def _pieces(self, job: Job, precision: str) -> Choices:
        """The largest that fit, whatever the residency, so that it cannot change the frames."""
        streaming = replace(self, options=replace(self.options, residency="auto"))
        on_cpu = self.machine.kind == "cpu"

        def fits(choices: Choices, *names: str) -> bool:
            visits = [visit for name, visit in streaming._visits(job, choices).items() if name in names]
            if on_cpu and any(visit.working_bytes > self.machine.ram // 4 for visit in visits):
                return False
            return all(streaming._fits(visit.peak_bytes) for visit in visits)

        choices = Choices(precision, FEED_FORWARD_TOKENS[-1], CODEC_BYTES[-1])
        tokens = (replace(choices, piece_tokens=count) for count in FEED_FORWARD_TOKENS)
        choices = next((candidate for candidate in tokens if fits(candidate, "denoise")), choices)
        sizes = (replace(choices, piece_bytes=size) for size in CODEC_BYTES if not on_cpu or size <= _CPU_CODEC_BYTES)
        return next((candidate for candidate in sizes if fits(candidate, *CODEC_VISITS)), choices)

    def _plan(self, job: Job, choices: Choices) -> MemoryPlan:
        machine, precisions = self.machine, Precisions(choices.precision, self.options.text_precision)
        visits, residency = self._visits(job, choices), self.options.residency
        together = self._all_resident(visits, precisions)
        all_fit = all(self._fits(visit.peak_bytes) for visit in together.values())
        if resident := residency == "resident" or (residency == "auto" and all_fit):
            visits |= together
        largest = max(visits, key=lambda name: visits[name].peak_bytes)
        vram_bytes = visits[largest].peak_bytes + machine.room

        ram_bytes = self._ram_beside_weights(job, visits)
        needed = {part for visit in visits.values() for part in visit.parts}
        units = {part: self.catalogue.units(part, precisions) for part in PARTS if part in needed}
        tiers = assign_tiers(units, machine.fillable_ram - ram_bytes, machine.pinnable)
        host_bytes = tier_bytes(units, tiers)
        ram_bytes += host_bytes["pinned"] + host_bytes["pageable"]

        shortfall = None
        if not self._fits(visits[largest].peak_bytes):
            phase = "encode the prompt" if largest in TEXT_VISITS else largest
            shortfall = _short_of(f"device memory to {phase}", vram_bytes, machine.vram or 0)
        elif ram_bytes > machine.ram:
            shortfall = _short_of("RAM", ram_bytes, machine.ram)
        return MemoryPlan(precisions, choices, visits, resident, tiers, vram_bytes, ram_bytes, host_bytes, shortfall)

    def _all_resident(self, visits: dict[str, Visit], precisions: Precisions) -> dict[str, Visit]:
        """The visits after the text's, each with all of their weights on the device."""
        staying = {name: visit for name, visit in visits.items() if name not in TEXT_VISITS}
        parts = {part for visit in staying.values() for part in visit.parts}
        weight_bytes = sum(sum(self._sizes(part, precisions)) for part in parts)
        return {name: replace(visit, weight_bytes=weight_bytes) for name, visit in staying.items()}

    def _ram_beside_weights(self, job: Job, visits: dict[str, Visit]) -> int:
        width, height = job.geometry.canvas
        frames = (_BUFFERED_FRAMES + job.picture_frames) * width * height * 3
        working = max(visit.working_bytes for visit in visits.values()) if self.machine.kind == "cpu" else 0
        return self.machine.process_bytes + frames + working

    def _visits(self, job: Job, choices: Choices) -> dict[str, Visit]:
        precision, grid, visits = PRECISIONS[choices.precision], job.geometry.grids[-1], {}
        precisions = Precisions(precision.name, self.options.text_precision)

        def network(component: str) -> Network:
            return self.catalogue.checkpoint[component].skeleton

        def add(name: str, parts: Sequence[str], working: int) -> None:
            visits[name] = self._visit(name, tuple(parts), working, precisions)

        if job.prompts:
            tokens = min(GEMMA_TOKENS, job.prompts * TEXT_POSITIONS)
            working = costs.gemma_bytes(network("gemma"), tokens, precision, PRECISIONS[precisions.of("gemma")])
            add("gemma", ["gemma", "projections"], working)
            for name in TEXT_VISITS[1:]:
                connector = getattr(network("connectors"), name)
                add(name, [name], costs.connector_bytes(connector, min(job.prompts, CONNECTOR_PROMPTS), precision))

        parts, working = [], 0
        if job.picture_frames:
            parts += ["video_encoder", "video_statistics"]
            working = costs.video_encode_bytes(network("vae"), job.picture_frames, grid, precision, choices.piece_bytes)
        if job.encodes_sound:
            parts += ["audio_encoder", "audio_statistics"]
            working = max(working, costs.audio_encode_bytes(network("audio_vae")))
        if parts:
            add("encode", parts, working)

        parts = ["transformer"]
        working = costs.denoise_bytes(
            network("transformer"), job.window_frames, grid, job.window_audio, precision, choices.piece_tokens
        )
        if job.geometry.stages == 2:
            parts += ["upsampler", "video_statistics"]
            working = max(working, costs.upsample_bytes(network("upsampler"), job.window_frames, grid, precision))
        add("denoise", parts, working)

        sound = costs.audio_decode_bytes(network("audio_vae"), network("vocoder"), job.timeline_audio)
        working = costs.video_decode_bytes(network("vae"), grid, precision, choices.piece_bytes, sound)
        add("decode", ["video_decoder", "video_statistics", "audio_decoder", "audio_statistics", "vocoder"], working)
        return visits

    def _visit(self, name: str, parts: tuple[str, ...], working: int, precisions: Precisions) -> Visit:
        """With as few blocks streamed as the budget and the residency allow."""
        trunk, *blocks = self._sizes(parts[0], precisions)
        fixed = trunk + sum(sum(self._sizes(part, precisions)) for part in parts[1:])
        blocks = streaming_order(blocks)

        def streaming(count: int) -> Visit:
            passing, kept = blocks[:count], blocks[count:]
            slots = min(count, SLOTS) * max(passing, default=0)
            return Visit(parts, len(blocks), count, fixed + sum(kept) + slots, working)

        if self.options.residency == "streamed":
            return streaming(len(blocks))
        if self.options.residency != "auto" and name not in TEXT_VISITS:
            return streaming(0)
        candidates = map(streaming, [0, *range(SLOTS + 1, len(blocks))])
        return next((visit for visit in candidates if self._fits(visit.peak_bytes)), streaming(len(blocks)))

    def _sizes(self, part: str, precisions: Precisions) -> list[int]:
        return [unit.device_bytes for unit in self.catalogue.units(part, precisions)]

    def _fits(self, peak_bytes: int) -> bool:
        return self.machine.vram is None or peak_bytes + self.machine.room <= self.machine.vram


def _short_of(what: str, needed: int, budget: int) -> str:
    over = format_bytes(needed - budget)
    return f"needs {format_bytes(needed)} of {what}, {over} over the {format_bytes(budget)} budget"
