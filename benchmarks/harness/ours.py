"""ltxchain, a render or a single phase at a time. Only this file reaches behind the public surface of a pipeline."""

import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from benchmarks.harness.random_model import PROMPT
from benchmarks.harness.shapes import FPS, Clip
from benchmarks.harness.timing import Sample, check_video, phased, timed
from ltxchain import Pipeline
from ltxchain.checkpoint.modules import Network
from ltxchain.memory.phases import Phases
from ltxchain.memory.products import compute_dtype
from ltxchain.model import kernels, transformer, video_codec
from ltxchain.model.denoiser import Denoiser, Stage, audio_tokens, video_tokens
from ltxchain.placement.machine import Machine
from ltxchain.placement.placement import Placement
from ltxchain.placement.planner import Job, Planner
from ltxchain.progress import Progress
from ltxchain.render.decode import to_uint8
from ltxchain.track.windows import Geometry, latent_of

SIGMA = 0.725  # of the step that is measured


def noise(*shape: int) -> Tensor:
    return torch.randn(shape, generator=torch.Generator().manual_seed(sum(shape)))


def placement_of(pipe: Pipeline) -> Placement:
    return pipe._studio.placement


def skeleton(pipe: Pipeline, component: str) -> Network:
    return pipe._studio.checkpoint[component].skeleton


def reconfigure(pipe: Pipeline, **options: Any) -> Pipeline:
    """As if it were loaded with these options, but with its host weights kept: RAM has no room for a second set."""
    studio = pipe._studio
    studio.options = replace(studio.options, **options)
    if "vram" in options:
        studio.machine = replace(studio.machine, vram=Machine.found(studio.options, studio.device).vram)
    studio._planner = Planner(studio.catalogue, studio.machine, studio.options)
    return pipe


def is_compiled(pipe: Pipeline) -> bool:
    return bool(pipe._studio.options.compile)


def shortfall(pipe: Pipeline, clip: Clip) -> str | None:
    return pipe._studio._planner.plan(_job(clip, prompts=0)).shortfall


def render(pipe: Pipeline, clip: Clip, folder: Path, **fields: Any) -> Sample:
    """From the prompt to a finished file."""
    fields = clip.fields | ({} if "connector_embeds" in fields else {"prompt": PROMPT}) | fields
    start = time.perf_counter()
    video = pipe.txt2vid(output=folder / "ours.mp4", progress=False, **fields)
    seconds = time.perf_counter() - start
    check_video(video.path, fields["frames"])
    return phased(seconds, video.phases)


def encode(pipe: Pipeline) -> Tensor:
    return pipe.encode(PROMPT, progress=False).video


@contextmanager
def boarded(pipe: Pipeline, clip: Clip, visit: str) -> Iterator[Iterable[Network]]:
    """With that visit's weights placed as they would be to render the clip. Yields its blocks."""
    studio = pipe._studio
    plan = studio.plan(_job(clip, prompts=int(visit.endswith("connector"))))
    attention = kernels.using_attention(studio.checked_attention(plan) if visit == "denoise" else [])
    with studio.working(plan, Phases(studio.device), Progress(lambda *_: None)), attention:
        yield studio.placement.run(visit, lambda blocks: blocks)


@contextmanager
def stepping(pipe: Pipeline, clip: Clip, blocks: bool = True) -> Iterator[Callable[[], Callable[[], Tensor]]]:
    """Yields what sets up a chained window, whose first latents are given. That returns one step of the window."""
    studio, config = pipe._studio, skeleton(pipe, "transformer").config
    video = noise(clip.window_latents, *clip.grid, config.in_channels)
    audio = noise(clip.window_audio, config.audio_in_channels)
    video_mask = (torch.arange(len(video)) >= latent_of(clip.overlap)).float()
    audio_mask = (torch.arange(len(audio)) >= round(clip.overlap / FPS * 25)).float()
    here, widths = studio.device.torch, (config.cross_attention_dim, config.audio_cross_attention_dim)
    state = video_tokens(video).to(here), audio_tokens(audio).to(here)
    run_block = studio.compiled_block() if is_compiled(pipe) else transformer.run_block

    with boarded(pipe, clip, "denoise") as stream:
        network, pieces = studio.placement.network("transformer"), studio.placement.plan.choices.piece_tokens
        dtype = compute_dtype(studio.placement.plan.choices.precision)
        video_context, audio_context = (noise(1, 1024, width).to(here, dtype) for width in widths)
        denoiser = Denoiser(network, stream if blocks else [], torch.clone, studio.device, run_block, pieces)

        def begin() -> Callable[[], Tensor]:
            stage = Stage(video, video_mask, audio, audio_mask, FPS)
            velocity = denoiser.velocity((video_context, audio_context), stage)
            return lambda: velocity(state, SIGMA)[0]

        yield begin


def step(pipe: Pipeline, clip: Clip, blocks: bool = True) -> Sample:
    with stepping(pipe, clip, blocks) as begin:
        return timed(begin(), pipe._studio.device)


def decode(pipe: Pipeline, clip: Clip, latents: Tensor) -> Sample:
    """One timeline [latents, rows, columns, channels] to 8-bit frames on the host."""
    device, placement = pipe._studio.device, placement_of(pipe)

    def frames() -> Tensor:
        pieces = latents.split(video_codec.PIECE_LATENTS)
        pixels = video_codec.decode_stream(placement.network("vae"), pieces, placement.plan.choices.piece_bytes)
        return torch.cat([piece for (piece,) in device.download((to_uint8(piece),) for piece in pixels)])

    with boarded(pipe, clip, "decode"):
        return timed(frames, device)


def _job(clip: Clip, prompts: int) -> Job:
    return Job(Geometry(clip.size, stages=1), clip.window_latents, clip.window_audio, prompts)
