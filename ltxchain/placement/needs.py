"""What each phase of a render needs on the device: which parts, and how much working memory beside them."""

import math
import sys
from dataclasses import dataclass, replace
from typing import NamedTuple

from ltxchain.checkpoint.branches import Branches
from ltxchain.checkpoint.checkpoint import Checkpoint
from ltxchain.checkpoint.configs import TEXT_POSITIONS
from ltxchain.model import costs
from ltxchain.model.video_decoder import VideoDecoder
from ltxchain.placement.memory_plan import (
    CONNECTOR_PROMPTS,
    DENOISE_PHASES,
    GEMMA_TOKENS,
    TEXT_PHASES,
    PortionSizes,
    Precisions,
)
from ltxchain.track.windows import Geometry


@dataclass(frozen=True)
class StageExtras:
    """The most that any window of one stage has, beyond its own latents and its keyframes."""

    sheet: bool = False
    slots: int = 0  # more latent frames of the stage's size
    reference_factor: int = 0  # how many times smaller the stage before is, if this one has that as a reference
    voice_latents: int = 0
    passes: int = 1  # through the transformer in one step
    branches: frozenset[Branches] = frozenset()  # each combination that a window has


@dataclass(frozen=True)
class Demand:
    """What of a track matters to memory."""

    geometry: Geometry
    window_frames: int  # latent frames of the largest window, with its keyframes
    window_audio: int  # audio latents of the largest window
    prompts: int  # to be encoded
    picture_frames: int = 0  # of the longest image, footage or slice of a reference to be encoded
    encodes_sound: bool = False
    keyframes: int = 0  # the most in one window
    timeline_audio: int = sys.maxsize  # latents of the longest timeline
    upsamplers: tuple[str, ...] = ("upsampler",)  # those of the stages after the first, if there are any
    passes: int = 1  # through the transformer in one step of the first stage
    references: bool = False  # whether the first stage is given a reference video
    reading_bytes: int = 0  # of RAM, to read the largest picture
    extras: tuple[StageExtras, ...] = ()  # for each stage, if any has some
    upscaled: bool = False  # whether the last stage enlarges a finished film
    decoder: str = "conv"
    preview_decoder: str | None = None  # if there are previews

    @property
    def branches(self) -> Branches:
        """That any window has."""
        found = {lora for stage in self.extras for together in stage.branches for lora in together}
        return tuple(sorted(found, key=lambda lora: str(lora.file.location)))

    @property
    def before_upscaling(self) -> "Demand":
        if not self.upscaled:
            return self
        (width, height), shrinks = self.geometry.size, self.geometry.shrinks[:-1]
        geometry = replace(self.geometry, size=(width // 2, height // 2), shrinks=tuple(n // 2 for n in shrinks))
        return replace(self, geometry=geometry, extras=self.extras[:-1], upscaled=False)


PROMPT_ONLY = Demand(Geometry((32, 32), (1,)), window_frames=1, window_audio=1, prompts=1)


class Need(NamedTuple):
    parts: tuple[str, ...]  # The blocks of the first may be streamed.
    working_bytes: int
    branches: frozenset[Branches] = frozenset()  # One combination at a time joins the first part.


def phase_needs(
    checkpoint: Checkpoint, demand: Demand, precisions: Precisions, portions: PortionSizes, layers: str
) -> dict[str, Need]:
    """By phase, in the order of a render. `layers` names the kernels that the 8-bit layers run on."""
    return {
        **_text(checkpoint, demand, precisions),
        **_encode(checkpoint, demand, precisions, portions),
        **_denoise(checkpoint, demand, precisions, portions, layers),
        **_decode(checkpoint, demand, precisions, portions),
    }


def _text(checkpoint: Checkpoint, demand: Demand, precisions: Precisions) -> dict[str, Need]:
    if not demand.prompts:
        return {}
    precision = precisions.transformer
    tokens = min(GEMMA_TOKENS, demand.prompts * TEXT_POSITIONS)
    working = costs.gemma_bytes(checkpoint["gemma"].skeleton, tokens, precision, precisions.of("gemma"))
    needs = {"gemma": Need(("gemma", "projections"), working)}
    for name in TEXT_PHASES[1:]:
        connector = getattr(checkpoint["connectors"].skeleton, name)
        needs[name] = Need((name,), costs.connector_bytes(connector, min(demand.prompts, CONNECTOR_PROMPTS), precision))
    return needs


def _encode(checkpoint: Checkpoint, demand: Demand, precisions: Precisions, portions: PortionSizes) -> dict[str, Need]:
    parts: tuple[str, ...] = ()
    working = 0
    if frames := demand.picture_frames:
        parts += "video_encoder", "video_statistics"
        vae, grid = checkpoint["vae"].skeleton, demand.geometry.grids[-1]
        working = costs.video_encode_bytes(vae, frames, grid, precisions.transformer, portions.codec_bytes)
    if demand.encodes_sound:
        parts += "audio_encoder", "audio_statistics"
        working = max(working, costs.audio_encode_bytes(checkpoint["audio_vae"].skeleton))
    return {"encode": Need(parts, working)} if parts else {}


def _denoise(
    checkpoint: Checkpoint, demand: Demand, precisions: Precisions, portions: PortionSizes, layers: str
) -> dict[str, Need]:
    """Each stage after the first has four times the tokens of the one before, and starts with an upsampler."""
    precision, grids = precisions.transformer, demand.geometry.grids
    names = *DENOISE_PHASES[: len(grids) - 1], "denoise"
    needs = {}
    for stage, (name, grid) in enumerate(zip(names, grids, strict=True)):
        extras = demand.extras[stage] if demand.extras else StageExtras()
        frames = demand.window_frames + extras.slots
        branches = frozenset(filter(None, extras.branches))
        working = costs.denoise_bytes(
            checkpoint["transformer"].skeleton,
            frames,
            grid,
            demand.window_audio + extras.voice_latents,
            precision,
            portions.feed_forward_tokens,
            layers,
            passes=max(extras.passes, 1 if stage else demand.passes),
            reference_tokens=_reference_tokens(checkpoint, demand, stage, extras),
            branched=bool(branches),
        )
        parts: tuple[str, ...] = ("transformer",)
        if stage:
            parts += *demand.upsamplers, "video_statistics"
            for upsampler in demand.upsamplers:
                working = max(working, costs.upsample_bytes(checkpoint[upsampler].skeleton, frames, grid, precision))
        needs[name] = Need(parts, working, branches)
    return needs


def _reference_tokens(checkpoint: Checkpoint, demand: Demand, stage: int, extras: StageExtras) -> int:
    """Of a reference video, a sheet and the stage before. Each is as long as the window."""
    factors = [1] if extras.sheet else []
    if extras.reference_factor:
        factors.append(extras.reference_factor)
    if demand.references and stage == 0:
        factors.append(checkpoint.reference_factor or 1)
    return sum(demand.window_frames * math.prod(demand.geometry.grids[stage]) // factor**2 for factor in factors)


def _decode(checkpoint: Checkpoint, demand: Demand, precisions: Precisions, portions: PortionSizes) -> dict[str, Need]:
    audio_vae, vocoder = (checkpoint[name].skeleton for name in ("audio_vae", "vocoder"))
    sound = costs.audio_decode_bytes(audio_vae, vocoder, demand.timeline_audio)

    def need(name: str, grid: costs.Grid) -> Need:
        decoder = VideoDecoder.of(checkpoint, name)
        working = decoder.working_bytes(grid, precisions.transformer, portions.codec_bytes, sound)
        return Need((*decoder.parts, "audio_decoder", "audio_statistics", "vocoder"), working)

    needs = {}
    if demand.preview_decoder and demand.preview_decoder != demand.decoder:
        needs["preview"] = need(demand.preview_decoder, demand.geometry.grids[0])
    return needs | {"decode": need(demand.decoder, demand.geometry.grids[-1])}
