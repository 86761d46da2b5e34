"""What each phase of a render needs on the device: which parts, and how much working memory beside them."""

import math
import sys
from dataclasses import dataclass
from typing import NamedTuple

from ltxchain.checkpoint.checkpoint import Checkpoint
from ltxchain.checkpoint.configs import TEXT_POSITIONS
from ltxchain.model import costs
from ltxchain.model.video_decoder import VideoDecoder
from ltxchain.placement.memory_plan import CONNECTOR_PROMPTS, GEMMA_TOKENS, TEXT_PHASES, PortionSizes, Precisions
from ltxchain.track.windows import Geometry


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


PROMPT_ONLY = Demand(Geometry((32, 32), (1,)), window_frames=1, window_audio=1, prompts=1)


class Need(NamedTuple):
    parts: tuple[str, ...]  # The blocks of the first may be streamed.
    working_bytes: int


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
    """The first stage may have several passes and a reference. The second has four times the tokens."""
    precision, frames, grids = precisions.transformer, demand.window_frames, demand.geometry.grids
    reference = frames * math.prod(grids[0]) // (checkpoint.reference_factor or 1) ** 2 if demand.references else 0

    def stage(grid: costs.Grid, **more: int) -> int:
        skeleton, tokens = checkpoint["transformer"].skeleton, portions.feed_forward_tokens
        return costs.denoise_bytes(skeleton, frames, grid, demand.window_audio, precision, tokens, layers, **more)

    first = Need(("transformer",), stage(grids[0], passes=demand.passes, reference_tokens=reference))
    if demand.geometry.stages == 1:
        return {"denoise": first}
    upsampling = [
        costs.upsample_bytes(checkpoint[name].skeleton, frames, grids[-1], precision) for name in demand.upsamplers
    ]
    second = Need(("transformer", *demand.upsamplers, "video_statistics"), max([stage(grids[-1]), *upsampling]))
    return {"first_stage": first, "denoise": second}


def _decode(checkpoint: Checkpoint, demand: Demand, precisions: Precisions, portions: PortionSizes) -> dict[str, Need]:
    decoder = VideoDecoder.of(checkpoint)
    audio_vae, vocoder = (checkpoint[name].skeleton for name in ("audio_vae", "vocoder"))
    sound = costs.audio_decode_bytes(audio_vae, vocoder, demand.timeline_audio)
    grid = demand.geometry.grids[-1]
    working = decoder.working_bytes(grid, precisions.transformer, portions.codec_bytes, sound)
    parts = *decoder.parts, "audio_decoder", "audio_statistics", "vocoder"
    return {"decode": Need(parts, working)}
